/* Calls a BLAS routine many times, as a C program would. The build says what INDEX and REAL are. */
#include <stdint.h>

enum { ROW_MAJOR = 101 };

#ifndef INDEX
#define INDEX int32_t
#define REAL float
#endif

typedef void gemm(int, int, int, INDEX, INDEX, INDEX, REAL, const void *, INDEX, const void *,
                  INDEX, REAL, void *, INDEX);
typedef void gemv(int, int, INDEX, INDEX, REAL, const void *, INDEX, const void *, INDEX, REAL,
                  void *, INDEX);

void repeat_gemm(gemm *routine, long times, int trans_a, int trans_b, int m, int n, int k,
                 const void *a, int lda, const void *b, int ldb, void *c) {
    for (; times > 0; times--)
        routine(ROW_MAJOR, trans_a, trans_b, m, n, k, 1, a, lda, b, ldb, 0, c, n);
}

void repeat_gemv(gemv *routine, long times, int trans, int m, int n, const void *a, int lda,
                 const void *x, void *y) {
    for (; times > 0; times--)
        routine(ROW_MAJOR, trans, m, n, 1, a, lda, x, 1, 0, y, 1);
}
