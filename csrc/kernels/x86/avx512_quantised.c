/* The AVX-512 kernels that read quantised weights. */
#if defined(__x86_64__)
#include "avx512.h"

#include "quads.h"

#define VARIANT "avx512"
#define FEATURES CG_HAS_AVX512
#define LIST cg_avx512_quantised_kernels
#include "kernels/templates/weights.inc"
#endif
