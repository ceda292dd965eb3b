/* The ceiling loops for AVX2 with FMA. */
#if defined(__x86_64__)
#include "kernels/x86/intrinsics.h"

#define NAME cg_lab_avx2
#define VECTOR_BYTES 32
#define CHAINS 12
#define FMA_F32(a, b, c) _mm256_fmadd_ps(a, b, c)
#define FMA_F64(a, b, c) _mm256_fmadd_pd(a, b, c)
#include "ceilings.inc"
#endif
