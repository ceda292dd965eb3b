/* The elementwise loops in AVX2, which the AVX-512 kernels use too. */
#if defined(__x86_64__)
#include "avx2.h"

#include "kernels/elementwise/loops.inc"
#endif
