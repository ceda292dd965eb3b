/* The AVX-512 kernels that read quantised weights. */
/* Flags: -mavx2 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl */
#if defined(__x86_64__)
#include "avx512.h"

#include "quads.h"

#define VARIANT "avx512"
#define FEATURES CG_HAS_AVX512
#define LIST cg_avx512_quantised_kernels
#include "kernels/templates/weights.inc"
#endif
