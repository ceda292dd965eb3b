/* float16 and bfloat16 in plain integer arithmetic, rounding to nearest, ties to even. */
#ifndef CG_HALVES_H
#define CG_HALVES_H

#include "core/base.h"

CG_INLINE uint32_t bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

CG_INLINE float float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

CG_INLINE float float_of_f16(uint16_t half) {
    /* In a float's fields the magnitude is 2^112 too small, whether it is denormal or not. */
    uint32_t shifted = (uint32_t)(half & 0x7fff) << 13;
    uint32_t finite = bits_of_float(float_of_bits(shifted) * 0x1p112F);
    uint32_t special = (half & 0x7c00) == 0x7c00 ? 0x7f800000 : 0;
    return float_of_bits(finite | special | (uint32_t)(half & 0x8000) << 16);
}

CG_INLINE uint16_t f16_of_float(float value) {
    const uint32_t sign = bits_of_float(value) >> 16 & 0x8000;
    const uint32_t size = bits_of_float(value) & 0x7fffffff;
    /* The two multiplications raise the overflow and underflow flags, as the instruction for this
     * conversion does. Any other value multiplies a zero, in case the compiler computes all
     * branches. The first makes an infinity of all that rounds to one, and keeps a NaN. */
    const bool huge = size >= bits_of_float(0x1.ffep15F);
    const uint32_t special = bits_of_float(float_of_bits(size & -(uint32_t)huge) * 0x1p113F);
    if (huge)
        return (uint16_t)(sign | (special >> 13 & 0x7e00));
    /* Scaled so, a denormal float's last place is a denormal half's, and the product is rounded. */
    const bool denormal = size < bits_of_float(0x1p-14F);
    const uint32_t rounded = bits_of_float(float_of_bits(size & -(uint32_t)denormal) * 0x1p-125F);
    if (denormal)
        return (uint16_t)(sign | rounded);
    return (uint16_t)(sign | (size - (112U << 23) + 0xfff + (size >> 13 & 1)) >> 13);
}

CG_INLINE float float_of_bf16(uint16_t half) {
    return float_of_bits((uint32_t)half << 16);
}

CG_INLINE uint16_t bf16_of_float(float value) {
    const uint32_t bits = bits_of_float(value);
    const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    return (uint16_t)((is_nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* Of the two floats around an inexact value, takes the odd one. Rounding that to a half type gives
 * what rounding the double would, where the nearest float could land on a tie. */
CG_INLINE float odd_float_of_double(double value) {
    const float nearest = (float)value;
    const uint32_t bits = bits_of_float(nearest);
    const bool beyond = __builtin_fabs((double)nearest) > __builtin_fabs(value);
    return float_of_bits((bits - beyond) | ((double)nearest != value));
}

#endif
