/* The AVX2 kernels that read quantised weights. */
#if defined(__x86_64__)
#include "avx2.h"

#include "quads.h"

#define VARIANT "avx2"
#define FEATURES CG_HAS_AVX2
#define LIST cg_avx2_quantised_kernels
#include "kernels/templates/weights.inc"
#endif
