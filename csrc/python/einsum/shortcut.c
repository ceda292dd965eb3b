/* Computes plain calls of our own einsum, tensordot and dot, without running their Python. */
#include "python/accelerate/choice.h"

#include "include/cachegemm.h"
#include "python/einsum/reading.h"
#include "python/shortcut.h"
#include "runtime/stack_room.h"

/* What Python gives at the first call of einsum, so that the import stays short. */
static PyObject *prepare, *numbered, *numpys_loop;

PyObject *cg_set_up_einsum(PyObject *module, PyObject *function) {
    (void)module;
    prepare = Py_NewRef(function);
    return Py_NewRef(Py_None);
}

/* The references are never given up, as with the other defaults. */
static bool is_prepared(void) {
    if (numpys_loop && cg_defaults.machine)
        return true;
    PyObject *pair = prepare ? PyObject_CallNoArgs(prepare) : NULL;
    return pair && PyArg_ParseTuple(pair, "OO", &numbered, &numpys_loop) && cg_defaults.machine;
}

/* Puts each keyword's value in the place of its name among `known`. None counts as left out, but
 * for the last name. */
static bool bind(PyObject *const *values, PyObject *names, const char *const *known, int count,
                 PyObject **given) {
    for (Py_ssize_t i = names ? PyTuple_Size(names) : 0; i-- > 0;) {
        int place = 0;
        while (place < count &&
               PyUnicode_CompareWithASCIIString(PyTuple_GetItem(names, i), known[place]) != 0)
            place++;
        if (place == count || given[place])
            return false;
        given[place] = values[i] == Py_None && place < count - 1 ? NULL : values[i];
    }
    return true;
}

static bool read_runner(cg_step_runner *runner, PyObject *mode, PyObject *threads) {
    cg_clear(runner, sizeof *runner);
    runner->machine = cg_defaults.machine;
    return runner->machine && cg_read_mode_and_threads(&runner->options, mode, threads);
}

static PyObject *call_numpy(const cg_einsum_call *c) {
    PyObject *values[CG_MOST_EINSUM_VALUES + 1];
    memcpy((void *)values, (const void *)c->values, (size_t)c->count * sizeof(PyObject *));
    values[c->count] = c->out;
    return cg_call_with_out(numpys_loop, values, c->count + 1);
}

/* Where bits are promised, sums run in the order in which their labels first appear. The labels are
 * numbered by their letters, which is mostly the same. Python reads any other call. */
static bool sums_in_promised_order(const cg_network *network) {
    int next = network->result_axes;
    for (const cg_tensor *x = network->tensors; x < network->tensors + network->operands; x++)
        for (int axis = 0; axis < PyArray_NDIM(x->array); axis++) {
            if (x->axes[axis] > next)
                return false;
            next += x->axes[axis] == next;
        }
    return true;
}

static PyObject *contract(const cg_einsum_call *c, PyObject *form, int number,
                          cg_step_runner *runner) {
    const int threads =
        runner->options.threads ? runner->options.threads : cachegemm_get_num_threads();
    /* The sign tells these decisions from accelerate's. */
    const uint64_t key =
        cg_mix_einsum(-cg_key_of_settings(runner->options.mode, threads), c, form, true);
    const bool promised = cg_promises_bits(runner->options.mode);
    cg_decision decision = {.verdict = CG_TAKEN};
    /* numpy's loop would overflow a small stack. */
    const bool known = promised || !cg_has_stack_room() || cg_recall_decision(key, &decision);
    if (known && decision.verdict != CG_TAKEN)
        return call_numpy(c);
    PyObject *labels = cg_read_labels(c, form, numbered), *result = NULL;
    cg_network *network = cg_network_of_einsum(c, labels, number, CG_STACK_APART);
    if (network && (!promised || sums_in_promised_order(network)) && cg_aim_at_out(network, c) &&
        cg_add_steps(network)) {
        if (!known)
            decision = cg_note_decision(key, cg_decide_on_own_einsum(network, &runner->options));
        runner->by_numpy = decision.by_numpy;
        runner->loop = cg_call_with_out;
        runner->self = numpys_loop;
        PyArrayObject *made = decision.verdict == CG_TAKEN ? cg_run_steps(network, runner) : NULL;
        result = decision.verdict != CG_TAKEN ? call_numpy(c)
                 : made && !c->out            ? PyArray_Return(made)
                                              : (PyObject *)made;
    }
    free(network);
    Py_XDECREF(labels);
    return result;
}

/* Where bits are promised, the order of three or more operands is numpy's, which Python asks for.
 */
PyObject *cg_plain_einsum(PyObject *const *values, Py_ssize_t count, PyObject *names) {
    enum { OUT, MODE, THREADS, OPTIMIZE, KEYWORDS };
    static const char *const known[] = {"out", "mode", "threads", "optimize"};
    PyObject *given[KEYWORDS] = {0};
    if (count < 3 || count > CG_MOST_EINSUM_VALUES ||
        !bind(values + count, names, known, KEYWORDS, given) ||
        (given[OPTIMIZE] && given[OPTIMIZE] != Py_True))
        return NULL;
    cg_einsum_call c;
    c.values = values;
    c.count = count;
    c.out = given[OUT];
    bool plain = cg_find_operands(&c) && c.operands > 1;
    for (int i = 0; plain && i < c.operands; i++)
        plain = PyArray_CheckExact((PyObject *)c.arrays[i]);
    const int number = plain ? cg_common_number(c.arrays, c.operands) : NPY_NOTYPE;
    cg_step_runner runner;
    if (number == NPY_NOTYPE || !cg_is_plain_einsum(&c) || !is_prepared() ||
        !read_runner(&runner, given[MODE], given[THREADS]) ||
        (cg_promises_bits(runner.options.mode) && c.operands > 2))
        return NULL;
    PyObject *form = cg_form_of(&c);
    PyObject *result = form ? contract(&c, form, number, &runner) : NULL;
    Py_XDECREF(form);
    return result;
}

static bool take_pair(cg_tensordot_call *c, PyObject *a, PyObject *b) {
    c->arrays[0] = (PyArrayObject *)a;
    c->arrays[1] = (PyArrayObject *)b;
    return PyArray_CheckExact(a) && PyArray_CheckExact(b) && PyArray_NDIM(c->arrays[0]) &&
           PyArray_NDIM(c->arrays[1]);
}

static PyObject *multiply_pair(const cg_tensordot_call *c, PyObject *mode, PyObject *threads) {
    const int number = cg_common_number(c->arrays, 2);
    cg_step_runner runner;
    cg_network *network = number != NPY_NOTYPE && read_runner(&runner, mode, threads)
                              ? cg_new_network(c->arrays, 2, c->labels, number, CG_IN_C_ORDER)
                              : NULL;
    PyArrayObject *result =
        network && cg_add_steps(network) ? cg_run_steps(network, &runner) : NULL;
    free(network);
    return (PyObject *)result;
}

PyObject *cg_plain_tensordot(PyObject *const *values, Py_ssize_t count, PyObject *names) {
    enum { MODE, THREADS, AXES, KEYWORDS };
    static const char *const known[] = {"mode", "threads", "axes"};
    PyObject *given[KEYWORDS] = {[AXES] = count == 3 ? values[2] : NULL};
    cg_tensordot_call c;
    const bool plain = (count == 2 || count == 3) &&
                       bind(values + count, names, known, KEYWORDS, given) &&
                       take_pair(&c, values[0], values[1]) && cg_read_tensordot(&c, given[AXES]);
    return plain ? multiply_pair(&c, given[MODE], given[THREADS]) : NULL;
}

PyObject *cg_plain_dot(PyObject *const given[CG_ARGUMENTS]) {
    cg_tensordot_call c;
    const bool plain = (!given[CG_OUT] || given[CG_OUT] == Py_None) &&
                       take_pair(&c, given[CG_A], given[CG_B]) && PyArray_NDIM(c.arrays[1]) > 2 &&
                       cg_read_dot(&c);
    return plain ? multiply_pair(&c, given[CG_MODE], given[CG_THREADS]) : NULL;
}
