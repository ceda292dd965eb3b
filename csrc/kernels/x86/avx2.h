/* The vector primitives of AVX2 with FMA and F16C: sixteen registers of 32 bytes. */
#ifndef CG_AVX2_H
#define CG_AVX2_H

#include "intrinsics.h"

#define VECTOR_BYTES 32
#include "kernels/templates/vector.h"

#define ISA cg_avx2
#define LOOPS cg_avx2_loops
#define FUSED true
#define HAS_WIDENING_LOADS

/* Twelve sums hide the latency of two FMA units, and leave four registers for a and b. */
#define MOST_SUMS 12
#define MAIN_ROWS 6
#define MAIN_VECTORS 2
/* A result of one row and up to so many vectors splits its sums among more chains. */
#define LONE_ROW_VECTORS 6

/* A tile needs fifteen or all sixteen registers, so each sum gets one of its own. */
#ifdef SUMS_IN_REGISTERS
#define SUM_SLOTS                                                                                  \
    FOUR_SLOTS(0, "ymm", 4, 5, 6, 7)                                                               \
    FOUR_SLOTS(4, "ymm", 8, 9, 10, 11)                                                             \
    FOUR_SLOTS(8, "ymm", 12, 13, 14, 15)
#define HOLD(value, slot) HOLD_IN(value, slot, SUM_SLOTS)
#endif

CG_INLINE floats fma_floats(floats a, floats b, floats c) {
    return _mm256_fmadd_ps(a, b, c);
}

CG_INLINE doubles fma_doubles(doubles a, doubles b, doubles c) {
    return _mm256_fmadd_pd(a, b, c);
}

/* sum + a.low * b.low + a.high * b.high, on the signed 16-bit halves of each lane. */
#define PAIR_PARTS 1
CG_INLINE ints add_pair_products(ints a, ints b, ints sum, int part) {
    (void)part;
#if defined(__AVXVNNI__)
    return (ints)_mm256_dpwssd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
#else
    return sum + (ints)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#endif
}

/* The 64-bit products of each lane's low halves. */
CG_INLINE longs signed_low_products(longs a, longs b) {
    return (longs)_mm256_mul_epi32((__m256i)a, (__m256i)b);
}

CG_INLINE longs unsigned_low_products(longs a, longs b) {
    return (longs)_mm256_mul_epu32((__m256i)a, (__m256i)b);
}

/* In each 32-bit lane, the lane of `from` with this number, modulo their count. */
#define HAS_LANE_PICKS
CG_INLINE ints pick_lanes(ints from, ints numbers) {
    return (ints)_mm256_permutevar8x32_epi32((__m256i)from, (__m256i)numbers);
}

/* The first `bytes` of a vector, a multiple of 4; a load gives zeros for the rest. */
CG_INLINE ints load_part(const char *from, ptrdiff_t bytes) {
    ints mask = ~last_bytes_mask(VECTOR_BYTES - bytes);
    return (ints)_mm256_maskload_ps((const float *)from, (__m256i)mask);
}

/* A masked store takes some forty micro-operations on AMD; these branches repeat, and predict. */
CG_INLINE void store_part(char *to, ints value, ptrdiff_t bytes) {
    __m128i rest = _mm256_castsi256_si128((__m256i)value);
    if (bytes & 16) {
        _mm_storeu_si128((__m128i_u *)to, rest);
        rest = _mm256_extracti128_si256((__m256i)value, 1);
        to += 16;
    }
    if (bytes & 8) {
        *(any_i64 *)to = _mm_cvtsi128_si64(rest);
        rest = _mm_unpackhi_epi64(rest, rest);
        to += 8;
    }
    if (bytes & 4)
        *(any_i32 *)to = _mm_cvtsi128_si32(rest);
}

/* An aligned store that bypasses the caches, and so need not read the line first. */
CG_INLINE void store_far(char *to, ints value) {
    _mm256_stream_si256((__m256i *)to, (__m256i)value);
}

static inline void end_far_stores(void) {
    _mm_sfence();
}

CG_INLINE void store_as_f16(char *to, floats value) {
    _mm_storeu_si128((__m128i_u *)to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

/* Loads that widen each element. */
CG_INLINE floats floats_from_f16(const char *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)from));
}

CG_INLINE floats floats_from_bf16(const char *from) {
    return (floats)((ints)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i_u *)from)) << 16);
}

CG_INLINE floats floats_from_i8(const char *from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
}

/* Two doubles, in every 16 bytes. */
CG_INLINE doubles repeated_pair(const char *from) {
    return (doubles)_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i_u *)from));
}

/* The first of every two elements, in the places of both. */
CG_INLINE floats doubled_floats(const char *from) {
    return (floats)_mm256_moveldup_ps(_mm256_loadu_ps((const float *)from));
}

CG_INLINE doubles doubled_doubles(const char *from) {
    return (doubles)_mm256_movedup_pd(_mm256_loadu_pd((const double *)from));
}

CG_INLINE longs longs_from_i16(const char *from) {
    return (longs)_mm256_cvtepi16_epi64(_mm_loadu_si64(from));
}

CG_INLINE longs longs_from_u16(const char *from) {
    return (longs)_mm256_cvtepu16_epi64(_mm_loadu_si64(from));
}

CG_INLINE ints pairs_from_i8(const char *from) {
    return (ints)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i_u *)from));
}

CG_INLINE ints pairs_from_u8(const char *from) {
    return (ints)_mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i_u *)from));
}

#endif
