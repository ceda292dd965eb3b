/* The CBLAS and Fortran names of TYPE, which start with LETTER. REAL is its parts' C type.
 *
 * Fortran passes the lengths of its letters after the other arguments. They are not needed, and
 * many callers in C leave them out. */

#ifdef COMPLEX /* CBLAS passes a complex number by its address */
#define SCALAR const void *
#define AT(scalar) (scalar)
#else
#define SCALAR REAL
#define AT(scalar) (&(scalar))
#endif
#define FROM_C(routine) {routine, TYPE, true}, layout
#define FROM_FORTRAN(routine) {routine, TYPE, false}, CG_COL_MAJOR
#define ENTRY(routine) ((cg_entry){routine, TYPE, false})

/* clang-format off */
CBLAS(gemm)(int layout, int trans_a, int trans_b, int m, int n, int k, SCALAR alpha, const void *a,
            int lda, const void *b, int ldb, SCALAR beta, void *c, int ldc) {
    gemm_or_shortcut((cg_blas_call){FROM_C(CG_GEMM), 0, trans_a, trans_b, m, n, k, AT(alpha), a, b,
                                 AT(beta), c, lda, ldb, ldc});
}

FORTRAN(gemm)(const char *trans_a, const char *trans_b, const int *m, const int *n, const int *k,
              const void *alpha, const void *a, const int *lda, const void *b, const int *ldb,
              const void *beta, void *c, const int *ldc) {
    gemm_or_shortcut(cg_fortran_gemm(ENTRY(CG_GEMM), trans_a, trans_b, m, n, k, alpha, a, lda, b,
                                     ldb, beta, c, ldc));
}

CBLAS(gemv)(int layout, int trans, int m, int n, SCALAR alpha, const void *a, int lda,
            const void *x, int incx, SCALAR beta, void *y, int incy) {
    gemv_or_shortcut((cg_blas_call){FROM_C(CG_GEMV), 0, trans, 0, m, n, 0, AT(alpha), a, x, AT(beta),
                                 y, lda, incx, incy});
}

FORTRAN(gemv)(const char *trans, const int *m, const int *n, const void *alpha, const void *a,
              const int *lda, const void *x, const int *incx, const void *beta, void *y,
              const int *incy) {
    gemv_or_shortcut(cg_fortran_gemv(ENTRY(CG_GEMV), trans, m, n, alpha, a, lda, x, incx, beta, y,
                                     incy));
}

CBLAS(syrk)(int layout, int uplo, int trans, int n, int k, SCALAR alpha, const void *a, int lda,
            SCALAR beta, void *c, int ldc) {
    cg_blas_syrk(&(cg_blas_call){FROM_C(CG_SYRK), uplo, trans, 0, 0, n, k, AT(alpha), a, NULL,
                                 AT(beta), c, lda, 0, ldc});
}

FORTRAN(syrk)(const char *uplo, const char *trans, const int *n, const int *k, const void *alpha,
              const void *a, const int *lda, const void *beta, void *c, const int *ldc) {
    cg_blas_call call = cg_fortran_syrk(ENTRY(CG_SYRK), uplo, trans, n, k, alpha, a, lda, beta, c, ldc);
    cg_blas_syrk(&call);
}

#ifdef COMPLEX
CBLAS(herk)(int layout, int uplo, int trans, int n, int k, REAL alpha, const void *a, int lda,
            REAL beta, void *c, int ldc) {
    const REAL alphas[2] = {alpha, 0}, betas[2] = {beta, 0};
    cg_blas_syrk(&(cg_blas_call){FROM_C(CG_HERK), uplo, trans, 0, 0, n, k, alphas, a, NULL, betas,
                                 c, lda, 0, ldc});
}

FORTRAN(herk)(const char *uplo, const char *trans, const int *n, const int *k, const REAL *alpha,
              const void *a, const int *lda, const REAL *beta, void *c, const int *ldc) {
    const REAL alphas[2] = {*alpha, 0}, betas[2] = {*beta, 0};
    cg_blas_call call = cg_fortran_syrk(ENTRY(CG_HERK), uplo, trans, n, k, alphas, a, lda, betas, c, ldc);
    cg_blas_syrk(&call);
}
#endif

#define TRIANGULAR(name, routine)                                                                  \
    CBLAS(name)(int layout, int uplo, int trans_a, int trans_b, int n, int k, SCALAR alpha,        \
                const void *a, int lda, const void *b, int ldb, SCALAR beta, void *c, int ldc) {   \
        cg_blas_gemm(&(cg_blas_call){FROM_C(routine), uplo, trans_a, trans_b, n, n, k, AT(alpha),  \
                                     a, b, AT(beta), c, lda, ldb, ldc});                           \
    }                                                                                              \
    FORTRAN(name)(const char *uplo, const char *trans_a, const char *trans_b, const int *n,        \
                  const int *k, const void *alpha, const void *a, const int *lda, const void *b,   \
                  const int *ldb, const void *beta, void *c, const int *ldc) {                     \
        cg_blas_gemm(&(cg_blas_call){FROM_FORTRAN(routine), cg_uplo_of(*uplo),                     \
                                     cg_trans_of(*trans_a), cg_trans_of(*trans_b), *n, *n, *k,     \
                                     alpha, a, b, beta, c, *lda, *ldb, *ldc});                     \
    }
TRIANGULAR(gemmt, CG_GEMMT)
TRIANGULAR(gemmtr, CG_GEMMTR)

CBLAS(gemm_batch_strided)(int layout, int trans_a, int trans_b, int m, int n, int k, SCALAR alpha,
                          const void *a, int lda, int stride_a, const void *b, int ldb,
                          int stride_b, SCALAR beta, void *c, int ldc, int stride_c, int count) {
    cg_blas_gemm_strided(&(cg_blas_call){FROM_C(CG_GEMM_BATCH_STRIDED), 0, trans_a, trans_b, m, n,
                                         k, AT(alpha), a, b, AT(beta), c, lda, ldb, ldc},
                         &(cg_blas_strides){count, stride_a, stride_b, stride_c});
}

FORTRAN(gemm_batch_strided)(const char *trans_a, const char *trans_b, const int *m, const int *n,
                            const int *k, const void *alpha, const void *a, const int *lda,
                            const int *stride_a, const void *b, const int *ldb, const int *stride_b,
                            const void *beta, void *c, const int *ldc, const int *stride_c,
                            const int *count) {
    cg_blas_gemm_strided(&(cg_blas_call){FROM_FORTRAN(CG_GEMM_BATCH_STRIDED), 0,
                                         cg_trans_of(*trans_a), cg_trans_of(*trans_b), *m, *n, *k,
                                         alpha, a, b, beta, c, *lda, *ldb, *ldc},
                         &(cg_blas_strides){*count, *stride_a, *stride_b, *stride_c});
}

CBLAS(gemm_batch)(int layout, const int *trans_a, const int *trans_b, const int *m, const int *n,
                  const int *k, const void *alpha, const void *const *a, const int *lda,
                  const void *const *b, const int *ldb, const void *beta, void *const *c,
                  const int *ldc, int groups, const int *sizes) {
    cg_blas_gemm_batch(&(cg_blas_batch){FROM_C(CG_GEMM_BATCH), trans_a, trans_b, m, n, k, alpha,
                                        beta, a, b, c, lda, ldb, ldc, groups, sizes});
}

FORTRAN(gemm_batch)(const char *trans_a, const char *trans_b, const int *m, const int *n,
                    const int *k, const void *alpha, const void *const *a, const int *lda,
                    const void *const *b, const int *ldb, const void *beta, void *const *c,
                    const int *ldc, const int *groups, const int *sizes) {
    cg_blas_gemm_batch(&(cg_blas_batch){FROM_FORTRAN(CG_GEMM_BATCH), trans_a, trans_b, m, n, k,
                                        alpha, beta, a, b, c, lda, ldb, ldc, *groups, sizes});
}
/* clang-format on */

#undef SCALAR
#undef AT
#undef LETTER
#undef TYPE
#undef REAL
