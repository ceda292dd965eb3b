/* Runs a product in torch's place: on its threads, or through Python on its CUDA stream. */
#include "python/torch/torch.h"

#include "core/overlap.h"

cg_torch_setting cg_torch;

/* Returns the transpose of op(x), since the kernels write along rows. */
static cg_matrix matrix_of(cg_torch_matrix x, cg_type type) {
    cg_matrix m = cg_row_major((void *)x.data, type, x.leading * cg_size_of(type));
    m.conjugate = x.form == CG_ADJOINT && cg_is_complex(type);
    return x.form == CG_PLAIN_OPERAND ? m : cg_transposed(m);
}

static bool overlap(const cg_problem *p, const cg_matrix *input, ptrdiff_t rows, ptrdiff_t cols,
                    ptrdiff_t next) {
    const ptrdiff_t sizes[] = {p->stack->size, p->m, p->n}, own[] = {p->stack->size, rows, cols};
    const ptrdiff_t strides[] = {p->stack->out, p->out.row_stride, p->out.col_stride};
    const ptrdiff_t steps[] = {next, input->row_stride, input->col_stride};
    return cg_overlap((cg_strided){p->out.data, cg_size_of(p->out.type), 3, sizes, strides},
                      (cg_strided){input->data, cg_size_of(input->type), 3, own, steps});
}

static bool multiply_on_cpu(cg_problem *p, const cg_machine *machine) {
    p->threads =
        cg_torch.in_parallel_region() ? 1 : (int)cg_min(cg_torch.threads(), CG_MAX_THREADS);
    cg_openmp *before = cg_use_openmp(cg_torch.parallel);
    const uint64_t float_mode = cg_use_default_float_mode();
    const bool done = cg_gemm_in_place_of_library(p, machine);
    cg_restore_float_mode(float_mode);
    cg_use_openmp(before);
    return done;
}

static PyObject *stack_of(const cg_problem *p, cg_matrix m, ptrdiff_t rows, ptrdiff_t cols,
                          ptrdiff_t next) {
    return Py_BuildValue("Ki(nnn)(nnn)i", (unsigned long long)m.data, m.type, p->stack->size, rows,
                         cols, next, m.row_stride, m.col_stride, m.conjugate);
}

/* The GPU backend is Python's. If that fails at any point, cuBLAS must be able to start afresh, so
 * a product that adds to its result stays with cuBLAS. */
static bool multiply_on_cuda(const cg_problem *p) {
    if (!cg_equals(p->scale, p->beta, 0) || !cg_is_real(p->scale, p->alpha.data) ||
        !Py_IsInitialized())
        return false;
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *answer = PyObject_CallFunction(
        cg_torch.on_cuda, "NNNKdii", stack_of(p, p->a, p->m, p->k, p->stack->a),
        stack_of(p, p->b, p->k, p->n, p->stack->b), stack_of(p, p->out, p->m, p->n, p->stack->out),
        (unsigned long long)p->bias.data, cg_real_at(p->scale, p->alpha.data), p->activation,
        p->mode);
    const bool done = answer == Py_True;
    if (!answer)
        cg_postpone_exception();
    Py_XDECREF(answer);
    PyGILState_Release(state);
    return done;
}

static bool multiply(const cg_torch_call *call, const cg_machine *machine) {
    const ptrdiff_t size = cg_size_of(call->type);
    const cg_axis axis = {.size = call->members,
                          .a = call->b.next * size,
                          .b = call->a.next * size,
                          .out = call->c.next * cg_size_of(call->out_type)};
    const cg_type sum = cg_choose_types(call->type, call->type, call->out_type).sum;
    cg_problem p = {.m = call->n,
                    .n = call->m,
                    .k = call->k,
                    .a = matrix_of(call->b, call->type),
                    .b = matrix_of(call->a, call->type),
                    .out = matrix_of(call->c, call->out_type),
                    .alpha = {.data = (char *)call->alpha, .type = sum},
                    .beta = call->beta,
                    .sum = sum,
                    .scale = sum,
                    .mode = cg_accelerating.mode,
                    .bias = cg_row_major((void *)call->bias, call->out_type, 0),
                    .activation = call->activation,
                    .axes = call->members != 1,
                    .stack = &axis};
    /* torch does not check for these, so a program may count on what its own code makes of them. */
    if (overlap(&p, &p.a, p.m, p.k, axis.a) || overlap(&p, &p.b, p.k, p.n, axis.b) ||
        (call->rival == CG_BY_LOOP && cg_equals(sum, call->alpha, 0)))
        return false;
    return cg_is_on_cuda(call) ? multiply_on_cuda(&p) : multiply_on_cpu(&p, machine);
}

cg_torch_outcome cg_try_for_torch(const cg_torch_call *call) {
    const cg_machine *machine = cg_machine_in_force();
    cg_torch_outcome outcome = {cg_verdict_for_torch(call, machine),
                                cg_accelerating.tallying ? cg_seconds() : 0};
    if (outcome.verdict == CG_TAKEN && !multiply(call, machine))
        outcome.verdict = CG_LEFT_UNSERVED;
    return outcome;
}

void cg_note_torch(const cg_torch_call *call, cg_torch_outcome outcome) {
    if (outcome.start != 0 && !cg_torch.on_trial)
        cg_tally_sizes(call->name, (cg_sizes){call->members, call->n, call->m, call->k}, call->type,
                       outcome.verdict, cg_seconds() - outcome.start, false);
}
