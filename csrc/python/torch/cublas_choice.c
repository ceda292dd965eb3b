/* Decides which of torch's products to take from cuBLAS, by limits that were set on an H200.
 *
 * There a call costs the host some 30 us more than cuBLAS's does. So these limits take nothing that
 * keeps cuBLAS busy for much less than 100 us. Work is counted in multiply-adds.
 * `python -m bench.gpu.torch_choices` checks them. */
#include "python/torch/torch.h"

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

cg_verdict cg_verdict_on_cublas(const cg_torch_call *call) {
    const double work = (double)call->members * (double)call->m * (double)call->n * (double)call->k;
    if (work <= 0)
        return CG_LEFT_UNSERVED;
    return cg_accelerating.everything || beats_cublas(call, work) ? CG_TAKEN : CG_LEFT_AS_FAST;
}
