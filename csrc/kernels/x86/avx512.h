/* The vector primitives of AVX-512: 32 registers of 64 bytes. avx2.h says what each one does. */
#ifndef CG_AVX512_H
#define CG_AVX512_H

#ifdef CG_SIMDE
#include <immintrin.h>
#else
#include "intrinsics.h"
#endif

#define VECTOR_BYTES 64
#include "kernels/templates/vector.h"
#ifdef CG_SIMDE
#include "avx512_emulation.h" /* from tests/c */
#endif

#define ISA cg_avx512
#define LOOPS cg_avx2_loops /* they wait on memory, so wider vectors would gain little */
#define FUSED true
#define HAS_WIDENING_LOADS

/* 24 sums. Three vectors a step take 16 bytes a cycle from L2, which four would strain. */
#define MOST_SUMS 24
#define MAIN_ROWS 8
#define MAIN_VECTORS 3
#define OTHER_ROWS 6
#define OTHER_VECTORS 4
#define LONE_ROW_VECTORS 8

#if defined(SUMS_IN_REGISTERS) && !defined(CG_SIMDE)
#define SUM_SLOTS                                                                                  \
    FOUR_SLOTS(0, "zmm", 8, 9, 10, 11)                                                             \
    FOUR_SLOTS(4, "zmm", 12, 13, 14, 15)                                                           \
    FOUR_SLOTS(8, "zmm", 16, 17, 18, 19)                                                           \
    FOUR_SLOTS(12, "zmm", 20, 21, 22, 23)                                                          \
    FOUR_SLOTS(16, "zmm", 24, 25, 26, 27)                                                          \
    FOUR_SLOTS(20, "zmm", 28, 29, 30, 31)
#define HOLD(value, slot) HOLD_IN(value, slot, SUM_SLOTS)
#endif

CG_INLINE floats fma_floats(floats a, floats b, floats c) {
    return (floats)_mm512_fmadd_ps((__m512)a, (__m512)b, (__m512)c);
}

CG_INLINE doubles fma_doubles(doubles a, doubles b, doubles c) {
    return (doubles)_mm512_fmadd_pd((__m512d)a, (__m512d)b, (__m512d)c);
}

#define PAIR_PARTS 1
CG_INLINE ints add_pair_products(ints a, ints b, ints sum, int part) {
    (void)part;
#ifdef WITH_VNNI
    return (ints)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
#else
    return sum + (ints)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#endif
}

CG_INLINE longs signed_low_products(longs a, longs b) {
    return (longs)_mm512_mul_epi32((__m512i)a, (__m512i)b);
}

CG_INLINE longs unsigned_low_products(longs a, longs b) {
    return (longs)_mm512_mul_epu32((__m512i)a, (__m512i)b);
}

#define HAS_LANE_PICKS
CG_INLINE ints pick_lanes(ints from, ints numbers) {
    return (ints)_mm512_permutexvar_epi32((__m512i)numbers, (__m512i)from);
}

CG_INLINE __mmask16 first_lanes(ptrdiff_t bytes) {
    return (__mmask16)((1U << (bytes / 4)) - 1);
}

/* A masked access pays for every cache line under the whole vector, so a known half or quarter is a
 * plain one. Short vectors get no masks: gcc 12 turns those into instructions that can fault. */
#ifdef CG_SIMDE
#define KNOWN(bytes, value) false
#else
#define KNOWN(bytes, value) (__builtin_constant_p(bytes) && (bytes) == (value))
#endif

CG_INLINE ints load_part(const char *from, ptrdiff_t bytes) {
    if (KNOWN(bytes, 16))
        return (ints)_mm512_zextsi128_si512(_mm_loadu_si128((const __m128i_u *)from));
    if (KNOWN(bytes, 32))
        return (ints)_mm512_zextsi256_si512(_mm256_loadu_si256((const __m256i_u *)from));
    return (ints)_mm512_maskz_loadu_epi32(first_lanes(bytes), from);
}

CG_INLINE void store_part(char *to, ints value, ptrdiff_t bytes) {
    if (KNOWN(bytes, 16) || KNOWN(bytes, 32))
        memcpy(to, &value, (size_t)bytes);
    else
        _mm512_mask_storeu_epi32(to, first_lanes(bytes), (__m512i)value);
}

/* The same two for at most half a vector, which crosses a line half as often. */
#ifdef CG_SIMDE
#define load_half_part load_part
#define store_half_part store_part
#elif defined(__clang__) /* which can misname a register's half in assembly, and needs none */
CG_INLINE ints load_half_part(const char *from, ptrdiff_t bytes) {
    return (ints)_mm512_zextsi256_si512(
        _mm256_maskz_loadu_epi32((__mmask8)first_lanes(bytes), from));
}

CG_INLINE void store_half_part(char *to, ints value, ptrdiff_t bytes) {
    _mm256_mask_storeu_epi32(to, (__mmask8)first_lanes(bytes),
                             _mm512_castsi512_si256((__m512i)value));
}
#else
typedef char half_vector[VECTOR_BYTES / 2];

CG_INLINE ints load_half_part(const char *from, ptrdiff_t bytes) {
    ints value;
    __asm__("vmovups %1, %t0%{%2%}%{z%}"
            : "=v"(value)
            : "m"(*(const half_vector *)from), "Yk"(first_lanes(bytes)));
    return value;
}

CG_INLINE void store_half_part(char *to, ints value, ptrdiff_t bytes) {
    __asm__("vmovups %t1, %0%{%2%}"
            : "+m"(*(half_vector *)to)
            : "v"(value), "Yk"(first_lanes(bytes)));
}
#endif

CG_INLINE __m256i load_half(const char *from) {
    return _mm256_loadu_si256((const __m256i_u *)from);
}

CG_INLINE floats floats_from_f16(const char *from) {
    return (floats)_mm512_cvtph_ps(load_half(from));
}

CG_INLINE floats floats_from_bf16(const char *from) {
    return (floats)((ints)_mm512_cvtepu16_epi32(load_half(from)) << 16);
}

CG_INLINE floats floats_from_i8(const char *from) {
    __m128i bytes = _mm_loadu_si128((const __m128i_u *)from);
    return (floats)_mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(bytes));
}

CG_INLINE doubles repeated_pair(const char *from) {
    return (doubles)_mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i_u *)from));
}

CG_INLINE floats doubled_floats(const char *from) {
    return (floats)_mm512_moveldup_ps(_mm512_loadu_ps(from));
}

CG_INLINE doubles doubled_doubles(const char *from) {
    return (doubles)_mm512_movedup_pd(_mm512_loadu_pd(from));
}

CG_INLINE longs longs_from_i16(const char *from) {
    return (longs)_mm512_cvtepi16_epi64(_mm_loadu_si128((const __m128i_u *)from));
}

CG_INLINE longs longs_from_u16(const char *from) {
    return (longs)_mm512_cvtepu16_epi64(_mm_loadu_si128((const __m128i_u *)from));
}

CG_INLINE ints pairs_from_i8(const char *from) {
    return (ints)_mm512_cvtepi8_epi16(load_half(from));
}

CG_INLINE ints pairs_from_u8(const char *from) {
    return (ints)_mm512_cvtepu8_epi16(load_half(from));
}

#endif
