/* Runs a product in torch's place: on its threads, or through Python on its CUDA stream. */
#include "python/torch/torch.h"

#include "core/blas_call.h"
#include "core/overlap.h"

cg_torch_setting cg_torch;

static cg_blas_operand operand_of(cg_torch_matrix x, cg_type type) {
    return (cg_blas_operand){x.data, type, CG_NO_TRANS + (int)x.form, x.leading};
}

static bool overlap(const cg_problem *p, const cg_matrix *input, ptrdiff_t rows, ptrdiff_t cols,
                    ptrdiff_t next) {
    const ptrdiff_t sizes[] = {p->stack->size, p->m, p->n}, own[] = {p->stack->size, rows, cols};
    const ptrdiff_t strides[] = {p->stack->out, p->out.row_stride, p->out.col_stride};
    const ptrdiff_t steps[] = {next, input->row_stride, input->col_stride};
    return cg_overlap((cg_strided){p->out.data, cg_size_of(p->out.type), 3, sizes, strides},
                      (cg_strided){input->data, cg_size_of(input->type), 3, own, steps});
}

static bool multiply_on_cpu(const cg_problem *p) {
    cg_openmp *before = cg_use_openmp(cg_torch.parallel);
    const uint64_t float_mode = cg_use_default_float_mode();
    const bool done = cg_gemm_in_place_of_library(p, cg_machine_in_force());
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

/* The core's a is the call's b. */
static cg_rival rival_of(const cg_torch_call *call) {
    const int form = (call->a.form != CG_PLAIN_OPERAND) + 2 * (call->b.form != CG_PLAIN_OPERAND);
    return call->rival == CG_BY_BLAS ? CG_BY_MKL : (cg_rival)(CG_BY_TORCH_LOOP + form);
}

static cg_verdict try_product(const cg_torch_call *call) {
    cg_problem p;
    cg_axis axis;
    cg_clear(&p, sizeof p);
    cg_set_blas_product(&p, true, call->m, call->n, call->k, operand_of(call->a, call->type),
                        operand_of(call->b, call->type), operand_of(call->c, call->out_type));
    cg_set_blas_batch(&p, &axis, true,
                      (cg_blas_strides){call->members, call->a.next, call->b.next, call->c.next});
    p.sum = p.scale = p.alpha.type = cg_choose_types(call->type, call->type, call->out_type).sum;
    p.alpha.data = (char *)call->alpha;
    p.beta = call->beta;
    p.mode = cg_accelerating.mode;
    p.bias = cg_row_major((void *)call->bias, call->out_type, 0);
    p.activation = call->activation;
    const bool on_cuda = cg_is_on_cuda(call);
    if (!on_cuda)
        p.threads =
            cg_torch.in_parallel_region() ? 1 : (int)cg_min(cg_torch.threads(), CG_MAX_THREADS);
    const cg_verdict verdict = on_cuda             ? cg_verdict_on_cublas(call)
                               : cg_torch.on_trial ? CG_TAKEN
                                                   : cg_verdict_on(&p, rival_of(call));
    if (verdict != CG_TAKEN)
        return verdict;
    /* torch does not check for these, so a program may count on what its own code makes of them. */
    if (overlap(&p, &p.a, p.m, p.k, axis.a) || overlap(&p, &p.b, p.k, p.n, axis.b) ||
        (call->rival == CG_BY_LOOP && cg_equals(p.sum, call->alpha, 0)))
        return CG_LEFT_UNSERVED;
    return (on_cuda ? multiply_on_cuda : multiply_on_cpu)(&p) ? CG_TAKEN : CG_LEFT_UNSERVED;
}

cg_torch_outcome cg_try_for_torch(const cg_torch_call *call) {
    const double start = cg_accelerating.tallying ? cg_seconds() : 0;
    return (cg_torch_outcome){call->type == CG_TYPE_COUNT ? CG_LEFT_UNSERVED : try_product(call),
                              start};
}

void cg_note_torch(const cg_torch_call *call, cg_torch_outcome outcome) {
    if (outcome.start != 0 && !cg_torch.on_trial)
        cg_tally_sizes(call->name, (cg_sizes){call->members, call->n, call->m, call->k}, call->type,
                       outcome.verdict, cg_seconds() - outcome.start, false);
}
