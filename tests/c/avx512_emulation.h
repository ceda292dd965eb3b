/* AVX-512 on a CPU with only AVX2: SIMDe, and the intrinsics that 0.7.4 lacks or gets wrong. */
#ifndef CG_AVX512_EMULATION_H
#define CG_AVX512_EMULATION_H

#include <math.h>
#include <string.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* Like the instructions, these touch no memory outside the mask. */
static inline __m512i emulated_masked_load(__mmask16 mask, const char *from) {
    __m512i value = {0};
    for (size_t lane = 0; lane < 16; lane++)
        if (mask >> lane & 1)
            memcpy((char *)&value + 4 * lane, from + 4 * lane, 4);
    return value;
}

static inline void emulated_masked_store(char *to, __mmask16 mask, __m512i value) {
    for (size_t lane = 0; lane < 16; lane++)
        if (mask >> lane & 1)
            memcpy(to + 4 * lane, (char *)&value + 4 * lane, 4);
}

static inline __m512 emulated_from_halves(__m256i halves) {
    __m256 parts[2] = {_mm256_cvtph_ps(_mm256_extracti128_si256(halves, 0)),
                       _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1))};
    __m512 value;
    memcpy(&value, parts, sizeof value);
    return value;
}

#ifndef _mm512_moveldup_ps
#define _mm512_moveldup_ps(x)                                                                      \
    __builtin_shufflevector(x, x, 0, 0, 2, 2, 4, 4, 6, 6, 8, 8, 10, 10, 12, 12, 14, 14)
#define _mm512_movedup_pd(x) __builtin_shufflevector(x, x, 0, 0, 2, 2, 4, 4, 6, 6)
#endif

static inline float flushed(float x) {
    return fabsf(x) < 0x1p-126F ? copysignf(0, x) : x;
}

/* Like the instruction, this takes the upper halves first, and flushes every denormal. */
static inline floats emulated_bfloat_pairs(floats sum, ints a, ints b) {
    const floats x[] = {(floats)(a & 0xffff0000), (floats)(a << 16)};
    const floats y[] = {(floats)(b & 0xffff0000), (floats)(b << 16)};
    for (int lane = 0; lane < 16; lane++)
        for (int half = 0; half < 2; half++)
            sum[lane] = flushed(fmaf(flushed(x[half][lane]), flushed(y[half][lane]), sum[lane]));
    return sum;
}

#define CONVERT(x, from, to) __builtin_convertvector((from)(x), to)
#undef _mm512_maskz_loadu_epi32
#undef _mm512_mask_storeu_epi32
#undef _mm512_cvtph_ps
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepu8_epi16
#undef _mm512_cvtepi32_ps
#undef _mm512_add_epi16
#undef _mm512_madd_epi16
#undef _mm512_dpwssd_epi32
#undef _mm512_dpbf16_ps
#undef _mm512_cvtepi16_epi64
#undef _mm512_cvtepu16_epi64
#define _mm512_maskz_loadu_epi32 emulated_masked_load
#define _mm512_mask_storeu_epi32 emulated_masked_store
#define _mm512_cvtph_ps emulated_from_halves
#define _mm512_add_epi16(x, y) ((__m512i)((__v32hu)(x) + (__v32hu)(y))) /* it has to wrap */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_dpwssd_epi32(sum, a, b) simde_mm512_add_epi32(sum, simde_mm512_madd_epi16(a, b))
#define _mm512_dpbf16_ps(sum, a, b) emulated_bfloat_pairs((floats)(sum), (ints)(a), (ints)(b))
#define _mm512_cvtepi16_epi64(x) ((__m512i)CONVERT(x, __v8hi, __v8di))
#define _mm512_cvtepu16_epi64(x) ((__m512i)CONVERT(x, __v8hu, __v8di))
#define _mm512_cvtepu16_epi32(x) ((__m512i)CONVERT(x, __v16hu, __v16si))
#define _mm512_cvtepi8_epi32(x) ((__m512i)CONVERT(x, __v16qs, __v16si))
#define _mm512_cvtepu8_epi16(x) ((__m512i)CONVERT(x, __v32qu, __v32hi))
#define _mm512_cvtepi32_ps(x) ((__m512)CONVERT(x, __v16si, __v16sf))

#endif
