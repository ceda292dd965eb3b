/* Computes a plain call of numpy.tensordot, without its Python and its transposed copies. */
#include "python/accelerate/choice.h"

#include "kernels/kernel.h"
#include "pack/scan.h"
#include "python/einsum/reading.h"
#include "runtime/stack_room.h"

static uint64_t key_of(const cg_tensordot_call *c, const cg_problem *options) {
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
    cg_tensordot_call c;
    c.arrays[0] = (PyArrayObject *)a;
    c.arrays[1] = (PyArrayObject *)b;
    const cg_step_runner runner = cg_runner_for_numpy();
    const int number = cg_common_number(c.arrays, 2);
    if (cg_promises_bits(runner.options.mode) || number == NPY_NOTYPE ||
        cg_is_special_float_mode(cg_type_of(number)) || !cg_read_tensordot(&c, axes) ||
        !cg_has_stack_room() || cg_is_lone_zero(c.arrays[0]) || cg_is_lone_zero(c.arrays[1]))
        return NULL;
    const uint64_t key = key_of(&c, &runner.options);
    cg_decision decision;
    const bool known = cg_recall_decision(key, &decision);
    cg_network *network = !known || decision.verdict == CG_TAKEN
                              ? cg_new_network(c.arrays, 2, c.labels, number, CG_IN_C_ORDER)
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
