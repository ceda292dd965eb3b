/* Checks the strides of a batch, and hands a call's first bad argument to xerbla. */
#ifndef CG_BLAS_FAULTS_H
#define CG_BLAS_FAULTS_H

#include "blas/blas.h"

cg_blas_fault cg_check_strides(const cg_blas_call *call, const cg_blas_strides *strides);
/* Whether a batch's results, so far apart, share no element. */
bool cg_results_lie_apart(const cg_blas_call *call, const cg_blas_strides *strides);

void cg_call_xerbla(cg_entry entry, cg_blas_fault fault);

#endif
