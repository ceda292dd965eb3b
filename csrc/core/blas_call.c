/* The reference BLAS's rules for arguments. */
#include "core/blas_call.h"

static bool is_short(const cg_blas_call *call, int ld, int trans, int rows, int cols) {
    return ld < cg_max(cg_lies_by_rows(call->layout, trans) ? cols : rows, 1);
}

/* A symmetric result has no conjugate in it, and a Hermitian one has it in the transposed factor.
 */
static bool takes_trans(const cg_entry *entry, int trans) {
    if (entry->routine == CG_HERK)
        return trans == CG_NO_TRANS || trans == CG_CONJ_TRANS;
    return cg_is_trans(trans) && !(entry->routine == CG_SYRK && cg_conjugates(trans, entry->type));
}

cg_blas_fault cg_check_gemm(const cg_blas_call *call) {
    const cg_routine routine = call->entry.routine;
    if (!cg_is_layout(call->layout))
        return CG_BAD_LAYOUT;
    if (routine >= CG_SYRK && routine <= CG_GEMMTR && call->uplo != CG_UPLO_UPPER &&
        call->uplo != CG_UPLO_LOWER)
        return CG_BAD_UPLO;
    if (!takes_trans(&call->entry, call->trans_a))
        return CG_BAD_TRANS_A;
    if (!cg_is_trans(call->trans_b))
        return CG_BAD_TRANS_B;
    if ((call->m | call->n | call->k) < 0)
        return call->m < 0 ? CG_BAD_M : call->n < 0 ? CG_BAD_N : CG_BAD_K;
    if (is_short(call, call->lda, call->trans_a, call->m, call->k))
        return CG_BAD_LDA;
    if (is_short(call, call->ldb, call->trans_b, call->k, call->n))
        return CG_BAD_LDB;
    return is_short(call, call->ldc, CG_NO_TRANS, call->m, call->n) ? CG_BAD_LDC : CG_NO_FAULT;
}

cg_blas_fault cg_check_gemv(const cg_blas_call *call) {
    if (!cg_is_layout(call->layout))
        return CG_BAD_LAYOUT;
    if (!cg_is_trans(call->trans_a))
        return CG_BAD_TRANS_A;
    if ((call->m | call->n) < 0)
        return call->m < 0 ? CG_BAD_M : CG_BAD_N;
    if (is_short(call, call->lda, CG_NO_TRANS, call->m, call->n))
        return CG_BAD_LDA;
    return !call->ldb ? CG_BAD_LDB : !call->ldc ? CG_BAD_LDC : CG_NO_FAULT;
}

void cg_make_diagonal_real(const cg_problem *p) {
    const ptrdiff_t part = cg_size_of(p->sum) / 2, step = p->out.row_stride + p->out.col_stride;
    for (ptrdiff_t i = 0; i < p->n; i++)
        memset(p->out.data + i * step + part, 0, (size_t)part);
}
