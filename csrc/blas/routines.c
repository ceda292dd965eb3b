/* Makes each of BLAS's routines a problem for the core. */
#include "blas/faults.h"
#include "blas/shortcut.h"
#include "blas/tally.h"
#include "blas/threads.h"
#include "drivers/drivers.h"
#include "drivers/gemm.h"
#include "runtime/float_mode.h"

cg_plan_cache cg_blas_plans;

/* Leaves the call's plan for the shortcut, and returns whether that plan has computed it. The key
 * takes the problem's mode, since another thread may have changed the one in force. */
CG_INLINE bool try_to_remember(const cg_blas_call *call, const cg_problem *p,
                               const cg_machine *machine) {
    uint64_t key[CG_CALL_KEY_WORDS];
    cg_cached_plan cached;
    if (p->axes || p->triangle || !cg_key_of_call(call, p->mode, key))
        return false;
    cg_plan_entry *entry = cg_entry_of_call(key);
    const bool known = cg_recall(entry, key, CG_CALL_KEY_WORDS, &cached) ||
                       cg_cache_plan(entry, key, CG_CALL_KEY_WORDS, p, machine, &cached);
    return known && cg_run_call(&cached, call);
}

CG_INLINE void run(const cg_blas_call *call, cg_problem *p, int threads) {
    const cg_machine *machine = &cg_settings_in_force.machine;
    p->mode = atomic_load_explicit(&cg_settings_in_force.mode, memory_order_relaxed);
    const uint64_t float_mode = cg_use_default_float_mode();
    const bool idle = cg_equals(p->scale, p->beta, 1) && cg_is_empty_sum(p);
    if (!idle && !try_to_remember(call, p, machine)) {
        const double work = (double)p->m * (double)p->n * (double)(p->k + 1);
        p->threads = threads ? threads : cg_blas_threads(work * (double)cg_count_members(p));
        cg_status status = cg_gemm(p, machine);
        if (status != CG_OK && p->mode == CG_FAST) { /* which needs far more memory */
            p->mode = CG_STANDARD;
            status = cg_gemm(p, machine);
        }
        if (status != CG_OK)
            cg_run_in_reserve(p, machine);
        if (call->entry.routine == CG_HERK)
            cg_make_diagonal_real(p);
    }
    cg_restore_float_mode(float_mode);
}

void cg_blas_multiply(const cg_blas_call *call, const cg_blas_strides *strides, int threads) {
    cg_problem p;
    cg_set_gemm_problem(&p, call);
    cg_axis axis;
    if (strides)
        cg_set_blas_batch(&p, &axis, cg_is_flipped(call), *strides);
    run(call, &p, threads);
}

void cg_blas_gemm(const cg_blas_call *call) {
    cg_note_call(call->entry);
    const cg_blas_fault fault = cg_check_gemm(call);
    if (fault)
        cg_call_xerbla(call->entry, fault);
    else
        cg_blas_multiply(call, NULL, 0);
}

void cg_blas_gemm_strided(const cg_blas_call *call, const cg_blas_strides *strides) {
    cg_note_call(call->entry);
    cg_blas_fault fault = cg_check_gemm(call);
    fault = fault ? fault : cg_check_strides(call, strides);
    if (fault)
        cg_call_xerbla(call->entry, fault);
    else
        cg_blas_multiply(call, strides, 0);
}

void cg_blas_syrk(cg_blas_call *call) {
    cg_complete_syrk(call);
    cg_blas_gemm(call);
}

void cg_blas_gemv(const cg_blas_call *call) {
    cg_note_call(call->entry);
    const cg_blas_fault fault = cg_check_gemv(call);
    if (fault)
        cg_call_xerbla(call->entry, fault);
    if (fault || !call->m || !call->n)
        return;
    cg_problem p;
    cg_set_gemv_problem(&p, call);
    run(call, &p, 0);
}
