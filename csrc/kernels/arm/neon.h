/* The vector primitives of NEON: 32 registers of 16 bytes. avx2.h says what each one does. */
#ifndef CG_NEON_H
#define CG_NEON_H

#include <arm_neon.h>

#define VECTOR_BYTES 16
#include "kernels/templates/short_parts.h"

#define ISA cg_neon
#define LOOPS cg_neon_loops
#define FUSED true
#define VECTOR_REGISTER "+w"
#define HAS_WIDENING_LOADS

/* 24 sums hide the latency of four FMA units. */
#define MOST_SUMS 24
#define MAIN_ROWS 6
#define MAIN_VECTORS 4
#define LONE_ROW_VECTORS 8

CG_INLINE floats fma_floats(floats a, floats b, floats c) {
    return (floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

CG_INLINE doubles fma_doubles(doubles a, doubles b, doubles c) {
    return (doubles)vfmaq_f64((float64x2_t)c, (float64x2_t)a, (float64x2_t)b);
}

/* No instruction adds a pair's products, so each half of the vector widens into a register of its
 * own, and neighbours are added at the end. */
#define PAIR_PARTS 2
CG_INLINE ints add_pair_products(ints a, ints b, ints sum, int part) {
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return (ints)(part == 0 ? vmlal_s16((int32x4_t)sum, vget_low_s16(x), vget_low_s16(y))
                            : vmlal_high_s16((int32x4_t)sum, x, y));
}

CG_INLINE ints join_pair_products(ints low, ints high) {
    return (ints)vpaddq_u32((uint32x4_t)low, (uint32x4_t)high);
}

CG_INLINE longs signed_low_products(longs a, longs b) {
    return (longs)vmull_s32(vmovn_s64((int64x2_t)a), vmovn_s64((int64x2_t)b));
}

CG_INLINE longs unsigned_low_products(longs a, longs b) {
    return (longs)vmull_u32(vmovn_u64((uint64x2_t)a), vmovn_u64((uint64x2_t)b));
}

CG_INLINE void store_as_f16(char *to, floats value) {
    vst1_u8((uint8_t *)to, vreinterpret_u8_f16(vcvt_f16_f32((float32x4_t)value)));
}

CG_INLINE floats floats_from_f16(const char *from) {
    return (floats)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8((const uint8_t *)from)));
}

CG_INLINE floats floats_from_bf16(const char *from) {
    return (floats)vshll_n_u16(vreinterpret_u16_u8(vld1_u8((const uint8_t *)from)), 16);
}

CG_INLINE floats floats_from_i8(const char *from) {
    int8x8_t bytes = vreinterpret_s8_u32(vdup_n_u32(*(const any_u32 *)from));
    return (floats)vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(bytes))));
}

CG_INLINE doubles repeated_pair(const char *from) {
    return *(const any_doubles *)from;
}

CG_INLINE floats doubled_floats(const char *from) {
    const floats all = *(const any_floats *)from;
    return __builtin_shufflevector(all, all, 0, 0, 2, 2);
}

CG_INLINE doubles doubled_doubles(const char *from) {
    return (doubles)vdupq_n_f64(*(const any_f64 *)from);
}

CG_INLINE longs longs_from_i16(const char *from) {
    const int16x4_t two = vreinterpret_s16_u32(vdup_n_u32(*(const any_u32 *)from));
    return (longs)vmovl_s32(vget_low_s32(vmovl_s16(two)));
}

CG_INLINE longs longs_from_u16(const char *from) {
    const uint16x4_t two = vreinterpret_u16_u32(vdup_n_u32(*(const any_u32 *)from));
    return (longs)vmovl_u32(vget_low_u32(vmovl_u16(two)));
}

CG_INLINE ints pairs_from_i8(const char *from) {
    return (ints)vmovl_s8(vld1_s8((const int8_t *)from));
}

CG_INLINE ints pairs_from_u8(const char *from) {
    return (ints)vmovl_u8(vld1_u8((const uint8_t *)from));
}

#endif
