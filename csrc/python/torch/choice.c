/* Decides which of torch's products to take. `python -m bench.torch_choices` checks the limits. */
#include "python/torch/torch.h"

#include "kernels/catalogue.h"

/* Work is counted in multiply-adds. */
enum {
    /* The compiler has vectorised torch's loop, but for float16, which it converts one by one. */
    LOOP_WORK = 1 << 17,
    FLOAT16_LOOP_WORK = CG_LEAST_TORCH_WORK,
    PLAIN_BFLOAT16_WORK = 1 << 13, /* nor for bfloat16, if neither factor is transposed */
    INTEGER_DOTS_WORK = 1 << 20,   /* where it runs along k in both factors */
    BFLOAT16_ROWS = 3,             /* with fewer, it streams the second factor as fast as we do */
    BLAS_WORK = 1 << 15,
    BLAS_BATCH_WORK = 1 << 17,
    /* Where both use AVX2, a result that is not thin needs this many terms; and more of everything
     * if its second factor is transposed, as a linear layer's weights are. */
    THIN_SIDE = 4,
    LEAST_DEPTH = 8,
    TRANSPOSING_SIDE = 64,
    TRANSPOSING_WORK = 1 << 22,
    ZEN_3 = 0x19, /* its family, which Zen 4 shares */
};

/* MKL, torch's BLAS on x86, is as fast as we are on Intel's CPUs. On AMD's it keeps to AVX2. */
static bool beats_blas(const cg_torch_call *call, double work, const char *isa) {
    if (cg_torch.cpu.vendor != CG_AMD || cg_torch.cpu.family < ZEN_3 ||
        work < (call->members > 1 ? BLAS_BATCH_WORK : BLAS_WORK))
        return false;
    if (strcmp(isa, "avx512") == 0 || cg_min(call->m, call->n) <= THIN_SIDE)
        return true;
    if (call->a.form == CG_PLAIN_OPERAND)
        return call->k >= LEAST_DEPTH;
    return work >= TRANSPOSING_WORK && call->k >= TRANSPOSING_SIDE &&
           (call->members > 1 || call->n >= TRANSPOSING_SIDE);
}

static bool beats_loop(const cg_torch_call *call, double work) {
    const bool a_plain = call->a.form == CG_PLAIN_OPERAND,
               b_plain = call->b.form == CG_PLAIN_OPERAND;
    if (call->type == CG_F16)
        return work >= FLOAT16_LOOP_WORK;
    if (call->type == CG_BF16 && a_plain && b_plain)
        return work >= PLAIN_BFLOAT16_WORK;
    if (call->type == CG_BF16)
        return work >= LOOP_WORK && (!a_plain || call->n >= BFLOAT16_ROWS);
    return work >= (!a_plain && b_plain ? INTEGER_DOTS_WORK : LOOP_WORK);
}

static bool beats_cpu(const cg_torch_call *call, double work, const char *isa) {
    if (strncmp(isa, "avx", 3) != 0) /* no others were timed */
        return false;
    return call->rival == CG_BY_BLAS ? beats_blas(call, work, isa) : beats_loop(call, work);
}

/* On an H200 a call costs the host some 30 us more than cuBLAS's does. So these limits take nothing
 * that keeps cuBLAS busy for much less than 100 us. `python -m bench.gpu.torch_choices` checks. */

/* The alignment in bytes that all columns have. */
static uintptr_t alignment_of(const cg_torch_call *call) {
    const ptrdiff_t steps = call->a.leading | call->b.leading | call->c.leading;
    const uintptr_t all = (uintptr_t)call->a.data | (uintptr_t)call->b.data |
                          (uintptr_t)call->c.data | (uintptr_t)(steps * cg_size_of(call->type));
    return all & -all;
}

static bool gains_in_fast(const cg_torch_call *call, double work, ptrdiff_t least_side) {
    switch (call->type) {
    case CG_F32: return least_side >= 256 && work >= 2.5e9;
    case CG_C64: return least_side >= 512 && work >= 2.5e9;
    case CG_F64: return least_side >= 6144 && work >= 5e11;
    default: return least_side >= 6144;
    }
}

static bool beats_cublas(const cg_torch_call *call, double work) {
    const ptrdiff_t m = call->m, n = call->n, k = call->k, size = cg_size_of(call->type);
    const ptrdiff_t least_side = cg_min(cg_min(m, n), k), member = (m * k + k * n + m * n) * size;
    const bool alone = call->members == 1;
    if (call->members >= 1 << 16) /* cuBLAS gives even a tiny matrix a whole tile */
        return k <= 64 && member <= (size == 2 ? 1536 : 3072);
    if (size == 2) /* its best kernels need columns that start on 16 bytes */
        return least_side >= 160
                   ? alignment_of(call) < 16 && work >= 8e9
                   : alignment_of(call) == 2 && alone && cg_min(m, k) >= 512 && member >= 100 << 20;
    if (call->rival == CG_BY_TF32)
        return false;
    if (call->type == CG_F32 && alone && n >= 3 && n <= 32)
        return member >= 150 << 20;
    return cg_accelerating.mode == CG_FAST && gains_in_fast(call, work, least_side);
}

cg_verdict cg_verdict_for_torch(const cg_torch_call *call, const cg_machine *machine) {
    const double work = (double)call->members * (double)call->m * (double)call->n * (double)call->k;
    const bool on_cuda = cg_is_on_cuda(call);
    if (call->type == CG_TYPE_COUNT || work <= 0)
        return CG_LEFT_UNSERVED;
    if (cg_accelerating.everything)
        return CG_TAKEN;
    if (!on_cuda && !cg_is_integer(call->type) && cg_float_mode() != CG_DEFAULT_FLOAT_MODE)
        return CG_LEFT_UNSERVED; /* as after torch.set_flush_denormal */
    const bool gains =
        on_cuda ? beats_cublas(call, work) : beats_cpu(call, work, cg_isa_name(machine));
    return gains ? CG_TAKEN : CG_LEFT_AS_FAST;
}
