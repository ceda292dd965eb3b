/* Decides which of torch's products to take, and runs those on torch's threads. */
#include "python/torch/torch.h"

#include "core/overlap.h"
#include "kernels/catalogue.h"

/* Work is counted in multiply-adds. `python -m bench.torch_choices` checks the limits. */
enum {
    /* The compiler has vectorised torch's loop, but for float16, which it converts one by one. */
    LOOP_WORK = 1 << 17,
    FLOAT16_LOOP_WORK = CG_LEAST_TORCH_WORK,
    BLAS_WORK = 1 << 15,
    /* Where both use AVX2, a result that is not thin needs this many terms; and more of everything
     * if its second factor is transposed, as a linear layer's weights are. */
    THIN_SIDE = 4,
    LEAST_DEPTH = 8,
    TRANSPOSING_SIDE = 64,
    TRANSPOSING_WORK = 1 << 22,
    ZEN_3 = 0x19, /* its family, which Zen 4 shares */
};

cg_torch_setting cg_torch;

/* MKL, torch's BLAS on x86, is as fast as we are on Intel's CPUs. On AMD's it keeps to AVX2. */
static bool beats_blas(const cg_torch_call *call, double work, const char *isa) {
    if (cg_torch.cpu.vendor != CG_AMD || cg_torch.cpu.family < ZEN_3 || work < BLAS_WORK)
        return false;
    if (strcmp(isa, "avx512") == 0 || cg_min(call->m, call->n) <= THIN_SIDE)
        return true;
    if (call->a.form == CG_PLAIN_OPERAND)
        return call->k >= LEAST_DEPTH;
    return work >= TRANSPOSING_WORK && call->k >= TRANSPOSING_SIDE &&
           (call->members > 1 || call->n >= TRANSPOSING_SIDE);
}

static cg_verdict verdict_on(const cg_torch_call *call, const cg_machine *machine) {
    const double work = (double)call->members * (double)call->m * (double)call->n * (double)call->k;
    if (call->type == CG_TYPE_COUNT || work <= 0)
        return CG_LEFT_UNSERVED;
    if (cg_accelerating.everything)
        return CG_TAKEN;
    if (!cg_is_integer(call->type) && cg_float_mode() != CG_DEFAULT_FLOAT_MODE)
        return CG_LEFT_UNSERVED; /* as after torch.set_flush_denormal */
    const char *isa = cg_isa_name(machine);
    const bool timed = strncmp(isa, "avx", 3) == 0;
    const bool gains = call->by_blas
                           ? beats_blas(call, work, isa)
                           : work >= (call->type == CG_F16 ? FLOAT16_LOOP_WORK : LOOP_WORK);
    return timed && gains ? CG_TAKEN : CG_LEFT_AS_FAST;
}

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

static bool multiply(const cg_torch_call *call, const cg_machine *machine) {
    const ptrdiff_t size = cg_size_of(call->type);
    const cg_axis axis = {.size = call->members,
                          .a = call->b.next * size,
                          .b = call->a.next * size,
                          .out = call->c.next * cg_size_of(call->out_type)};
    const cg_type sum = cg_choose_types(call->type, call->type, call->out_type).sum;
    const cg_problem p = {.m = call->n,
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
                          .threads = cg_torch.in_parallel_region()
                                         ? 1
                                         : (int)cg_min(cg_torch.threads(), CG_MAX_THREADS),
                          .axes = call->members != 1,
                          .stack = &axis};
    /* torch does not check for these, so a program may count on what its own code makes of them. */
    if (overlap(&p, &p.a, p.m, p.k, axis.a) || overlap(&p, &p.b, p.k, p.n, axis.b) ||
        (!call->by_blas && cg_equals(sum, call->alpha, 0)))
        return false;
    cg_openmp *before = cg_use_openmp(cg_torch.parallel);
    const uint64_t float_mode = cg_use_default_float_mode();
    const bool done = cg_gemm_in_place_of_library(&p, machine);
    cg_restore_float_mode(float_mode);
    cg_use_openmp(before);
    return done;
}

cg_torch_outcome cg_try_for_torch(const cg_torch_call *call) {
    const cg_machine *machine = cg_machine_in_force();
    cg_torch_outcome outcome = {verdict_on(call, machine),
                                cg_accelerating.tallying ? cg_seconds() : 0};
    if (outcome.verdict == CG_TAKEN && !multiply(call, machine))
        outcome.verdict = CG_LEFT_UNSERVED;
    return outcome;
}

static PyObject *describe(const cg_torch_call *call, ptrdiff_t rows, ptrdiff_t cols) {
    if (call->members == 1)
        return Py_BuildValue("(nn)i", rows, cols, call->type);
    return Py_BuildValue("(nnn)i", call->members, rows, cols, call->type);
}

/* Of the threads in one of torch's parallel regions, only the program's own is counted. */
void cg_note_torch(const cg_torch_call *call, cg_torch_outcome outcome) {
    if (outcome.start == 0 || cg_torch.on_trial || !Py_IsInitialized() ||
        !PyGILState_GetThisThreadState())
        return;
    const double seconds = cg_seconds() - outcome.start;
    const PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred())
        cg_tally(
            call->name,
            Py_BuildValue("NN", describe(call, call->n, call->k), describe(call, call->k, call->m)),
            outcome.verdict, seconds);
    PyGILState_Release(state);
}
