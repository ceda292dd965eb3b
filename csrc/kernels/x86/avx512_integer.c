/* The AVX-512 kernels for integers, apart from the others so that both compile at once. */
#if defined(__x86_64__)
#include "avx512.h"

#define VARIANT "avx512"
#define FEATURES CG_HAS_AVX512
#include "kernels/templates/integers.inc"

const cg_kernel *const cg_avx512_integer_kernels[] = {INTEGER_KERNELS, NULL};
#endif
