/* The search's loops in AVX2. */
#if defined(__x86_64__)
#include "kernels/x86/avx2.h"

#include "kernels/x86/extremes.h"

/* A bit for each lane in which x is not below the threshold, so also for NaN. */
CG_INLINE unsigned reach_floats(floats x, floats threshold) {
    return (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(x, threshold, _CMP_NLT_UQ));
}

CG_INLINE unsigned reach_doubles(doubles x, doubles threshold) {
    return (unsigned)_mm256_movemask_pd(_mm256_cmp_pd(x, threshold, _CMP_NLT_UQ));
}

CG_INLINE doubles doubles_from_f32(const char *from) {
    return _mm256_cvtps_pd(_mm_castsi128_ps(_mm_loadu_si128((const __m128i_u *)from)));
}

/* The low byte of each lane, in order. */
CG_INLINE ints low_bytes(const ints words[4]) {
    const __m256i low = _mm256_packus_epi32((__m256i)(words[0] & 0xff), (__m256i)(words[1] & 0xff));
    const __m256i high =
        _mm256_packus_epi32((__m256i)(words[2] & 0xff), (__m256i)(words[3] & 0xff));
    return pick_lanes((ints)_mm256_packus_epi16(low, high), (ints){0, 4, 1, 5, 2, 6, 3, 7});
}

#include "short_sums.inc"

#define SEARCH_LOOPS cg_avx2_search_loops
#include "search/templates/loops.inc"
#endif
