/* The search's loops in AVX-512. avx2_sieve.c says what each primitive does. */
/* Flags: -mavx2 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl -O3 */
#if defined(__x86_64__)
#include "avx512.h"

CG_INLINE unsigned reach_floats(floats x, floats bar) {
    return _mm512_cmp_ps_mask((__m512)x, (__m512)bar, _CMP_NLT_UQ);
}

CG_INLINE unsigned reach_doubles(doubles x, doubles bar) {
    return _mm512_cmp_pd_mask((__m512d)x, (__m512d)bar, _CMP_NLT_UQ);
}

CG_INLINE doubles doubles_from_f32(const char *from) {
#ifdef CG_SIMDE
    return __builtin_convertvector((__m256)load_half(from), doubles);
#else
    return (doubles)_mm512_cvtps_pd((__m256)load_half(from));
#endif
}

#define SIEVES cg_avx512_sieves
#include "kernels/search/sieves.inc"
#endif
