/* The primitives for distances on any CPU. x86/avx2_distances.c and extremes.h explain them. */
#ifndef CG_PORTABLE_DISTANCES_H
#define CG_PORTABLE_DISTANCES_H

#include "portable.h"

CG_INLINE floats larger_floats(floats x, floats known) {
    const ints wins = (ints)(x > known);
    return (floats)(((ints)x & wins) | ((ints)known & ~wins));
}

CG_INLINE doubles larger_doubles(doubles x, doubles known) {
    const ints wins = (ints)(x > known);
    return (doubles)(((ints)x & wins) | ((ints)known & ~wins));
}

CG_INLINE ints smaller_signed(ints x, ints y) {
    typedef int32_t signed_lanes __attribute__((vector_size(VECTOR_BYTES)));
    return y ^ ((x ^ y) & (ints)((signed_lanes)x < (signed_lanes)y));
}

CG_INLINE ints larger_signed(ints x, ints y) {
    return x ^ y ^ smaller_signed(x, y);
}

CG_INLINE floats root_floats(floats x) {
    return (floats){__builtin_sqrtf(x[0]), __builtin_sqrtf(x[1]), __builtin_sqrtf(x[2]),
                    __builtin_sqrtf(x[3])};
}

CG_INLINE doubles root_doubles(doubles x) {
    return (doubles){__builtin_sqrt(x[0]), __builtin_sqrt(x[1])};
}

CG_INLINE ints count_bits_in_bytes(ints x) {
    const ints pairs = x - (x >> 1 & 0x55555555);
    const ints quads = (pairs & 0x33333333) + (pairs >> 2 & 0x33333333);
    return (quads + (quads >> 4)) & 0x0f0f0f0f;
}

CG_INLINE ints add_bytes_in_lanes(ints x) {
    const ints pairs = (x & 0x00ff00ff) + (x >> 8 & 0x00ff00ff);
    return (pairs & 0xffff) + (pairs >> 16);
}

#endif
