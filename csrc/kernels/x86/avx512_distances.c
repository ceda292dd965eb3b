/* The AVX-512 kernels for distances. avx2_distances.c says what each primitive does. */
#if defined(__x86_64__)
#include "avx512.h"

#include "extremes.h"

#define SPARES_ADDERS

CG_INLINE floats root_floats(floats x) {
    return (floats)_mm512_sqrt_ps((__m512)x);
}

CG_INLINE doubles root_doubles(doubles x) {
    return (doubles)_mm512_sqrt_pd((__m512d)x);
}

CG_INLINE ints count_bits_in_bytes(ints x) {
    const __m512i counts =
        _mm512_broadcast_i32x4(_mm_set_epi64x(0x0403030203020201, 0x0302020102010100));
    return (ints)_mm512_shuffle_epi8(counts, (__m512i)(x & 0x0f0f0f0f)) +
           (ints)_mm512_shuffle_epi8(counts, (__m512i)(x >> 4 & 0x0f0f0f0f));
}

CG_INLINE ints add_bytes_in_lanes(ints x) {
    const __m512i pairs = _mm512_maddubs_epi16((__m512i)x, _mm512_set1_epi8(1));
    return (ints)_mm512_madd_epi16(pairs, _mm512_set1_epi16(1));
}

#define VARIANT "avx512"
#define FEATURES CG_HAS_AVX512
#include "kernels/templates/distances.inc"

const cg_kernel *const cg_avx512_distances_kernels[] = {DISTANCE_KERNELS, NULL};
#endif
