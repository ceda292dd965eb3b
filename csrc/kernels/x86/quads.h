/* Products of four bytes in a lane, for the vectors of avx2.h or avx512.h, whichever came before.
 *
 * add_quad_products adds those of unsigned u and signed s to a sum, and join_quad_products makes
 * 32-bit sums of that. They are exact for a block's worth of u of up to QUAD_BITS. */
#ifndef CG_QUADS_H
#define CG_QUADS_H

#if VECTOR_BYTES == 64
#define INTRINSIC(name) _mm512_##name
typedef __m512i native_ints;
#else
#define INTRINSIC(name) _mm256_##name
typedef __m256i native_ints;
#endif

#ifdef WITH_VNNI
#define QUAD_BITS 8

CG_INLINE ints add_quad_products(ints u, ints s, ints sum) {
#ifdef CG_SIMDE
    typedef int16_t shorts __attribute__((vector_size(VECTOR_BYTES)));
    sum = add_pair_products(u & 0x00ff00ff, (ints)((shorts)(s << 8) >> 8), sum, 0);
    return add_pair_products(u >> 8 & 0x00ff00ff, (ints)((shorts)s >> 8), sum, 0);
#elif VECTOR_BYTES == 64
    return (ints)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)u, (__m512i)s);
#else
    return (ints)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)u, (__m256i)s);
#endif
}

#define join_quad_products(sum) (sum)

/* The same by the sign of a, which b's has to differ from. */
#define QUAD_SIGNS_DIFFER true
#define add_signed_quads(a, b, sum) add_quad_products(b, a, sum)
#define add_unsigned_quads(a, b, sum) add_quad_products(a, b, sum)

#else
/* Each half of a lane takes sixteen products of a block, and 16 * 15 * 127 fits in it. */
#define QUAD_BITS 4

CG_INLINE ints add_quad_products(ints u, ints s, ints sum) {
    const native_ints pairs = INTRINSIC(maddubs_epi16)((native_ints)u, (native_ints)s);
    return (ints)INTRINSIC(add_epi16)((native_ints)sum, pairs);
}

CG_INLINE ints join_quad_products(ints sum) {
    return (ints)INTRINSIC(madd_epi16)((native_ints)sum, INTRINSIC(set1_epi16)(1));
}
#endif

/* Keeps gcc from regrouping an unrolled loop's additions, which would spill their terms. */
#ifdef CG_SIMDE
#define KEEP_ORDER(value) (void)0
#else
#define KEEP_ORDER(value) __asm__ volatile("" : "+v"(value))
#endif

#endif
