/* The AVX-512 kernels. */
#include "avx512.h"

#define VARIANT "avx512"
#define FEATURES CG_HAS_AVX512
#include "floats.inc"
#include "integers.inc"

const cg_kernel *const cg_avx512_kernels[] = {FLOAT_KERNELS, INTEGER_KERNELS, NULL};
