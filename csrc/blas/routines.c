/* Makes each of BLAS's routines a problem for the core. */
#include "blas/faults.h"
#include "blas/shortcut.h"
#include "blas/tally.h"
#include "blas/threads.h"
#include "drivers/drivers.h"
#include "drivers/gemm.h"
#include "runtime/float_mode.h"

cg_plan_cache cg_blas_plans;

CG_INLINE void set_matrix(cg_matrix *m, const void *data, cg_type type, bool by_rows, int ld) {
    const ptrdiff_t size = cg_size_of(type);
    m->data = (char *)data;
    m->type = type;
    m->row_stride = by_rows ? ld * size : size;
    m->col_stride = by_rows ? size : ld * size;
}

CG_INLINE void start_problem(cg_problem *p, const cg_blas_call *call) {
    cg_clear(p, sizeof *p);
    p->sum = p->scale = p->alpha.type = call->entry.type;
    p->alpha.data = (char *)call->alpha;
    p->beta = call->beta;
    p->mode = atomic_load_explicit(&cg_settings_in_force.mode, memory_order_relaxed);
}

CG_NOINLINE void make_diagonal_real(const cg_problem *p) {
    const ptrdiff_t part = cg_size_of(p->sum) / 2, step = p->out.row_stride + p->out.col_stride;
    for (ptrdiff_t i = 0; i < p->n; i++)
        memset(p->out.data + i * step + part, 0, (size_t)part);
}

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
    if (!known || !cached.kernel || !cached.direct)
        return false;
    cg_run_call(&cached, call);
    return true;
}

CG_INLINE void run(const cg_blas_call *call, cg_problem *p, int threads) {
    const cg_machine *machine = &cg_settings_in_force.machine;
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
            make_diagonal_real(p);
    }
    cg_restore_float_mode(float_mode);
}

void cg_blas_multiply(const cg_blas_call *call, const cg_blas_strides *strides, int threads) {
    const cg_type type = call->entry.type;
    const bool flipped = cg_is_flipped(call);
    cg_problem p;
    start_problem(&p, call);
    cg_matrix *a = flipped ? &p.b : &p.a, *b = flipped ? &p.a : &p.b;
    p.m = flipped ? call->n : call->m;
    p.n = flipped ? call->m : call->n;
    p.k = call->k;
    set_matrix(a, call->a, type, !cg_transposes(call->trans_a), call->lda);
    set_matrix(b, call->b, type, !cg_transposes(call->trans_b), call->ldb);
    set_matrix(&p.out, call->c, type, true, call->ldc);
    a->conjugate = cg_conjugates(call->trans_a, type);
    b->conjugate = cg_conjugates(call->trans_b, type);
    if (call->uplo)
        p.triangle = (call->uplo == CG_UPLO_UPPER) != flipped ? CG_UPPER : CG_LOWER;
    cg_axis axis;
    if (strides && strides->count != 1) {
        const ptrdiff_t size = cg_size_of(type);
        axis = (cg_axis){.size = strides->count,
                         .a = (flipped ? strides->b : strides->a) * size,
                         .b = (flipped ? strides->a : strides->b) * size,
                         .out = strides->c * size};
        p.axes = 1;
        p.stack = &axis;
    }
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
    const int adjoint = call->entry.routine == CG_HERK ? CG_CONJ_TRANS : CG_TRANS;
    call->trans_b = cg_transposes(call->trans_a) ? CG_NO_TRANS : adjoint;
    call->m = call->n;
    call->b = call->a;
    call->ldb = call->lda;
    cg_blas_gemm(call);
}

/* With a negative increment, a vector starts at its end in memory. */
CG_INLINE void set_vector(cg_matrix *m, const void *data, cg_type type, bool is_row,
                          ptrdiff_t length, int increment) {
    set_matrix(m, data, type, !is_row, increment);
    if (increment < 0)
        m->data -= (length - 1) * increment * cg_size_of(type);
}

void cg_blas_gemv(const cg_blas_call *call) {
    cg_note_call(call->entry);
    const cg_blas_fault fault = cg_check_gemv(call);
    if (fault)
        cg_call_xerbla(call->entry, fault);
    if (fault || !call->m || !call->n)
        return;
    const cg_type type = call->entry.type;
    const bool flipped = cg_is_flipped(call);
    const ptrdiff_t length = cg_transposes(call->trans_a) ? call->n : call->m;
    cg_problem p;
    start_problem(&p, call);
    cg_matrix *matrix = flipped ? &p.b : &p.a, *x = flipped ? &p.a : &p.b;
    p.m = flipped ? 1 : length;
    p.n = flipped ? length : 1;
    p.k = cg_transposes(call->trans_a) ? call->m : call->n;
    set_matrix(matrix, call->a, type, true, call->lda);
    matrix->conjugate = cg_conjugates(call->trans_a, type);
    set_vector(x, call->b, type, flipped, p.k, call->ldb);
    x->conjugate = cg_conjugates(call->trans_b, type);
    set_vector(&p.out, call->c, type, flipped, length, call->ldc);
    run(call, &p, 0);
}
