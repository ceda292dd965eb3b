/* Computes a network's steps, each on the kernels or by numpy's loop. */
#include "python/einsum/network.h"

#include <math.h>

#include "kernels/kernel.h"
#include "pack/scan.h"

static const char LETTERS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/* That loop would convert through buffers, and round each partial sum of a half type. */
bool cg_numpy_can_run(const cg_network *network, const cg_tensor *step) {
    bool plain = step->type != CG_F16 && step->type != CG_BF16 && network->labels <= CG_LETTERS;
    for (int i = 0; i < step->inputs; i++)
        plain &= step->input[i]->type == step->type && !step->input[i]->swapped;
    return plain;
}

static char *spell(char *text, const cg_tensor *tensor) {
    for (int axis = 0; tensor->axes && axis < PyArray_NDIM(tensor->array); axis++)
        *text++ = LETTERS[tensor->axes[axis]];
    for (cg_labels left = tensor->axes ? 0 : tensor->labels; left; left &= left - 1)
        *text++ = LETTERS[__builtin_ctzll(left)];
    return text;
}

PyObject *cg_call_with_out(PyObject *function, PyObject *const *values, Py_ssize_t count) {
    PyObject *out = values[count - 1], *tuple = PyTuple_New(count - 1);
    PyObject *dict = tuple && out ? Py_BuildValue("{sO}", "out", out) : NULL;
    for (Py_ssize_t i = 0; tuple && i < count - 1; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(values[i]));
    PyObject *result = tuple && (dict || !out) ? PyObject_Call(function, tuple, dict) : NULL;
    Py_XDECREF(tuple);
    Py_XDECREF(dict);
    return result;
}

CG_NOINLINE bool run_by_numpy(const cg_tensor *step, const cg_step_runner *runner) {
    char text[(CG_MOST_OPERANDS + 1) * (CG_LABELS + 2)], *end = text;
    PyObject *values[CG_MOST_OPERANDS + 2];
    for (int i = 0; i < step->inputs; i++) {
        end = spell(end, step->input[i]);
        *end++ = i + 1 < step->inputs ? ',' : '-';
        values[1 + i] = (PyObject *)step->input[i]->array;
    }
    *end++ = '>';
    PyObject *subscripts = values[0] = PyUnicode_FromStringAndSize(text, spell(end, step) - text);
    PyObject *out = values[1 + step->inputs] = subscripts ? PyArray_Squeeze(step->array) : NULL;
    PyObject *returned = out ? runner->loop(runner->self, values, step->inputs + 2) : NULL;
    Py_XDECREF(subscripts);
    Py_XDECREF(out);
    Py_XDECREF(returned);
    return returned != NULL;
}

static bool run_on_kernels(cg_network *network, const cg_tensor *step, const cg_step_runner *runner,
                           bool adds) {
    cg_problem *p = cg_product_of(network, step, &runner->options, runner->machine);
    p->beta = adds ? cg_one(p->scale) : p->beta;
    return cg_execute(p, runner->machine, NULL);
}

static PyArrayObject *new_array(const cg_network *network, const cg_tensor *step, bool is_last) {
    npy_intp shape[CG_LABELS], strides[CG_LABELS];
    int axes = 0;
    for (int label = 0; label < network->labels; label++)
        if (is_last ? label < network->result_axes : cg_has_label(step->labels, label)) {
            shape[axes] = network->sizes[label];
            strides[axes++] = step->strides[label];
        }
    const int number = step->type == network->result.type ? network->number : NPY_FLOAT;
    return (PyArrayObject *)PyArray_NewFromDescr(&PyArray_Type, PyArray_DescrFromType(number), axes,
                                                 shape, strides, NULL, 0, NULL);
}

/* In `count` elements like those of `dense`, which lie side by side. */
static bool has_infinity_in(char *data, ptrdiff_t count, const cg_tensor *dense,
                            const cg_machine *machine) {
    const cg_loops *loops = machine->isa->loops;
    cg_matrix line = cg_row_major(data, dense->type, 0);
    line.swapped = dense->swapped;
    const cg_type wide = cg_is_complex(line.type) ? CG_C128 : CG_F64;
    const ptrdiff_t room = CG_PIECE / cg_size_of(wide);
    if (cg_is_integer(line.type) || cg_is_finite(loops, line, count))
        return false;
    for (ptrdiff_t first = 0; first < count; first += room) {
        cg_piece buffer;
        const ptrdiff_t taken = cg_min(room, count - first);
        const char *values = cg_read(loops, &buffer, wide, cg_from(line, 0, first), 1, taken);
        for (ptrdiff_t i = 0; i < taken * cg_reals_in(wide); i++) {
            double value;
            memcpy(&value, values + i * (ptrdiff_t)sizeof value, sizeof value);
            if (isinf(value))
                return true;
        }
    }
    return false;
}

static bool has_infinity(const cg_tensor *tensor, const cg_machine *machine) {
    PyArrayObject *array = tensor->array;
    if (!tensor->has_gaps)
        return has_infinity_in(PyArray_DATA(array), PyArray_SIZE(array), tensor, machine);
    NpyIter *pieces = NpyIter_New(
        array, NPY_ITER_READONLY | NPY_ITER_EXTERNAL_LOOP | NPY_ITER_BUFFERED | NPY_ITER_CONTIG,
        NPY_KEEPORDER, NPY_NO_CASTING, NULL);
    NpyIter_IterNextFunc *next = pieces ? NpyIter_GetIterNext(pieces, NULL) : NULL;
    bool found = !next; /* which ends the steps, with the exception */
    for (bool more = !found; more; more = !found && next(pieces))
        found = has_infinity_in(*NpyIter_GetDataPtrArray(pieces),
                                *NpyIter_GetInnerLoopSizePtr(pieces), tensor, machine);
    if (pieces)
        NpyIter_Deallocate(pieces);
    return found;
}

/* An infinity times a sum is not the sum of its products, which may be NaN. Where the steps give
 * NaN, so does one loop. An infinity that matters shows both in the last step's inputs and in its
 * result, and this reads whichever is less. A half type may also overflow as the result is rounded.
 */
static bool met_infinity(const cg_tensor *last, const cg_machine *machine) {
    const cg_tensor *a = last->input[0], *b = last->input[1];
    const bool dense = !a->has_gaps && !b->has_gaps;
    const bool by_inputs =
        dense && PyArray_SIZE(a->array) + PyArray_SIZE(b->array) < PyArray_SIZE(last->array);
    if (!by_inputs && !has_infinity(last, machine))
        return false;
    return !(by_inputs || (last->type == CG_F16 && dense)) || has_infinity(a, machine) ||
           has_infinity(b, machine);
}

/* Returns whether the step has been computed, and can be relied on. In the last one, an underflow
 * is only the result's rounding. */
static bool run_step(cg_network *network, int index, const cg_step_runner *runner) {
    cg_tensor *step = cg_step(network, index);
    const bool is_last = index == network->steps - 1;
    const bool guarded = runner->guards && network->steps > 1 && !cg_is_integer(step->type);
    const bool adds = runner->adds && is_last;
    step->array = is_last && network->result.array
                      ? (PyArrayObject *)Py_NewRef((PyObject *)network->result.array)
                      : new_array(network, step, is_last);
    if (guarded)
        cg_forget_float_errors_but(0);
    const bool is_chosen =
        index < (int)(8 * sizeof runner->by_numpy) && runner->by_numpy >> index & 1;
    if (!step->array ||
        !(step->inputs > 2 || (is_chosen && !adds) ? run_by_numpy(step, runner)
                                                   : run_on_kernels(network, step, runner, adds)))
        return false;
    if (!guarded)
        return true;
    if (!is_last)
        return !fetestexcept(FE_UNDERFLOW | FE_OVERFLOW);
    return (step->type == CG_F16 || !fetestexcept(FE_OVERFLOW)) &&
           !met_infinity(step, runner->machine);
}

PyArrayObject *cg_run_steps(cg_network *network, const cg_step_runner *runner) {
    const uint64_t float_mode = cg_use_default_float_mode();
    bool done = true;
    for (int i = 0; done && i < network->steps; i++) {
        const cg_tensor *step = cg_step(network, i);
        done = run_step(network, i, runner);
        for (int j = 0; j < step->inputs; j++)
            if (!step->input[j]->axes)
                Py_CLEAR(step->input[j]->array);
    }
    cg_restore_float_mode(float_mode);
    for (int i = 0; i < network->steps - done; i++)
        Py_XDECREF((PyObject *)cg_step(network, i)->array);
    return done ? cg_step(network, network->steps - 1)->array : NULL;
}
