/* The AVX2 kernels for distances. */
#if defined(__x86_64__)
#include "avx2.h"

#include "extremes.h"

#define SPARES_ADDERS

CG_INLINE floats root_floats(floats x) {
    return _mm256_sqrt_ps(x);
}

CG_INLINE doubles root_doubles(doubles x) {
    return _mm256_sqrt_pd(x);
}

/* Replaces each byte by the number of its set bits, which is looked up for each half. */
CG_INLINE ints count_bits_in_bytes(ints x) {
    const __m256i counts = _mm256_setr_epi64x(0x0302020102010100, 0x0403030203020201,
                                              0x0302020102010100, 0x0403030203020201);
    return (ints)_mm256_shuffle_epi8(counts, (__m256i)(x & 0x0f0f0f0f)) +
           (ints)_mm256_shuffle_epi8(counts, (__m256i)(x >> 4 & 0x0f0f0f0f));
}

/* The sum of each lane's four bytes, which are unsigned. */
CG_INLINE ints add_bytes_in_lanes(ints x) {
    const __m256i pairs = _mm256_maddubs_epi16((__m256i)x, _mm256_set1_epi8(1));
    return (ints)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

#define VARIANT "avx2"
#define FEATURES CG_HAS_AVX2
#include "kernels/templates/distances.inc"

const cg_kernel *const cg_avx2_distances_kernels[] = {DISTANCE_KERNELS, NULL};
#endif
