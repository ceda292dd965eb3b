/* The hook for c_einsum, the loop behind numpy.einsum. Python reads the subscripts, and remembers
 * them. A plain call that is worth it is computed by python/einsum/, and any other by Python's
 * einsum. */
#include "python/accelerate/choice.h"

#include <stdio.h>

#include "python/calls.h"
#include "python/einsum/reading.h"
#include "runtime/stack_room.h"

/* A call, in either of the forms that releases of numpy have: with `tuple` and `dict`, or with
 * `names` for the values that follow the first `count`. */
typedef struct {
    cg_einsum_call given;
    PyObject *self, *names, *tuple, *dict;
    Py_ssize_t keywords;
} call;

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
    runner->guards = true;
    runner->loop = numpys_loop;
    runner->self = c->self;
    PyArrayObject *result = cg_run_steps(network, runner);
    decision->verdict = result ? CG_TAKEN : CG_LEFT_UNSERVED;
    return result && !c->given.out ? PyArray_Return(result) : (PyObject *)result;
}

/* Decides, unless that is known, and computes what is taken and needs no Python. */
static PyObject *try_network(const call *c, PyObject *form, cg_decision *decision) {
    cg_step_runner runner = cg_runner_for_numpy();
    const bool plain = c->keywords == (c->given.out != NULL) && cg_is_plain_einsum(&c->given);
    const uint64_t key = cg_mix_einsum(
        cg_key_of_settings(runner.options.mode, runner.options.threads), &c->given, form, plain);
    const bool known = cg_recall_decision(key, decision);
    if (known && decision->verdict != CG_TAKEN)
        return NULL;
    const int number = cg_common_number(c->given.arrays, c->given.operands);
    const bool served = number != NPY_NOTYPE && (cg_accelerating.everything ||
                                                 !cg_is_special_float_mode(cg_type_of(number)));
    if (served && known && decision->by_python)
        return NULL;
    PyObject *labels = served && cg_has_stack_room()
                           ? cg_read_labels(&c->given, form, cg_accelerating.read_labels)
                           : NULL,
             *result = NULL;
    cg_network *network = cg_network_of_einsum(&c->given, labels, number, CG_LIKE_EINSUM);
    if (network) {
        const bool fits = plain && cg_aim_at_out(network, &c->given);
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

/* Returns NULL, perhaps with an exception set, if it has not computed the call. */
static PyObject *try_in_c(call *c, cg_decision *decision) {
    *decision = without_network();
    /* Python empties its modules as it ends, and finalisers may multiply until the last moment. */
    if (cg_promises_bits(cg_accelerating.mode) || !Py_IsInitialized() ||
        !cg_find_operands(&c->given) || c->given.operands < 2)
        return NULL;
    PyObject *form = cg_form_of(&c->given);
    PyObject *result = form ? try_network(c, form, decision) : NULL;
    Py_XDECREF(form);
    return result;
}

/* Python's einsum hands to numpy what it does not serve, and must not get it back. */
static _Thread_local bool is_inside;

static PyObject *call_python(const call *c, cg_verdict *verdict) {
    PyObject *tuple = c->tuple ? Py_NewRef(c->tuple) : PyTuple_New(c->given.count);
    PyObject *dict = c->dict ? Py_NewRef(c->dict) : PyDict_New();
    bool ready = tuple && dict;
    for (Py_ssize_t i = 0; ready && !c->tuple && i < c->given.count; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(c->given.values[i]));
    for (Py_ssize_t i = 0; ready && c->names && i < c->keywords; i++)
        ready = PyDict_SetItem(dict, PyTuple_GetItem(c->names, i),
                               c->given.values[c->given.count + i]) == 0;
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
    return ((cg_fast_call)cg_einsum.original)(c->self, c->given.values, c->given.count, c->names);
}

static void tally(const call *c, cg_verdict verdict, double start) {
    const double seconds = cg_seconds() - start;
    if (c->given.count <
        (PyUnicode_Check(c->given.values[0]) ? 3 : 4)) /* one operand: no product */
        return;
    const char *text = PyUnicode_Check(c->given.values[0])
                           ? PyUnicode_AsUTF8AndSize(c->given.values[0], NULL)
                           : "";
    char name[80];
    if (snprintf(name, sizeof name, "einsum %s", text ? text : "") > 0)
        cg_tally_arrays(name, c->given.values, c->given.count, verdict, seconds);
}

static PyObject *serve(call *c) {
    if (!cg_accelerating.active || is_inside || c->given.count < 1 ||
        c->given.count > CG_MOST_EINSUM_VALUES)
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
    c.given.values = values;
    c.given.count = count;
    c.names = names;
    c.tuple = c.dict = c.given.out = NULL;
    c.keywords = names ? PyTuple_Size(names) : 0;
    if (c.keywords == 1 && PyUnicode_CompareWithASCIIString(PyTuple_GetItem(names, 0), "out") == 0)
        c.given.out = values[count];
    return serve(&c);
}

/* The same for older releases of numpy, whose function takes a tuple and a dict. */
static PyObject *einsum_of_tuple(PyObject *self, PyObject *tuple, PyObject *dict) {
    PyObject *values[CG_MOST_EINSUM_VALUES];
    call c = {{values, .count = PyTuple_Size(tuple)}, self, .tuple = tuple, .dict = dict};
    for (Py_ssize_t i = 0; i < cg_min(c.given.count, CG_MOST_EINSUM_VALUES); i++)
        values[i] = PyTuple_GetItem(tuple, i);
    c.keywords = dict ? PyDict_Size(dict) : 0;
    c.given.out = dict ? PyDict_GetItemString(dict, "out") : NULL;
    return serve(&c);
}

cg_method cg_einsum = {"c_einsum", false, METH_FASTCALL | METH_KEYWORDS, (void (*)(void))einsum,
                       NULL,       NULL};
cg_method cg_einsum_of_tuple = {
    "c_einsum", false, METH_VARARGS | METH_KEYWORDS, (void (*)(void))einsum_of_tuple, NULL, NULL};
