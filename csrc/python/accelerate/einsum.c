/* The hook for c_einsum, the loop behind numpy.einsum. Python reads the subscripts, and remembers
 * them. A plain call that is worth it is computed by python/einsum/, and any other by Python's
 * einsum. */
#include "python/accelerate/choice.h"

#include <stdio.h>

#include "python/calls.h"
#include "runtime/stack_room.h"

enum { MOST_VALUES = 2 * CG_MOST_OPERANDS + 1 };

/* A call, in either of the forms that releases of numpy have: with `tuple` and `dict`, or with
 * `names` for the values that follow the first `count`. */
typedef struct {
    PyObject *self, *const *values, *names, *tuple, *dict;
    Py_ssize_t count, keywords;
    PyObject *out;
    PyArrayObject *arrays[CG_MOST_OPERANDS];
    int operands;
} call;

/* Returns the subscripts, or a tuple of the sublists as tuples; NULL for anything else. */
static PyObject *form_of(const call *c) {
    if (PyUnicode_Check(c->values[0]))
        return Py_NewRef(c->values[0]);
    PyObject *form = PyTuple_New((c->count + 1) / 2);
    for (Py_ssize_t i = 0; form && 2 * i < c->count; i++) {
        PyObject *sublist = c->values[cg_min(2 * i + 1, c->count - 1)];
        const bool plain = PyList_CheckExact(sublist) || PyTuple_CheckExact(sublist);
        PyObject *tuple = plain ? PySequence_Tuple(sublist) : NULL;
        /* 1.0 and True equal 1, and numpy refuses them. */
        for (Py_ssize_t j = 0; tuple && j < PyTuple_Size(tuple); j++) {
            PyObject *item = PyTuple_GetItem(tuple, j);
            if (!PyLong_CheckExact(item) && item != Py_Ellipsis && !PyArray_IsScalar(item, Integer))
                Py_CLEAR(tuple);
        }
        if (tuple)
            PyTuple_SetItem(form, i, tuple);
        else
            Py_CLEAR(form);
    }
    return form;
}

static bool find_operands(call *c) {
    const bool named = PyUnicode_Check(c->values[0]);
    c->operands = 0;
    for (Py_ssize_t i = named; i < c->count - !named; i += named ? 1 : 2) {
        if (!PyArray_Check(c->values[i]) || c->operands == NPY_MAXARGS - 1)
            return false;
        c->arrays[c->operands++] = (PyArrayObject *)c->values[i];
    }
    return true;
}

/* Whether it has no keyword but an `out` that can be written where it lies. numpy 1 goes by the
 * value of an operand without axes when it chooses among types. */
static bool is_plain(const call *c) {
    PyArrayObject *out = (PyArrayObject *)c->out;
    bool plain = c->keywords == (out != NULL) &&
                 (!out || (PyArray_CheckExact(c->out) && PyArray_ISBEHAVED(out) &&
                           PyArray_ISONESEGMENT(out)));
    bool has_scalar = false, has_two_types = false;
    for (int i = 0; plain && i < c->operands; i++) {
        plain = !out || !cg_arrays_may_overlap(out, c->arrays[i]);
        has_scalar |= !PyArray_NDIM(c->arrays[i]);
        has_two_types |= PyArray_TYPE(c->arrays[i]) != PyArray_TYPE(c->arrays[0]);
    }
    return plain && !(has_scalar && has_two_types);
}

static uint64_t key_of(const call *c, Py_hash_t form, const cg_problem *options, bool plain) {
    uint64_t key = cg_mix(cg_mix(cg_key_of_settings(options->mode, options->threads), form), plain);
    key = cg_mix_pair(key, c->arrays);
    for (int i = 0; i < c->operands; i++)
        key = cg_mix_array(key, c->arrays[i]);
    return plain && c->out ? cg_mix_array(key, (PyArrayObject *)c->out) : key;
}

/* Returns what `numbered` does; None for subscripts that are at fault. */
static PyObject *read_labels(const call *c, PyObject *form) {
    char ranks[CG_MOST_OPERANDS];
    for (int i = 0; i < c->operands; i++)
        ranks[i] = (char)PyArray_NDIM(c->arrays[i]);
    PyObject *key = PyBytes_FromStringAndSize(ranks, c->operands);
    PyObject *labels =
        key ? PyObject_CallFunctionObjArgs(cg_accelerating.read_labels, form, key, NULL) : NULL;
    Py_XDECREF(key);
    return labels;
}

/* Calls the original. The last of the values is `out`. */
static PyObject *numpys_loop(PyObject *self, PyObject *const *values, Py_ssize_t count) {
    static PyObject *names;
    if (cg_einsum.original) {
        names = names ? names : Py_BuildValue("(N)", PyUnicode_InternFromString("out"));
        return names ? ((cg_fast_call)cg_einsum.original)(self, values, count - 1, names) : NULL;
    }
    PyObject *tuple = PyTuple_Pack(count - 1, values[0], values[1], values[2]);
    PyObject *dict = tuple ? Py_BuildValue("{sO}", "out", values[count - 1]) : NULL;
    PyObject *result =
        dict ? ((PyCFunctionWithKeywords)cg_einsum_of_tuple.original)(self, tuple, dict) : NULL;
    Py_XDECREF(tuple);
    Py_XDECREF(dict);
    return result;
}

/* For a call that cannot be sized up here. */
static cg_decision without_network(void) {
    return (cg_decision){cg_accelerating.everything ? CG_TAKEN : CG_LEFT_UNSERVED, true, 0};
}

static PyObject *run_network(const call *c, cg_network *network, cg_step_runner *runner,
                             cg_decision *decision) {
    if (decision->verdict != CG_TAKEN || decision->by_python)
        return NULL;
    runner->by_numpy = decision->by_numpy;
    runner->loop = numpys_loop;
    runner->self = c->self;
    PyArrayObject *result = cg_run_steps(network, runner);
    decision->verdict = result ? CG_TAKEN : CG_LEFT_UNSERVED;
    return result && !c->out ? PyArray_Return(result) : (PyObject *)result;
}

/* Decides, unless that is known, and computes what is taken and needs no Python. */
static PyObject *try_network(const call *c, PyObject *form, cg_decision *decision) {
    cg_step_runner runner = cg_runner_for_numpy();
    const bool plain = is_plain(c);
    const uint64_t key = key_of(c, PyObject_Hash(form), &runner.options, plain);
    const bool known = cg_recall_decision(key, decision);
    if (known && decision->verdict != CG_TAKEN)
        return NULL;
    const int number = cg_common_number(c->arrays, c->operands);
    const bool served = number != NPY_NOTYPE && (cg_accelerating.everything ||
                                                 !cg_is_special_float_mode(cg_type_of(number)));
    if (served && known && decision->by_python)
        return NULL;
    PyObject *labels = served && cg_has_stack_room() ? read_labels(c, form) : NULL, *result = NULL;
    const char *numbers = labels && labels != Py_None ? PyBytes_AsString(labels) : NULL;
    cg_network *network = numbers ? cg_new_network(c->arrays, c->operands,
                                                   (const unsigned char *)numbers, number, false)
                                  : NULL;
    if (network) {
        const bool fits = plain && (!c->out || cg_aim_at(network, (PyArrayObject *)c->out));
        if (known)
            decision->by_python = !cg_add_steps(network) || !fits;
        else
            *decision = cg_note_decision(key, cg_decide_on_einsum(network, &runner.options, fits));
        result = run_network(c, network, &runner, decision);
    } else {
        *decision = without_network();
    }
    free(network);
    Py_XDECREF(labels);
    return result;
}

/* The work cannot exceed the product of the operands' sizes. So little could gain a microsecond at
 * most, which would not repay reading subscripts that are new. */
static bool is_tiny(const call *c) {
    double most = 1;
    for (int i = 0; i < c->operands; i++)
        for (int axis = 0; axis < PyArray_NDIM(c->arrays[i]); axis++)
            most *= (double)PyArray_DIM(c->arrays[i], axis);
    return most < CG_LEAST_WORK;
}

/* Returns NULL, perhaps with an exception set, if it has not computed the call. */
static PyObject *try_in_c(call *c, cg_decision *decision) {
    *decision = without_network();
    /* Python empties its modules as it ends, and finalisers may multiply until the last moment. */
    if (cg_promises_bits(cg_accelerating.mode) || !Py_IsInitialized() || !find_operands(c) ||
        c->operands < 2)
        return NULL;
    if (!cg_accelerating.everything && is_tiny(c)) {
        decision->verdict = CG_LEFT_AS_FAST;
        return NULL;
    }
    PyObject *form = form_of(c);
    PyObject *result = form ? try_network(c, form, decision) : NULL;
    Py_XDECREF(form);
    return result;
}

/* Python's einsum hands to numpy what it does not serve, and must not get it back. */
static _Thread_local bool is_inside;

static PyObject *call_python(const call *c, cg_verdict *verdict) {
    PyObject *tuple = c->tuple ? Py_NewRef(c->tuple) : PyTuple_New(c->count);
    PyObject *dict = c->dict ? Py_NewRef(c->dict) : PyDict_New();
    bool ready = tuple && dict;
    for (Py_ssize_t i = 0; ready && !c->tuple && i < c->count; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(c->values[i]));
    for (Py_ssize_t i = 0; ready && c->names && i < c->keywords; i++)
        ready = PyDict_SetItem(dict, PyTuple_GetItem(c->names, i), c->values[c->count + i]) == 0;
    const size_t before = cg_products();
    PyObject *function = Py_NewRef(cg_accelerating.einsum); /* another thread may replace it */
    is_inside = true;
    PyObject *result = ready ? PyObject_Call(function, tuple, dict) : NULL;
    is_inside = false;
    Py_DECREF(function);
    Py_XDECREF(tuple);
    Py_XDECREF(dict);
    *verdict = cg_products() == before ? CG_LEFT_UNSERVED : CG_TAKEN;
    return result;
}

static PyObject *call_original(const call *c) {
    if (c->tuple)
        return ((PyCFunctionWithKeywords)cg_einsum_of_tuple.original)(c->self, c->tuple, c->dict);
    return ((cg_fast_call)cg_einsum.original)(c->self, c->values, c->count, c->names);
}

static void tally(const call *c, cg_verdict verdict, double start) {
    const double seconds = cg_seconds() - start;
    if (c->count < (PyUnicode_Check(c->values[0]) ? 3 : 4)) /* one operand: no product */
        return;
    const char *text =
        PyUnicode_Check(c->values[0]) ? PyUnicode_AsUTF8AndSize(c->values[0], NULL) : "";
    char name[80];
    if (snprintf(name, sizeof name, "einsum %s", text ? text : "") > 0)
        cg_tally_arrays(name, c->values, c->count, verdict, seconds);
}

static PyObject *serve(call *c) {
    if (!cg_accelerating.active || is_inside || c->count < 1 || c->count > MOST_VALUES)
        return call_original(c);
    const double start = cg_accelerating.tallying ? cg_seconds() : 0;
    cg_decision decision;
    PyObject *result = try_in_c(c, &decision);
    cg_verdict verdict = (cg_verdict)decision.verdict;
    if (!result && !PyErr_Occurred())
        result = verdict == CG_TAKEN ? call_python(c, &verdict) : call_original(c);
    if (start != 0 && result)
        tally(c, verdict, start);
    return result;
}

static PyObject *einsum(PyObject *self, PyObject *const *values, Py_ssize_t count,
                        PyObject *names) {
    call c;
    c.self = self;
    c.values = values;
    c.count = count;
    c.names = names;
    c.tuple = c.dict = c.out = NULL;
    c.keywords = names ? PyTuple_Size(names) : 0;
    if (c.keywords == 1 && PyUnicode_CompareWithASCIIString(PyTuple_GetItem(names, 0), "out") == 0)
        c.out = values[count];
    return serve(&c);
}

/* The same for older releases of numpy, whose function takes a tuple and a dict. */
static PyObject *einsum_of_tuple(PyObject *self, PyObject *tuple, PyObject *dict) {
    PyObject *values[MOST_VALUES];
    call c = {self, values, .tuple = tuple, .dict = dict, .count = PyTuple_Size(tuple)};
    for (Py_ssize_t i = 0; i < cg_min(c.count, MOST_VALUES); i++)
        values[i] = PyTuple_GetItem(tuple, i);
    c.keywords = dict ? PyDict_Size(dict) : 0;
    c.out = dict ? PyDict_GetItemString(dict, "out") : NULL;
    return serve(&c);
}

cg_method cg_einsum = {"c_einsum", false, METH_FASTCALL | METH_KEYWORDS, (void (*)(void))einsum,
                       NULL,       NULL};
cg_method cg_einsum_of_tuple = {
    "c_einsum", false, METH_VARARGS | METH_KEYWORDS, (void (*)(void))einsum_of_tuple, NULL, NULL};
