/* The callables that users know as gemm, matmul, dot, tensordot and einsum. Python takes longer to
 * bind gemm's fourteen arguments than the core takes over a small product, so a front binds them,
 * tries the shortcut, and calls the Python function for whatever is left. In all else it passes for
 * that function. */
#define NO_IMPORT_ARRAY
#include "python/bridge.h"

#include <structmember.h>

#include "python/torch/team.h"

/* Part of the stable ABI from Python 3.12 on, and the same in 3.11. */
#define HAVE_VECTORCALL (1U << 11)
#define COUNT_OF_POSITIONAL(count) ((Py_ssize_t)((count) << 1 >> 1))

/* In the order of _FRONTS in _machine/_native.py. */
typedef enum { GEMM, MATMUL, DOT, TENSORDOT, EINSUM } function_kind;

typedef struct {
    PyObject base;
    PyObject *(*call)(PyObject *, PyObject *const *, size_t, PyObject *);
    PyObject *function, *attributes, *weak_references;
    function_kind kind;
    cg_openmp *openmp; /* whose threads its products run on; usually NULL */
} front;

static PyObject *names[CG_ARGUMENTS];

/* Returns CG_ARGUMENTS for a name that is not known. Names written in a call are interned. */
static int argument_named(PyObject *name) {
    for (int i = 0; i < CG_ARGUMENTS; i++)
        if (names[i] == name)
            return i;
    int i = 0;
    while (i < CG_ARGUMENTS && PyUnicode_Compare(names[i], name) != 0)
        i++;
    return i;
}

static bool takes(const front *f, int argument) {
    if (f->kind == DOT)
        return argument <= CG_OUT || argument == CG_MODE || argument == CG_THREADS;
    return f->kind == GEMM || argument == CG_OUT;
}

/* dot is matmul unless b is a stack, but wants its `out` contiguous and aligned. */
static bool is_matmul(PyObject *b, PyObject *out) {
    return (!PyArray_Check(b) || PyArray_NDIM((PyArrayObject *)b) <= 2) &&
           (!out || !PyArray_Check(out) ||
            (PyArray_ISCARRAY((PyArrayObject *)out) && PyArray_NDIM((PyArrayObject *)out)));
}

static bool bind(const front *f, PyObject *const *values, Py_ssize_t positional, PyObject *keywords,
                 PyObject *given[CG_ARGUMENTS]) {
    if (positional > CG_OUT + 1)
        return false;
    given[CG_A] = positional > CG_A ? values[CG_A] : NULL;
    given[CG_B] = positional > CG_B ? values[CG_B] : NULL;
    given[CG_OUT] = positional > CG_OUT ? values[CG_OUT] : NULL;
    for (Py_ssize_t i = keywords ? PyTuple_Size(keywords) : 0; i-- > 0;) {
        const int argument = argument_named(PyTuple_GetItem(keywords, i));
        if (argument == CG_ARGUMENTS || given[argument] || !takes(f, argument))
            return false;
        given[argument] = values[positional + i];
    }
    return given[CG_A] && given[CG_B];
}

CG_INLINE PyObject *try_shortcut(const front *f, PyObject *const *values, Py_ssize_t positional,
                                 PyObject *keywords) {
    if (f->kind >= TENSORDOT)
        return (f->kind == EINSUM ? cg_plain_einsum : cg_plain_tensordot)(values, positional,
                                                                          keywords);
    PyObject *given[CG_ARGUMENTS];
    cg_clear((void *)given, sizeof given);
    if (!bind(f, values, positional, keywords, given))
        return NULL;
    return f->kind != DOT || is_matmul(given[CG_B], given[CG_OUT])
               ? cg_shortcut(given, f->kind != GEMM)
               : cg_plain_dot(given);
}

static PyObject *call_function(const front *f, PyObject *const *values, Py_ssize_t positional,
                               PyObject *keywords) {
    PyObject *tuple = PyTuple_New(positional), *dict = PyDict_New();
    bool ready = tuple && dict;
    for (Py_ssize_t i = 0; ready && i < positional; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(values[i]));
    for (Py_ssize_t i = 0; ready && keywords && i < PyTuple_Size(keywords); i++)
        ready = PyDict_SetItem(dict, PyTuple_GetItem(keywords, i), values[positional + i]) == 0;
    PyObject *result = ready ? PyObject_Call(f->function, tuple, dict) : NULL;
    Py_XDECREF(tuple);
    Py_XDECREF(dict);
    return result;
}

static PyObject *call(PyObject *self, PyObject *const *values, size_t count, PyObject *keywords) {
    const front *f = (const front *)self;
    const Py_ssize_t positional = COUNT_OF_POSITIONAL(count);
    const uint64_t mode = cg_use_default_float_mode();
    PyObject *result = try_shortcut(f, values, positional, keywords);
    if (!result && !PyErr_Occurred())
        result = call_function(f, values, positional, keywords);
    cg_restore_float_mode(mode);
    return result;
}

static PyObject *call_in_openmp(PyObject *self, PyObject *const *values, size_t count,
                                PyObject *keywords) {
    cg_openmp *before = cg_use_openmp(((const front *)self)->openmp);
    PyObject *result = call(self, values, count, keywords);
    cg_use_openmp(before);
    return result;
}

static PyObject *call_with_tuple(PyObject *self, PyObject *tuple, PyObject *dict) {
    return cg_call_in_default_float_mode(((front *)self)->function, tuple, dict);
}

/* As a class's attribute it binds like a function; and that is how help() knows it for one. */
static PyObject *bind_to(PyObject *self, PyObject *instance, PyObject *owner) {
    (void)owner;
    if (!instance)
        return Py_NewRef(self);
    PyObject *types = PyImport_ImportModule("types");
    PyObject *method =
        types ? PyObject_CallMethod(types, "MethodType", "OO", self, instance) : NULL;
    Py_XDECREF(types);
    return method;
}

static PyObject *attribute(PyObject *self, PyObject *name) {
    PyObject *own = PyObject_GenericGetAttr(self, name);
    if (own || !PyErr_ExceptionMatches(PyExc_AttributeError))
        return own;
    PyErr_Clear();
    /* `function` may be a wrapper, which lacks the defaults and the code of what it wraps. */
    PyObject *attributes = ((front *)self)->attributes;
    PyObject *wrapped = attributes ? PyDict_GetItemString(attributes, "__wrapped__") : NULL;
    return PyObject_GetAttr(wrapped ? wrapped : ((front *)self)->function, name);
}

static PyObject *describe(PyObject *self) {
    return PyObject_Repr(((front *)self)->function);
}

static PyObject *pickle_by_name(PyObject *self, PyObject *nothing) {
    (void)nothing;
    return PyObject_GetAttrString(self, "__qualname__");
}

static PyObject *new_front_type(void) {
    static PyMethodDef methods[] = {{"__reduce__", pickle_by_name, METH_NOARGS, NULL}, {0}};
    static PyGetSetDef properties[] = {{.name = "__dict__", .get = PyObject_GenericGetDict}, {0}};
    static PyMemberDef members[] = {
        {"__vectorcalloffset__", T_PYSSIZET, offsetof(front, call), READONLY, NULL},
        {"__dictoffset__", T_PYSSIZET, offsetof(front, attributes), READONLY, NULL},
        {"__weaklistoffset__", T_PYSSIZET, offsetof(front, weak_references), READONLY, NULL},
        {0}};
    static PyType_Slot slots[] = {{Py_tp_call, call_with_tuple}, {Py_tp_descr_get, bind_to},
                                  {Py_tp_getattro, attribute},   {Py_tp_repr, describe},
                                  {Py_tp_methods, methods},      {Py_tp_getset, properties},
                                  {Py_tp_members, members},      {0}};
    static PyType_Spec spec = {.name = "cachegemm._Front",
                               .basicsize = sizeof(front),
                               .flags = HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE |
                                        Py_TPFLAGS_DISALLOW_INSTANTIATION,
                               .slots = slots};
    static const char *const spellings[CG_ARGUMENTS] = {
        "a",     "b",    "out",        "alpha", "beta",    "trans_a", "trans_b",
        "dtype", "bias", "activation", "mode",  "backend", "device",  "threads"};
    for (int i = 0; i < CG_ARGUMENTS; i++) {
        names[i] = PyUnicode_InternFromString(spellings[i]);
        if (!names[i])
            return NULL;
    }
    return PyType_FromSpec(&spec);
}

PyObject *cg_new_front(PyObject *module, PyObject *arguments) {
    (void)module;
    static PyObject *type;
    PyObject *function;
    int kind;
    unsigned long long in_torch = 0; /* a function of torch's, if its threads are to serve */
    if (!PyArg_ParseTuple(arguments, "Oi|K", &function, &kind, &in_torch))
        return NULL;
    type = type ? type : new_front_type();
    front *f = type ? (front *)PyType_GenericAlloc((PyTypeObject *)type, 0) : NULL;
    if (!f)
        return NULL;
    f->openmp = in_torch ? cg_openmp_of((const void *)in_torch) : NULL;
    f->call = f->openmp ? call_in_openmp : call;
    f->function = Py_NewRef(function);
    f->kind = (function_kind)kind;
    return Py_NewRef((PyObject *)f); /* one reference is kept, so a front needs no destructor */
}
