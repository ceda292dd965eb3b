/* A stack of row-major products by libxsmm 2, as a C program would run it: one generated kernel,
 * called for each member. */
#include <libxsmm.h>

const char *version(void) {
    return LIBXSMM_VERSION;
}

/* libxsmm is column-major, so it computes c' = b' a'. */
libxsmm_gemmfunction generate(int m, int n, int k, int size) {
    const libxsmm_datatype type = size == 4 ? LIBXSMM_DATATYPE_F32 : LIBXSMM_DATATYPE_F64;
    return libxsmm_dispatch_gemm(libxsmm_create_gemm_shape(n, m, k, n, k, n, type, type, type, type),
                                 LIBXSMM_GEMM_FLAG_BETA_0, LIBXSMM_GEMM_PREFETCH_NONE);
}

void multiply(libxsmm_gemmfunction kernel, long members, char *a, long a_next, char *b, long b_next,
              char *c, long c_next) {
    libxsmm_gemm_param member = {0};
    for (long i = 0; i < members; i++) {
        member.a.primary = b + i * b_next;
        member.b.primary = a + i * a_next;
        member.c.primary = c + i * c_next;
        kernel(&member);
    }
}
