/* BLAS's routines, between their exported names (names.c) and the core. */
#ifndef CG_BLAS_BLAS_H
#define CG_BLAS_BLAS_H

#include "core/base.h"

/* CBLAS's constants, and OpenBLAS's for a conjugate. Fortran's letters become these too. */
enum { CG_ROW_MAJOR = 101, CG_COL_MAJOR = 102 };
enum { CG_NO_TRANS = 111, CG_TRANS = 112, CG_CONJ_TRANS = 113, CG_CONJ_NO_TRANS = 114 };
enum { CG_UPLO_UPPER = 121, CG_UPLO_LOWER = 122 };

typedef enum {
    CG_GEMM,
    CG_GEMV,
    CG_SYRK,
    CG_HERK,
    CG_GEMMT,
    CG_GEMMTR, /* LAPACK's name for gemmt */
    CG_GEMM_BATCH,
    CG_GEMM_BATCH_STRIDED,
    CG_ROUTINE_COUNT
} cg_routine;

/* The name that was called. */
typedef struct {
    cg_routine routine;
    cg_type type;
    bool cblas;
} cg_entry;

/* A call's arguments, unchecked. gemv has x and its increment in b and ldb, and y in c and ldc.
 * Its trans_b says whether x is conjugated. */
typedef struct {
    cg_entry entry;
    int layout, uplo, trans_a, trans_b;
    int m, n, k;
    const void *alpha, *a, *b, *beta;
    void *c;
    int lda, ldb, ldc;
} cg_blas_call;

/* The elements from each matrix of a batch to the next. */
typedef struct {
    ptrdiff_t count, a, b, c;
} cg_blas_strides;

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

CG_INLINE bool cg_transposes(int trans) {
    return trans == CG_TRANS || trans == CG_CONJ_TRANS;
}

CG_INLINE bool cg_conjugates(int trans, cg_type type) {
    return (trans == CG_CONJ_TRANS || trans == CG_CONJ_NO_TRANS) && cg_is_complex(type);
}

CG_INLINE int cg_trans_of(char letter) {
    switch (letter | 0x20) {
    case 'n': return CG_NO_TRANS;
    case 't': return CG_TRANS;
    case 'c': return CG_CONJ_TRANS;
    case 'r': return CG_CONJ_NO_TRANS;
    default: return 0;
    }
}

/* OpenBLAS's complex gemv takes O, U, S and D for N, T, R and C with a conjugated x. */
CG_INLINE int cg_trans_with_conjugate_x(char letter, cg_type type) {
    switch (cg_is_complex(type) ? letter | 0x20 : 0) {
    case 'o': return CG_NO_TRANS;
    case 'u': return CG_TRANS;
    case 's': return CG_CONJ_NO_TRANS;
    case 'd': return CG_CONJ_TRANS;
    default: return 0;
    }
}

CG_INLINE int cg_uplo_of(char letter) {
    return (letter | 0x20) == 'u' ? CG_UPLO_UPPER : (letter | 0x20) == 'l' ? CG_UPLO_LOWER : 0;
}

#endif
