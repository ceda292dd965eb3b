/* What lets a contraction that was prepared once run again at little cost. */
#define NO_IMPORT_ARRAY
#include "python/bridge.h"

enum { MOST_NESTING = 4 };

/* The GIL guards it, and nothing that writes to it runs Python. */
static struct {
    char bytes[64 * CG_KIB];
    size_t used;
} key;

static bool append(const void *data, size_t size) {
    if (size > sizeof key.bytes - key.used)
        return false;
    if (size)
        memcpy(key.bytes + key.used, data, size);
    key.used += size;
    return true;
}

static bool mark(int kind, Py_ssize_t value) {
    return append(&kind, sizeof kind) && append(&value, sizeof value);
}

static bool append_type(const PyArray_Descr *type) {
    return mark(type->byteorder, type->type_num);
}

static bool append_layout(PyObject *object) {
    PyArrayObject *array = (PyArrayObject *)object;
    if (!PyArray_CheckExact(object))
        return false;
    const size_t bytes = (size_t)PyArray_NDIM(array) * sizeof(npy_intp);
    return mark(PyArray_FLAGS(array) & NPY_ARRAY_BEHAVED, PyArray_NDIM(array)) &&
           append_type(PyArray_DESCR(array)) && append(PyArray_DIMS(array), bytes) &&
           append(PyArray_STRIDES(array), bytes);
}

/* An array among the options, such as tensordot's axes, counts with its values. */
static bool append_integers(PyArrayObject *array) {
    return PyArray_ISINTEGER(array) && PyArray_IS_C_CONTIGUOUS(array) && mark('a', 0) &&
           append_layout((PyObject *)array) &&
           append(PyArray_DATA(array), (size_t)PyArray_NBYTES(array));
}

static bool append_plain(PyObject *object) {
    if (object == Py_None || object == Py_True || object == Py_False || object == Py_Ellipsis)
        return mark('o', (Py_ssize_t)object);
    if (PyUnicode_CheckExact(object)) {
        Py_ssize_t size;
        const char *text = PyUnicode_AsUTF8AndSize(object, &size);
        return text && mark('s', size) && append(text, (size_t)size);
    }
    if (PyLong_CheckExact(object))
        return mark('i', PyLong_AsSsize_t(object)) && !PyErr_Occurred();
    if (PyArray_CheckExact(object))
        return append_integers((PyArrayObject *)object);
    if (PyArray_DescrCheck(object))
        return append_type((PyArray_Descr *)object);
    /* A static type, such as numpy.float32, keeps its address for good. */
    return PyType_CheckExact(object) &&
           !(PyType_GetFlags((PyTypeObject *)object) & Py_TPFLAGS_HEAPTYPE) &&
           mark('o', (Py_ssize_t)object);
}

/* NOLINTNEXTLINE(misc-no-recursion): up to MOST_NESTING deep */
static bool append_any(PyObject *object, int depth) {
    const bool is_tuple = PyTuple_CheckExact(object), is_dict = PyDict_CheckExact(object);
    if (!is_tuple && !is_dict && !PyList_CheckExact(object))
        return append_plain(object);
    const Py_ssize_t count = PyObject_Size(object);
    bool known = depth < MOST_NESTING && mark(is_tuple ? 't' : is_dict ? 'd' : 'l', count);
    PyObject *name, *value;
    for (Py_ssize_t at = 0; known && is_dict && PyDict_Next(object, &at, &name, &value);)
        known = append_plain(name) && append_any(value, depth + 1);
    for (Py_ssize_t i = 0; known && !is_dict && i < count; i++)
        known = append_any((is_tuple ? PyTuple_GetItem : PyList_GetItem)(object, i), depth + 1);
    return known;
}

PyObject *cg_signature(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (count < 2 || !PyTuple_Check(arguments[0]))
        return PyErr_Format(PyExc_TypeError, "needs a tuple of operands, and out");
    const Py_ssize_t operands = PyTuple_Size(arguments[0]);
    key.used = 0;
    bool known = cg_defaults.machine && mark((int)operands, (Py_ssize_t)cg_defaults.machine);
    for (Py_ssize_t i = 0; known && i < operands; i++)
        known = append_layout(PyTuple_GetItem(arguments[0], i));
    known = known && (arguments[1] == Py_None ? mark('o', 0) : append_layout(arguments[1]));
    for (Py_ssize_t i = 2; known && i < count; i++)
        known = append_any(arguments[i], 0);
    if (known)
        return PyBytes_FromStringAndSize(key.bytes, (Py_ssize_t)key.used);
    PyErr_Clear();
    return Py_NewRef(Py_None);
}

PyObject *cg_may_share(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!PyArray_Check(arguments[i]))
            return PyErr_Format(PyExc_TypeError, "needs arrays");
        if (i &&
            cg_arrays_may_overlap((PyArrayObject *)arguments[0], (PyArrayObject *)arguments[i]))
            return Py_NewRef(Py_True);
    }
    return Py_NewRef(Py_False);
}
