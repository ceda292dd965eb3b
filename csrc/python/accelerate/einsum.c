/* The hook for c_einsum, the loop behind numpy.einsum. It reads just enough of the subscripts to
 * size up the work, which in Python would cost as much as a small contraction. What is worth it
 * goes to `cachegemm.einsum`, and anything that this reader does not follow goes to numpy. */
#include "python/accelerate/accelerate.h"

#include <math.h>
#include <stdio.h>

#include "python/calls.h"

/* The labels are 52 letters, and then the axes under an ellipsis, from the last to the first. */
enum { LETTERS = 52, LABELS = 64, ELLIPSIS = LABELS, MOST_OPERANDS = 32 };

typedef uint64_t label_set;

typedef struct {
    int length;
    int8_t labels[LABELS];
} term;

typedef struct {
    int operands;
    cg_type type; /* the last in the order of cg_type, which will do for an estimate */
    label_set of[MOST_OPERANDS], any, repeated, kept;
    npy_intp sizes[LABELS]; /* of those in `any` */
    double largest;         /* operand, in elements */
} contraction;

static bool append(term *t, long label) {
    if (t->length == LABELS)
        return false;
    t->labels[t->length++] = (int8_t)label;
    return true;
}

/* Reads up to the next comma or arrow. */
static bool read_text(const char **text, term *t) {
    t->length = 0;
    for (const char *c = *text;; c++) {
        bool known = *c == ' ';
        *text = c;
        if (*c >= 'A' && *c <= 'Z')
            known = append(t, *c - 'A');
        else if (*c >= 'a' && *c <= 'z')
            known = append(t, *c - 'a' + LETTERS / 2);
        else if (strncmp(c, "...", 3) == 0)
            known = append(t, ELLIPSIS);
        if (!known)
            return *c == ',' || *c == '-' || !*c;
        c += *c == '.' ? 2 : 0;
    }
}

static bool read_list(PyObject *list, term *t) {
    const bool is_list = PyList_Check(list);
    if (!is_list && !PyTuple_Check(list))
        return false;
    t->length = 0;
    for (Py_ssize_t i = 0; i < PyObject_Length(list); i++) {
        PyObject *item = is_list ? PyList_GetItem(list, i) : PyTuple_GetItem(list, i);
        int overflow;
        const long label = PyLong_Check(item) ? PyLong_AsLongAndOverflow(item, &overflow) : -1;
        if (item == Py_Ellipsis ? !append(t, ELLIPSIS)
                                : label < 0 || label >= LETTERS || !append(t, label))
            return false;
    }
    return true;
}

static bool add_operand(contraction *c, const term *t, PyObject *value) {
    PyArrayObject *array = (PyArrayObject *)value;
    if (!PyArray_Check(value) || c->operands == MOST_OPERANDS)
        return false;
    label_set own = 0;
    double elements = 1;
    int axis = 0;
    for (int i = 0; i < t->length; i++) {
        const bool ellipsis = t->labels[i] == ELLIPSIS;
        for (int left = ellipsis ? PyArray_NDIM(array) - t->length + 1 : 1; left-- > 0; axis++) {
            const int label = ellipsis ? LETTERS + left : t->labels[i];
            if (label >= LABELS || axis == PyArray_NDIM(array))
                return false;
            const label_set bit = (label_set)1 << label;
            const npy_intp size = PyArray_DIM(array, axis);
            c->repeated |= c->any & bit;
            if (size != 1 || !(c->any & bit))
                c->sizes[label] = size;
            c->any |= bit;
            elements *= own & bit ? 1 : (double)size;
            own |= size == 1 ? 0 : bit; /* an axis that is broadcast is as good as absent */
        }
    }
    const cg_type type = cg_type_of(PyArray_TYPE(array));
    c->type = type > c->type ? type : c->type;
    c->largest = fmax(c->largest, elements);
    c->of[c->operands++] = own;
    return axis == PyArray_NDIM(array);
}

/* With no term for it, the result keeps the letters that occur once. */
static void set_result(contraction *c, const term *t) {
    c->kept = ~(label_set)0 << LETTERS | (t ? 0 : ~c->repeated);
    for (int i = 0; t && i < t->length; i++)
        c->kept |= t->labels[i] == ELLIPSIS ? 0 : (label_set)1 << t->labels[i];
}

static bool read_call(contraction *c, PyObject *const *values, Py_ssize_t count) {
    term t;
    c->operands = 0;
    c->type = CG_BOOL;
    c->any = c->repeated = 0;
    c->largest = 0;
    if (!PyUnicode_Check(values[0])) {
        for (Py_ssize_t i = 0; i + 1 < count; i += 2)
            if (!read_list(values[i + 1], &t) || !add_operand(c, &t, values[i]))
                return false;
        const bool read = count % 2 == 0 || read_list(values[count - 1], &t);
        set_result(c, read && count % 2 ? &t : NULL);
        return read;
    }
    const char *text = PyUnicode_AsUTF8AndSize(values[0], NULL);
    if (!text) {
        PyErr_Clear();
        return false;
    }
    for (Py_ssize_t i = 1; i < count; i++) {
        text += i > 1 && *text == ',';
        if (!read_text(&text, &t) || !add_operand(c, &t, values[i]))
            return false;
    }
    const bool has_arrow = strncmp(text, "->", 2) == 0;
    text += has_arrow ? 2 : 0;
    const bool read = (!has_arrow || read_text(&text, &t)) && !*text;
    set_result(c, has_arrow ? &t : NULL);
    return read;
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

static cg_verdict judge(PyObject *const *values, Py_ssize_t count) {
    contraction c;
    if (count < 3 || is_too_small(values, count))
        return CG_LEFT_AS_FAST;
    if (cg_accelerating.everything)
        return CG_TAKEN;
    if (!read_call(&c, values, count))
        return CG_LEFT_UNSERVED;
    if (c.operands < 2)
        return CG_LEFT_AS_FAST;
    if (c.operands > 2)
        return cg_judge_chain(extent(&c, c.any), fmax(c.largest, extent(&c, c.kept)), c.type);
    const label_set both = c.of[0] & c.of[1];
    return cg_judge(&(cg_outline){extent(&c, both & c.kept), extent(&c, c.of[0] & ~both & c.kept),
                                  extent(&c, c.of[1] & ~both & c.kept), extent(&c, both & ~c.kept),
                                  .type = c.type, .rival = CG_BY_EINSUM});
}

/* `cachegemm.einsum` hands to numpy what it does not serve, and must not get it back. */
static _Thread_local bool is_inside;

static PyObject *call_ours(PyObject *tuple, PyObject *dict, cg_verdict *verdict) {
    const size_t before = cg_products();
    is_inside = true;
    PyObject *result = PyObject_Call(cg_accelerating.einsum, tuple, dict);
    is_inside = false;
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
    cg_verdict verdict = judge(values, count);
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
    cg_verdict verdict = judge(values, count);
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
