/* The larger and the smaller of two lanes, for avx2.h or avx512.h, whichever came before. */
#ifndef CG_X86_EXTREMES_H
#define CG_X86_EXTREMES_H

#if VECTOR_BYTES == 64
#define EXTREME(name, kind, x, y) _mm512_##name((__m512##kind)(x), (__m512##kind)(y))
#else
#define EXTREME(name, kind, x, y) _mm256_##name((__m256##kind)(x), (__m256##kind)(y))
#endif

/* These two give `known` where x is NaN. */
CG_INLINE floats larger_floats(floats x, floats known) {
    return (floats)EXTREME(max_ps, , x, known);
}

CG_INLINE doubles larger_doubles(doubles x, doubles known) {
    return (doubles)EXTREME(max_pd, d, x, known);
}

CG_INLINE ints larger_signed(ints x, ints y) {
    return (ints)EXTREME(max_epi32, i, x, y);
}

CG_INLINE ints smaller_signed(ints x, ints y) {
    return (ints)EXTREME(min_epi32, i, x, y);
}

#undef EXTREME
#endif
