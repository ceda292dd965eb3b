/* The hook for c_einsum, the loop behind numpy.einsum. Python reads the subscripts, and remembers
 * them. The work is sized up here, since in Python that would cost as much as a small contraction.
 * What is worth it goes to cachegemm's einsum. */
#include "python/accelerate/accelerate.h"

#include <math.h>
#include <stdio.h>

#include "python/calls.h"

enum { LABELS = 64, MOST_OPERANDS = 64 };

typedef uint64_t label_set;

typedef struct {
    int count;
    PyArrayObject *arrays[MOST_OPERANDS];
    label_set of[MOST_OPERANDS], any, kept; /* an axis of one element is as good as absent */
    npy_intp sizes[LABELS];                 /* of those in `any` */
} contraction;

/* Returns the subscripts, or a tuple of the sublists as tuples; None for anything else. */
static PyObject *form_of(PyObject *const *values, Py_ssize_t count) {
    if (PyUnicode_Check(values[0]))
        return Py_NewRef(values[0]);
    PyObject *form = PyTuple_New((count + 1) / 2);
    for (Py_ssize_t i = 0; form && 2 * i < count; i++) {
        PyObject *sublist = values[cg_min(2 * i + 1, count - 1)];
        const bool plain = PyList_CheckExact(sublist) || PyTuple_CheckExact(sublist);
        PyObject *tuple = plain ? PySequence_Tuple(sublist) : NULL;
        if (!tuple || PyObject_Hash(tuple) == -1) {
            PyErr_Clear();
            Py_XDECREF(tuple);
            Py_DECREF(form);
            return Py_NewRef(Py_None);
        }
        PyTuple_SetItem(form, i, tuple);
    }
    return form;
}

/* `labels` has those of each operand's axes in turn, and then the result's. */
static bool note_sizes(contraction *c, const unsigned char *labels, Py_ssize_t count) {
    const unsigned char *end = labels + count;
    for (const unsigned char *label = labels; label < end; label++)
        if (*label >= LABELS)
            return false;
    c->any = c->kept = 0;
    for (int i = 0; i < c->count; i++) {
        c->of[i] = 0;
        for (int axis = 0; axis < PyArray_NDIM(c->arrays[i]); axis++, labels++)
            if (PyArray_DIM(c->arrays[i], axis) != 1) {
                c->of[i] |= (label_set)1 << *labels;
                c->sizes[*labels] = PyArray_DIM(c->arrays[i], axis);
            }
        c->any |= c->of[i];
    }
    for (; labels < end; labels++)
        c->kept |= (label_set)1 << *labels;
    return true;
}

/* Returns false, perhaps with an exception set, for a call that it does not follow. */
static bool read_call(contraction *c, PyObject *const *values, Py_ssize_t count) {
    const bool named = PyUnicode_Check(values[0]);
    char ranks[MOST_OPERANDS];
    c->count = 0;
    for (Py_ssize_t i = named; i < count - !named; i += named ? 1 : 2) {
        if (!PyArray_Check(values[i]) || c->count == MOST_OPERANDS)
            return false;
        c->arrays[c->count] = (PyArrayObject *)values[i];
        ranks[c->count++] = (char)PyArray_NDIM((PyArrayObject *)values[i]);
    }
    PyObject *form = form_of(values, count);
    PyObject *key = form && form != Py_None ? PyBytes_FromStringAndSize(ranks, c->count) : NULL;
    PyObject *labels =
        key ? PyObject_CallFunctionObjArgs(cg_accelerating.read_labels, form, key, NULL) : NULL;
    const bool known =
        labels && labels != Py_None &&
        note_sizes(c, (unsigned char *)PyBytes_AsString(labels), PyBytes_Size(labels));
    Py_XDECREF(form);
    Py_XDECREF(key);
    Py_XDECREF(labels);
    return known;
}

static double extent(const contraction *c, label_set labels) {
    double product = 1;
    for (labels &= c->any; labels; labels &= labels - 1)
        product *= (double)c->sizes[__builtin_ctzll(labels)];
    return product;
}

/* The work cannot exceed the product of the operands' sizes. */
static bool is_too_small(PyObject *const *values, Py_ssize_t count) {
    double most = 1;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyArrayObject *array = (PyArrayObject *)values[i];
        if (!PyUnicode_CheckExact(values[i]) && PyArray_Check(values[i]))
            for (int axis = 0; axis < PyArray_NDIM(array); axis++)
                most *= (double)PyArray_DIM(array, axis);
    }
    return most < CG_LEAST_EINSUM_WORK && cg_accelerating.screens;
}

static cg_verdict verdict_on(PyObject *const *values, Py_ssize_t count) {
    contraction c;
    if (cg_accelerating.everything)
        return CG_TAKEN;
    if (count < 3 || is_too_small(values, count))
        return CG_LEFT_AS_FAST;
    /* Python empties its modules as it ends, and finalisers may multiply until the last moment. */
    if (!Py_IsInitialized() || !read_call(&c, values, count))
        return CG_LEFT_UNSERVED;
    if (c.count < 2)
        return CG_LEFT_AS_FAST;
    const cg_type type = cg_type_of(cg_common_number(c.arrays, c.count));
    if (c.count > 2) {
        double largest = extent(&c, c.kept);
        for (int i = 0; i < c.count; i++)
            largest = fmax(largest, extent(&c, c.of[i]));
        return cg_verdict_on_chain(extent(&c, c.any), largest, type);
    }
    const label_set both = c.of[0] & c.of[1];
    return cg_verdict_on(
        &(cg_outline){extent(&c, both & c.kept), extent(&c, c.of[0] & ~both & c.kept),
                      extent(&c, c.of[1] & ~both & c.kept), extent(&c, both & ~c.kept),
                      .type = type, .rival = CG_BY_EINSUM});
}

/* Our einsum hands to numpy what it does not serve, and must not get it back. */
static _Thread_local bool is_inside;

static PyObject *call_ours(PyObject *tuple, PyObject *dict, cg_verdict *verdict) {
    const size_t before = cg_products();
    PyObject *function = Py_NewRef(cg_accelerating.einsum); /* another thread may replace it */
    is_inside = true;
    PyObject *result = PyObject_Call(function, tuple, dict);
    is_inside = false;
    Py_DECREF(function);
    *verdict = cg_products() == before ? CG_LEFT_UNSERVED : CG_TAKEN;
    return result;
}

static void tally(PyObject *const *values, Py_ssize_t count, cg_verdict verdict, double start) {
    const double seconds = cg_seconds() - start;
    if (count < 3) /* one operand: no product */
        return;
    const char *text = PyUnicode_Check(values[0]) ? PyUnicode_AsUTF8AndSize(values[0], NULL) : "";
    char name[80];
    if (snprintf(name, sizeof name, "einsum %s", text ? text : "") > 0)
        cg_tally_arrays(name, values, count, verdict, seconds);
}

static PyObject *call_ours_with_array(PyObject *const *values, Py_ssize_t count, PyObject *names,
                                      cg_verdict *verdict) {
    PyObject *tuple = PyTuple_New(count), *dict = PyDict_New();
    bool ready = tuple && dict;
    for (Py_ssize_t i = 0; ready && i < count; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(values[i]));
    for (Py_ssize_t i = 0; ready && names && i < PyTuple_Size(names); i++)
        ready = PyDict_SetItem(dict, PyTuple_GetItem(names, i), values[count + i]) == 0;
    PyObject *result = ready ? call_ours(tuple, dict, verdict) : NULL;
    Py_XDECREF(tuple);
    Py_XDECREF(dict);
    return result;
}

static PyObject *einsum(PyObject *self, PyObject *const *values, Py_ssize_t count,
                        PyObject *names) {
    const cg_fast_call original = (cg_fast_call)cg_einsum.original;
    if (!cg_accelerating.active || is_inside || !count)
        return original(self, values, count, names);
    const double start = cg_accelerating.tallying ? cg_seconds() : 0;
    cg_verdict verdict = verdict_on(values, count);
    if (verdict == CG_LEFT_UNSERVED && PyErr_Occurred())
        return NULL;
    PyObject *result = verdict == CG_TAKEN ? call_ours_with_array(values, count, names, &verdict)
                                           : original(self, values, count, names);
    if (start != 0 && result)
        tally(values, count, verdict, start);
    return result;
}

/* The same for older releases of numpy, whose function takes a tuple and a dict. */
static PyObject *einsum_of_tuple(PyObject *self, PyObject *tuple, PyObject *dict) {
    const PyCFunctionWithKeywords original = (PyCFunctionWithKeywords)cg_einsum_of_tuple.original;
    PyObject *values[2 * MOST_OPERANDS + 1];
    const Py_ssize_t count = PyTuple_Size(tuple);
    if (!cg_accelerating.active || is_inside || count < 1 || count > 2 * MOST_OPERANDS + 1)
        return original(self, tuple, dict);
    for (Py_ssize_t i = 0; i < count; i++)
        values[i] = PyTuple_GetItem(tuple, i);
    const double start = cg_accelerating.tallying ? cg_seconds() : 0;
    cg_verdict verdict = verdict_on(values, count);
    if (verdict == CG_LEFT_UNSERVED && PyErr_Occurred())
        return NULL;
    PyObject *result =
        verdict == CG_TAKEN ? call_ours(tuple, dict, &verdict) : original(self, tuple, dict);
    if (start != 0 && result)
        tally(values, count, verdict, start);
    return result;
}

cg_method cg_einsum = {"c_einsum", false, METH_FASTCALL | METH_KEYWORDS, (void (*)(void))einsum,
                       NULL};
cg_method cg_einsum_of_tuple = {"c_einsum", false, METH_VARARGS | METH_KEYWORDS,
                                (void (*)(void))einsum_of_tuple, NULL};
