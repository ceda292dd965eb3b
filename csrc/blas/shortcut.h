/* Runs a small real gemm or gemv that has been seen before, with no checks and no problem record.
 */
#ifndef CG_BLAS_SHORTCUT_H
#define CG_BLAS_SHORTCUT_H

#include "blas/blas.h"
#include "drivers/plan_cache.h"
#include "include/cachegemm.h"
#include "library/settings.h"
#include "plan/packing.h"
#include "runtime/float_mode.h"

enum { CG_CALL_KEY_WORDS = 4 };

extern cg_plan_cache cg_blas_plans;

/* Returns false for a call that has no key. Any argument may still be bad. */
CG_INLINE bool cg_key_of_call(const cg_blas_call *call, cg_mode mode,
                              uint64_t key[CG_CALL_KEY_WORDS]) {
    const cg_type type = call->entry.type;
    const bool gemv = call->entry.routine == CG_GEMV;
    const ptrdiff_t k = gemv ? 1 : call->k;
    if (cg_is_complex(type) || !cg_is_worth_caching(call->m, call->n, k) ||
        (call->ldb | call->ldc) < 0)
        return false;
    const double alpha = fabs(cg_real_at(type, call->alpha));
    key[0] = cg_sides_key(call->m, call->n, k) | (uint64_t)cachegemm_get_num_threads() << 4 |
             (uint64_t)mode << 2 | (uint64_t)(type == CG_F64) << 1 | gemv;
    key[1] = (uint64_t)call->lda << 32 | (uint32_t)call->ldb;
    key[2] = (uint64_t)call->ldc << 32 | (uint32_t)call->layout;
    key[3] = (uint64_t)call->trans_a << 32 | (uint32_t)call->trans_b;
    return alpha > 0 && alpha <= CG_MOST_ALPHA && call->a != call->b;
}

CG_INLINE cg_plan_entry *cg_entry_of_call(const uint64_t key[CG_CALL_KEY_WORDS]) {
    return cg_entry_for(cg_blas_plans, (uint64_t[]){key[0], key[1] + 3 * key[3]});
}

/* Returns false, with nothing done, unless the plan can update c by itself. */
CG_INLINE bool cg_run_call(cg_cached_plan *cached, const cg_blas_call *call) {
    if (!cached->kernel || cached->copies & CG_COPIES_SUMS)
        return false;
    const bool flipped = cg_is_flipped(call);
    const void *a = flipped ? call->b : call->a, *b = flipped ? call->a : call->b;
    const cg_update update = cg_update_by(call->entry.type, call->alpha, call->beta);
    if (cached->copies)
        return cg_run_with_copies(cached, a, b, call->c, &update,
                                  cg_settings_in_force.machine.isa->loops);
    cg_run_cached_plan(cached, a, b, call->c, &update);
    return true;
}

/* Returns whether it has computed the call. */
CG_INLINE bool cg_try_shortcut(const cg_blas_call *call) {
    uint64_t key[CG_CALL_KEY_WORDS];
    cg_cached_plan cached;
    const cg_library_settings *settings = cg_get_settings();
    return cg_float_mode() == CG_DEFAULT_FLOAT_MODE && !settings->reports &&
           cg_key_of_call(call, atomic_load_explicit(&settings->mode, memory_order_relaxed), key) &&
           cg_recall(cg_entry_of_call(key), key, CG_CALL_KEY_WORDS, &cached) &&
           cg_run_call(&cached, call);
}

#endif
