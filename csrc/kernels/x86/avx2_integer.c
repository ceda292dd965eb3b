/* The AVX2 kernels for integers, apart from the others so that both compile at once. */
#if defined(__x86_64__)
#include "avx2.h"

#define VARIANT "avx2"
#define FEATURES CG_HAS_AVX2
#include "kernels/templates/integers.inc"

const cg_kernel *const cg_avx2_integer_kernels[] = {INTEGER_KERNELS, NULL};
#endif
