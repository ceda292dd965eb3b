/* The search's loops in AVX2. */
/* Flags: -mavx2 -mfma -mf16c -O3 */
#if defined(__x86_64__)
#include "avx2.h"

/* A bit for each lane in which x is not below the bar, so also for NaN. */
CG_INLINE unsigned reach_floats(floats x, floats bar) {
    return (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(x, bar, _CMP_NLT_UQ));
}

CG_INLINE unsigned reach_doubles(doubles x, doubles bar) {
    return (unsigned)_mm256_movemask_pd(_mm256_cmp_pd(x, bar, _CMP_NLT_UQ));
}

CG_INLINE doubles doubles_from_f32(const char *from) {
    return _mm256_cvtps_pd(_mm_castsi128_ps(_mm_loadu_si128((const __m128i_u *)from)));
}

#define SIEVES cg_avx2_sieves
#include "kernels/search/sieves.inc"
#endif
