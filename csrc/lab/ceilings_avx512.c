/* The ceiling loops for AVX-512. */
#if defined(__x86_64__)
#include "kernels/x86/intrinsics.h"

#define NAME cg_lab_avx512
#define VECTOR_BYTES 64
#define CHAINS 16
#define FMA_F32(a, b, c) _mm512_fmadd_ps(a, b, c)
#define FMA_F64(a, b, c) _mm512_fmadd_pd(a, b, c)
#include "ceilings.inc"
#endif
