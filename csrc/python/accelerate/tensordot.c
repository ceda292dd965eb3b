/* Computes a plain call of numpy.tensordot, without its Python and its transposed copies. */
#include "python/accelerate/choice.h"

#include "kernels/kernel.h"
#include "pack/scan.h"
#include "runtime/stack_room.h"

typedef struct {
    PyArrayObject *arrays[2];
    int count, summed[2][CG_LABELS]; /* the axes of each that meet */
    unsigned char labels[2 * CG_LABELS + 1];
} call;

static bool read_axis(PyObject *value, int rank, int *axis) {
    int overflow = 0;
    const long long given =
        PyLong_CheckExact(value) ? PyLong_AsLongLongAndOverflow(value, &overflow) : rank;
    *axis = (int)(given < 0 ? given + rank : given);
    return !overflow && given >= -rank && given < rank;
}

static bool is_list(PyObject *value) {
    return PyTuple_CheckExact(value) || PyList_CheckExact(value);
}

static PyObject *item_of(PyObject *list, Py_ssize_t index) {
    return (PyTuple_CheckExact(list) ? PyTuple_GetItem : PyList_GetItem)(list, index);
}

/* Returns their count, or -1 for anything but an axis or a list of axes. */
static int read_side(PyObject *side, int rank, int *axes) {
    const Py_ssize_t count = is_list(side) ? PyObject_Size(side) : 1;
    bool valid = count <= rank;
    for (Py_ssize_t i = 0; valid && i < count; i++)
        valid = read_axis(is_list(side) ? item_of(side, i) : side, rank, &axes[i]);
    return valid ? (int)count : -1;
}

/* `axes` is NULL if it was left out. */
static bool read_axes(call *c, PyObject *axes) {
    const int ranks[] = {PyArray_NDIM(c->arrays[0]), PyArray_NDIM(c->arrays[1])};
    if (ranks[0] + ranks[1] > CG_LABELS)
        return false;
    if (axes && is_list(axes) && PyObject_Size(axes) == 2) {
        c->count = read_side(item_of(axes, 0), ranks[0], c->summed[0]);
        return c->count >= 0 && c->count == read_side(item_of(axes, 1), ranks[1], c->summed[1]);
    }
    int overflow = 0;
    const long long count = !axes ? 2
                            : PyLong_CheckExact(axes)
                                ? PyLong_AsLongLongAndOverflow(axes, &overflow)
                                : -1;
    if (count < 0 || count > cg_min(ranks[0], ranks[1]))
        return false;
    for (c->count = 0; c->count < count; c->count++) {
        c->summed[0][c->count] = ranks[0] - (int)count + c->count;
        c->summed[1][c->count] = c->count;
    }
    return true;
}

/* Numbers the axes as cg_new_network takes them. Returns false if one is summed twice, or sizes
 * differ. */
static bool list_labels(call *c) {
    enum { NONE = UINT8_MAX };
    const int first = PyArray_NDIM(c->arrays[0]), all = first + PyArray_NDIM(c->arrays[1]);
    const int kept = all - 2 * c->count;
    memset(c->labels, NONE, (size_t)all);
    for (int i = 0; i < c->count; i++) {
        unsigned char *of_a = &c->labels[c->summed[0][i]],
                      *of_b = &c->labels[first + c->summed[1][i]];
        if (*of_a != NONE || *of_b != NONE ||
            PyArray_DIM(c->arrays[0], c->summed[0][i]) !=
                PyArray_DIM(c->arrays[1], c->summed[1][i]))
            return false;
        *of_a = *of_b = (unsigned char)(kept + i);
    }
    c->labels[all] = 0;
    for (int i = 0; i < all; i++)
        if (c->labels[i] == NONE)
            c->labels[i] = c->labels[all]++;
    return true;
}

static uint64_t key_of(const call *c, const cg_problem *options) {
    uint64_t key = cg_mix_pair(cg_key_of_settings(options->mode, options->threads), c->arrays);
    for (int i = 0; i < c->count; i++)
        key = cg_mix(key, c->summed[0][i] << 8 | c->summed[1][i]);
    return cg_mix_array(cg_mix_array(cg_mix(key, c->count), c->arrays[0]), c->arrays[1]);
}

/* numpy has the words for a result that is not finite, so it computes one again. */
static PyObject *multiply(cg_network *network, const cg_step_runner *runner, int *flags) {
    cg_forget_float_errors_but(0);
    PyArrayObject *result = cg_run_steps(network, runner);
    if (!result)
        return NULL;
    const cg_type type = network->result.type;
    const int raised = cg_is_integer(type) ? 0 : fetestexcept(CG_FLOAT_ERRORS);
    const bool mixed =
        cg_is_complex(network->tensors[0].type) != cg_is_complex(network->tensors[1].type);
    const bool is_sound =
        !(raised & ~FE_UNDERFLOW || type == CG_F16 || mixed) ||
        cg_is_finite(runner->machine->isa->loops, cg_row_major(PyArray_DATA(result), type, 0),
                     PyArray_SIZE(result));
    *flags = raised & FE_UNDERFLOW;
    PyObject *view = is_sound ? PyArray_View(result, NULL, NULL) : NULL; /* as numpy's is */
    Py_DECREF(result);
    return view;
}

PyObject *cg_try_tensordot(PyObject *a, PyObject *b, PyObject *axes, int *flags) {
    const double start = cg_accelerating.tallying ? cg_seconds() : 0;
    call c;
    c.arrays[0] = (PyArrayObject *)a;
    c.arrays[1] = (PyArrayObject *)b;
    const cg_step_runner runner = cg_runner_for_numpy();
    const int number = cg_common_number(c.arrays, 2);
    if (cg_promises_bits(runner.options.mode) || number == NPY_NOTYPE ||
        cg_is_special_float_mode(cg_type_of(number)) || !read_axes(&c, axes) || !list_labels(&c) ||
        !cg_has_stack_room())
        return NULL;
    const uint64_t key = key_of(&c, &runner.options);
    cg_decision decision;
    const bool known = cg_recall_decision(key, &decision);
    cg_network *network = !known || decision.verdict == CG_TAKEN
                              ? cg_new_network(c.arrays, 2, c.labels, number, true)
                              : NULL;
    if (!network)
        return NULL;
    cg_add_steps(network);
    if (!known)
        decision = cg_note_decision(key, cg_decide_on_tensordot(network, &runner.options));
    PyObject *result = decision.verdict == CG_TAKEN ? multiply(network, &runner, flags) : NULL;
    free(network);
    if (result && start != 0)
        cg_tally_arrays("tensordot", (PyObject *[]){a, b}, 2, CG_TAKEN, cg_seconds() - start);
    return result;
}
