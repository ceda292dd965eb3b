/* Finds a call's first bad argument, and hands it to xerbla. */
#ifndef CG_BLAS_FAULTS_H
#define CG_BLAS_FAULTS_H

#include "blas/blas.h"

typedef enum {
    CG_NO_FAULT,
    CG_BAD_LAYOUT,
    CG_BAD_UPLO,
    CG_BAD_TRANS_A,
    CG_BAD_TRANS_B,
    CG_BAD_M,
    CG_BAD_N,
    CG_BAD_K,
    CG_BAD_LDA,
    CG_BAD_LDB,
    CG_BAD_LDC,
    CG_BAD_STRIDE_A,
    CG_BAD_STRIDE_B,
    CG_BAD_STRIDE_C,
    CG_BAD_COUNT,
    CG_BAD_GROUP_SIZE,
    CG_FAULT_COUNT
} cg_blas_fault;

CG_INLINE bool cg_is_layout(int layout) {
    return layout == CG_ROW_MAJOR || layout == CG_COL_MAJOR;
}

CG_INLINE bool cg_is_trans(int trans) {
    return trans >= CG_NO_TRANS && trans <= CG_CONJ_NO_TRANS;
}

/* Whether an operand's rows are contiguous, once `trans` is applied. */
CG_INLINE bool cg_lies_by_rows(int layout, int trans) {
    return (layout == CG_ROW_MAJOR) != cg_transposes(trans);
}

cg_blas_fault
cg_check_gemm(const cg_blas_call *call); /* and the routines that are a kind of gemm */
cg_blas_fault cg_check_gemv(const cg_blas_call *call);
cg_blas_fault cg_check_strides(const cg_blas_call *call, const cg_blas_strides *strides);
/* Whether a batch's results, so far apart, share no element. */
bool cg_results_lie_apart(const cg_blas_call *call, const cg_blas_strides *strides);

void cg_call_xerbla(cg_entry entry, cg_blas_fault fault);

#endif
