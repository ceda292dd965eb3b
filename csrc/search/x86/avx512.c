/* The search's loops in AVX-512. avx2.c says what each primitive does. */
#if defined(__x86_64__)
#include "kernels/x86/avx512.h"

#include "kernels/x86/extremes.h"

CG_INLINE unsigned reach_floats(floats x, floats threshold) {
    return _mm512_cmp_ps_mask((__m512)x, (__m512)threshold, _CMP_NLT_UQ);
}

CG_INLINE unsigned reach_doubles(doubles x, doubles threshold) {
    return _mm512_cmp_pd_mask((__m512d)x, (__m512d)threshold, _CMP_NLT_UQ);
}

CG_INLINE doubles doubles_from_f32(const char *from) {
#ifdef CG_SIMDE
    return __builtin_convertvector((__m256)load_half(from), doubles);
#else
    return (doubles)_mm512_cvtps_pd((__m256)load_half(from));
#endif
}

#include "search/templates/low_bytes.h"
#include "short_sums.inc"

#define SEARCH_LOOPS cg_avx512_search_loops
#include "search/templates/loops.inc"
#endif
