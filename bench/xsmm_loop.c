/* A stack of row-major products by libxsmm 1.17, as a C program would run it: one generated kernel,
 * called for each member. */
#include <libxsmm.h>

typedef void kernel(const void *, const void *, void *);

const char *version(void) {
    return LIBXSMM_VERSION;
}

/* libxsmm is column-major, so it computes c' = b' a'. */
kernel *generate(int m, int n, int k, int size) {
    const int prefetch = LIBXSMM_GEMM_PREFETCH_NONE;
    if (size == sizeof(float))
        return (kernel *)libxsmm_smmdispatch(n, m, k, &n, &k, &n, NULL, &(float){0}, NULL,
                                             &prefetch);
    return (kernel *)libxsmm_dmmdispatch(n, m, k, &n, &k, &n, NULL, &(double){0}, NULL, &prefetch);
}

void multiply(kernel *generated, long members, char *a, long a_next, char *b, long b_next, char *c,
              long c_next) {
    for (long i = 0; i < members; i++)
        generated(b + i * b_next, a + i * a_next, c + i * c_next);
}
