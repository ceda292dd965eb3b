/* The arithmetics of distances, in the terms of arithmetic.h. Each is its own reader too. Beside
 * the usual primitives they need those that x86/avx2_distances.c describes. */
#ifndef CG_DIFFERENCES_H
#define CG_DIFFERENCES_H

#include "arithmetic.h"

#ifndef HAS_ABSOLUTE_DIFFERENCES
CG_INLINE floats apart_floats(floats a, floats b) {
    return (floats)((ints)(a - b) & INT32_MAX);
}

CG_INLINE doubles apart_doubles(doubles a, doubles b) {
    return (doubles)((longs)(a - b) & INT64_MAX);
}
#endif

/* A chain of comparisons counts in integers, which these turn into floats. A double whose exponent
 * is 52 holds a whole number in its fraction. */
CG_INLINE floats counted_floats(floats count) {
    typedef int32_t counts __attribute__((vector_size(VECTOR_BYTES)));
    return __builtin_convertvector((counts)count, floats);
}

CG_INLINE doubles counted_doubles(doubles count) {
    return (doubles)((longs)count | (longs)SPLAT(doubles, 0x1p52)) - 0x1p52;
}

#define DIFFERENCE(x, operation, vec, lane, type, step, end, merge)                                \
    DESCRIBE_OPERATION(x, operation, vec, lane, type, type, type, sizeof(any_##lane), 1, 1,        \
                       (type) == CG_I32 ? 32 : 0);                                                 \
    enum { x##_b_size = sizeof(any_##lane), x##_b_group = 1 };                                     \
    CG_INLINE vec x##_read(const char *from, int shared_step) {                                    \
        return (void)shared_step, *(const any_##vec *)from;                                        \
    }                                                                                              \
    CG_INLINE vec x##_spread(const char *a, int part) {                                            \
        return (void)part, SPLAT(vec, *(const any_##lane *)a);                                     \
    }                                                                                              \
    CG_INLINE vec x##_madd(vec a, vec b, vec sum, int part) {                                      \
        return (void)part, (step);                                                                 \
    }                                                                                              \
    CG_INLINE vec x##_join(vec sum, vec last) {                                                    \
        return (void)last, (end);                                                                  \
    }                                                                                              \
    CG_INLINE vec x##_fold(vec alpha, vec sum, vec total) {                                        \
        return (void)alpha, (merge);                                                               \
    }

/* Where a core has adders beside its multipliers, the subtractions keep those busy. A multiplier
 * then adds the magnitudes, which rounds no differently. */
#ifdef SPARES_ADDERS
#define ADD_MAGNITUDE(vec, lane, x, sum) fma_##vec(x, SPLAT(vec, (any_##lane)1), sum)
#else
#define ADD_MAGNITUDE(vec, lane, x, sum) ((sum) + (x))
#endif

#define DIFFERENCES(vec, lane, type, bits)                                                         \
    DIFFERENCE(lane##squares, CG_SQUARED_DIFFERENCES, vec, lane, type,                             \
               fma_##vec(a - b, a - b, sum), sum, fma_##vec(alpha, sum, total))                    \
    DESCRIBE_OPERATION(lane##length, CG_LENGTH_OF_DIFFERENCE, vec, lane, type, type, type,         \
                       sizeof(any_##lane), 1, 1, 0);                                               \
    DIFFERENCE(lane##absolute, CG_ABSOLUTE_DIFFERENCES, vec, lane, type,                           \
               ADD_MAGNITUDE(vec, lane, apart_##vec(a, b), sum), sum,                              \
               fma_##vec(alpha, sum, total))                                                       \
    DIFFERENCE(lane##largest, CG_LARGEST_DIFFERENCE, vec, lane, type,                              \
               larger_##vec(apart_##vec(a, b), sum), sum, larger_##vec(total, sum))                \
    DIFFERENCE(lane##unequal, CG_UNEQUAL_ELEMENTS, vec, lane, type,                                \
               (vec)((bits)sum - (bits)(a != b)), counted_##vec(sum),                              \
               fma_##vec(alpha, sum, total))

DIFFERENCES(floats, f32, CG_F32, ints)
DIFFERENCES(doubles, f64, CG_F64, longs)

/* In these two each byte counts for itself, so it overflows after 255 or 31 steps. */
typedef uint8_t lane_bytes __attribute__((vector_size(VECTOR_BYTES)));
DIFFERENCE(bytesunequal, CG_UNEQUAL_BYTES, ints, u32, CG_I32,
           (ints)((lane_bytes)sum - (lane_bytes)((lane_bytes)a != (lane_bytes)b)),
           add_bytes_in_lanes(sum), WRAPPING_FOLD(alpha, sum, total))
DIFFERENCE(bitsunequal, CG_UNEQUAL_BITS, ints, u32, CG_I32, sum + count_bits_in_bytes(a ^ b),
           add_bytes_in_lanes(sum), WRAPPING_FOLD(alpha, sum, total))
#define MOST_COUNTED_WORDS (UINT8_MAX / ((cg_operation)X(operation) == CG_UNEQUAL_BITS ? 8 : 1))

#endif
