/* The line loops in AVX2, which the AVX-512 kernels use too. */
#include "avx2.h"

#include "lines.inc"
