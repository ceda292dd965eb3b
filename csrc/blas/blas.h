/* BLAS's routines, between their exported names (names.c) and the core. */
#ifndef CG_BLAS_BLAS_H
#define CG_BLAS_BLAS_H

#include "core/blas_call.h"

/* gemm_batch's arguments: a list of values for its groups, or of pointers for all their members. */
typedef struct {
    cg_entry entry;
    int layout;
    const void *trans_a, *trans_b; /* CBLAS's constants, or Fortran's letters */
    const int *m, *n, *k;
    const char *alpha, *beta;
    const void *const *a, *const *b;
    void *const *c;
    const int *lda, *ldb, *ldc;
    int groups;
    const int *sizes;
} cg_blas_batch;

/* These count a call, check it, and compute it. */
void cg_blas_gemm(const cg_blas_call *call); /* and gemmt */
void cg_blas_gemv(const cg_blas_call *call);
void cg_blas_syrk(cg_blas_call *call); /* and herk */
void cg_blas_gemm_strided(const cg_blas_call *call, const cg_blas_strides *strides);
void cg_blas_gemm_batch(const cg_blas_batch *batch);

/* Computes a valid gemm, or with `strides` several. With 0 for `threads` it finds their number. */
void cg_blas_multiply(const cg_blas_call *call, const cg_blas_strides *strides, int threads);

#endif
