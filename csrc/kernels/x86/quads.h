/* Products of four bytes in a lane, for the vectors of avx2.h or avx512.h, whichever came before.
 *
 * add_quad_products adds those of unsigned u and signed s to a sum, and join_quad_products makes
 * 32-bit sums of that. They are exact for a block's worth of u of so many bits. A u of more than
 * QUAD_BITS has to be widened. */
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

CG_INLINE ints add_quad_products(ints u, ints s, ints sum, int bits) {
    (void)bits;
#ifdef CG_SIMDE
    for (int lane = 0; lane < VECTOR_BYTES / 4; lane++)
        for (int shift = 0; shift < 32; shift += 8)
            sum[lane] += (uint32_t)((uint8_t)(u[lane] >> shift) * (int8_t)(s[lane] >> shift));
    return sum;
#elif VECTOR_BYTES == 64
    return (ints)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)u, (__m512i)s);
#else
    return (ints)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)u, (__m256i)s);
#endif
}

#define join_quad_products(sum, bits) (sum)

/* The same by the sign of a, which b's has to differ from. */
#define QUAD_SIGNS_DIFFER true
#define add_signed_quads(a, b, sum) add_quad_products(b, a, sum, QUAD_BITS)
#define add_unsigned_quads(a, b, sum) add_quad_products(a, b, sum, QUAD_BITS)

#else
/* Each half of a lane takes sixteen products of a block, and 16 * 15 * 127 fits in it. */
#define QUAD_BITS 4

CG_INLINE ints add_quad_products(ints u, ints s, ints sum, int bits) {
    typedef int16_t shorts __attribute__((vector_size(VECTOR_BYTES)));
    typedef uint16_t unsigned_shorts __attribute__((vector_size(VECTOR_BYTES)));
    if (bits > QUAD_BITS) {
        const ints even = (ints)((shorts)(s << 8) >> 8), odd = (ints)((shorts)s >> 8);
        sum = add_pair_products(u & 0x00ff00ff, even, sum, 0);
        return add_pair_products((ints)((unsigned_shorts)u >> 8), odd, sum, 0);
    }
    const native_ints pairs = INTRINSIC(maddubs_epi16)((native_ints)u, (native_ints)s);
    return (ints)INTRINSIC(add_epi16)((native_ints)sum, pairs);
}

CG_INLINE ints join_quad_products(ints sum, int bits) {
    if (bits > QUAD_BITS)
        return sum;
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
