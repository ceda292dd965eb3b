/* The AVX2 kernels. */
#include "avx2.h"

#define VARIANT "avx2"
#define FEATURES CG_HAS_AVX2
#include "floats.inc"
#include "integers.inc"

const cg_kernel *const cg_avx2_kernels[] = {FLOAT_KERNELS, INTEGER_KERNELS, NULL};
