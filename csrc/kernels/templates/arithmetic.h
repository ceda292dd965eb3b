/* The arithmetics that kernels are built from, on top of one instruction set's primitives.
 *
 * An arithmetic X gives the templates:
 *   X_vec, X_lane   its vector and the type of one lane, and their forms X_any_vec, X_any_lane
 *   X_spread(a, part)          the word at a, in every place of a vector, as `part` needs it
 *   X_twist(a, part)           the same for a vector of different words
 *   X_madd(a, b, sum, part)    one step of a chain
 *   X_join(first, last)        the sums, from the X_parts chains that hold them
 *   X_fold(alpha, s, total)    total + alpha * s
 * and the constants that DESCRIBE_OPERATION lists. */
#ifndef CG_ARITHMETIC_H
#define CG_ARITHMETIC_H

#define DESCRIBE(x, vec, lane, a_type, ...)                                                        \
    DESCRIBE_OPERATION(x, (a_type) == CG_BOOL ? CG_ANY_PRODUCT : CG_SUM_OF_PRODUCTS, vec, lane,    \
                       a_type, __VA_ARGS__)
#define DESCRIBE_OPERATION(x, operation, vec, lane, a_type, b_type, sum, word, group, parts,       \
                           input_bits)                                                             \
    _Static_assert(((group) & ((group) - 1)) == 0, "a group is a power of two");                   \
    _Static_assert((group) == 1 || (word) == 4, "the packer groups into words of 4 bytes");        \
    _Static_assert((word) == 4 || (word) == 8 || (word) == 16, "a word is whole 4-byte lanes");    \
    _Static_assert((parts) == 1 || (parts) == 2, "join takes a first and a last part");            \
    typedef vec x##_vec;                                                                           \
    typedef any_##vec x##_any_vec;                                                                 \
    typedef any_##lane x##_lane;                                                                   \
    enum {                                                                                         \
        x##_operation = (operation),                                                               \
        x##_a_type = (a_type),                                                                     \
        x##_b_type = (b_type),                                                                     \
        x##_sum = (sum),                                                                           \
        x##_word = (word),                                                                         \
        x##_group = (group),                                                                       \
        x##_parts = (parts),                                                                       \
        x##_input_bits = (input_bits)                                                              \
    }

/* Subtracting zero is the one way to fill a vector that keeps the sign of a zero. */
#define SPLAT(vec, value) ((value) - (vec){0})

DESCRIBE(f32, floats, f32, CG_F32, CG_F32, CG_F32, 4, 1, 1, 0);
#define f32_spread(a, part) SPLAT(floats, *(const any_f32 *)(a))
#define f32_twist(a, part) (a)
#define f32_madd(a, b, sum, part) fma_floats(a, b, sum)
#define f32_join(first, last) (first)
#define f32_fold fma_floats

DESCRIBE(f64, doubles, f64, CG_F64, CG_F64, CG_F64, 8, 1, 1, 0);
#define f64_spread(a, part) SPLAT(doubles, *(const any_f64 *)(a))
#define f64_twist(a, part) (a)
#define f64_madd(a, b, sum, part) fma_doubles(a, b, sum)
#define f64_join(first, last) (first)
#define f64_fold fma_doubles

/* Picks lanes within each pair of neighbours: 0 for the first, 1 for the second. */
#define PAIRS_2(v, x, y) __builtin_shufflevector(v, v, x, y)
#define PAIRS_4(v, x, y) __builtin_shufflevector(v, v, x, y, x + 2, y + 2)
#define PAIRS_8(v, x, y)                                                                           \
    __builtin_shufflevector(v, v, x, y, x + 2, y + 2, x + 4, y + 4, x + 6, y + 6)
#define PAIRS_16(v, x, y)                                                                          \
    __builtin_shufflevector(v, v, x, y, x + 2, y + 2, x + 4, y + 4, x + 6, y + 6, x + 8, y + 8,    \
                            x + 10, y + 10, x + 12, y + 12, x + 14, y + 14)
#if VECTOR_BYTES == 16
#define FLOAT_PAIRS PAIRS_4
#define DOUBLE_PAIRS PAIRS_2
#elif VECTOR_BYTES == 32
#define FLOAT_PAIRS PAIRS_8
#define DOUBLE_PAIRS PAIRS_4
#else
#define FLOAT_PAIRS PAIRS_16
#define DOUBLE_PAIRS PAIRS_8
#endif

/* Complex: b stays interleaved. Part 0 multiplies it by a's real part and holds (rr, ri), part 1
 * by a's imaginary part and holds (ir, ii). The sum is (rr - ii, ri + ir). */
DESCRIBE(c64, floats, f32, CG_C64, CG_C64, CG_C64, 8, 1, 2, 0);
#define c64_spread(a, part) SPLAT(floats, ((const any_f32 *)(a))[part])
#define c64_twist(a, part) ((part) ? FLOAT_PAIRS(a, 1, 1) : FLOAT_PAIRS(a, 0, 0))
#define c64_madd f32_madd
#define c64_fold fma_floats

CG_INLINE floats c64_join(floats by_real, floats by_imaginary) {
    longs signs = SPLAT(longs, (uint64_t)1 << 63);
    return by_real + (floats)FLOAT_PAIRS((ints)by_imaginary ^ (ints)signs, 1, 0);
}

DESCRIBE(c128, doubles, f64, CG_C128, CG_C128, CG_C128, 16, 1, 2, 0);
#define c128_spread(a, part) SPLAT(doubles, ((const any_f64 *)(a))[part])
#define c128_twist(a, part) ((part) ? DOUBLE_PAIRS(a, 1, 1) : DOUBLE_PAIRS(a, 0, 0))
#define c128_madd f64_madd
#define c128_fold fma_doubles

CG_INLINE doubles c128_join(doubles by_real, doubles by_imaginary) {
    static const uint64_t sign = (uint64_t)1 << 63;
    static const uint64_t signs[8] = {0, sign, 0, sign, 0, sign, 0, sign};
    return by_real + (doubles)DOUBLE_PAIRS((longs)by_imaginary ^ *(const any_longs *)signs, 1, 0);
}

#ifdef HAS_WIDENING_LOADS
/* A complex a and a real b, whose reader puts each value in both halves of a word. That takes half
 * of the multiplications. */
DESCRIBE(c64real, floats, f32, CG_C64, CG_C64, CG_C64, 8, 1, 1, 0);
#define c64real_spread(a, part) ((floats)SPLAT(longs, *(const any_u64 *)(a)))
#define c64real_madd f32_madd
#define c64real_join f32_join
#define c64real_fold fma_floats

DESCRIBE(c128real, doubles, f64, CG_C128, CG_C128, CG_C128, 16, 1, 1, 0);
#define c128real_spread(a, part) repeated_pair(a)
#define c128real_madd f64_madd
#define c128real_join f64_join
#define c128real_fold fma_doubles
#endif

#define WRAPPING_FOLD(alpha, s, total) ((total) + (alpha) * (s))

DESCRIBE(i32, ints, u32, CG_I32, CG_I32, CG_I32, 4, 1, 1, 32);
#define i32_spread(a, part) SPLAT(ints, *(const any_u32 *)(a))
#define i32_twist(a, part) (a)
#define i32_madd(a, b, sum, part) ((sum) + (a) * (b))
#define i32_join(first, last) (first)
#define i32_fold WRAPPING_FOLD

/* A word is 32 booleans. Each run adds 0 or 1 to the result, which the epilogue compares with 0. */
DESCRIBE(bits, ints, u32, CG_BOOL, CG_BOOL, CG_I32, 4, 32, 1, 0);
#define bits_spread i32_spread
#define bits_twist i32_twist
#define bits_madd(a, b, sum, part) ((sum) | ((a) & (b)))
#define bits_join(first, last) ((ints)((first) != 0) & 1)
#define bits_fold WRAPPING_FOLD

/* Modulo 2^64, a * b = low(a) low(b) + 2^32 (high(a) low(b) + low(a) high(b)). Part 0 sums the
 * first product. Part 1 sums the other two in 32-bit lanes, which is all that survives the shift:
 * two multiplications a step, where a 64-bit product would take three. */
DESCRIBE(i64, longs, u64, CG_I64, CG_I64, CG_I64, 8, 1, 2, 64);
#define i64_spread(a, part) i64_twist(spread_long(a), part)
#define i64_fold WRAPPING_FOLD

/* Seeing that half of each lane is ignored, clang would take the word through a scalar register. */
CG_INLINE longs spread_long(const char *a) {
    longs word = SPLAT(longs, *(const any_u64 *)a);
#if defined(__clang__) && defined(SUM_SLOTS)
    __asm__("" : "+v"(word));
#endif
    return word;
}

CG_INLINE longs i64_twist(longs a, int part) {
    return part ? (longs)FLOAT_PAIRS((ints)a, 1, 0) : a;
}

CG_INLINE longs i64_madd(longs a, longs b, longs sum, int part) {
    return part ? (longs)((ints)sum + (ints)a * (ints)b) : sum + unsigned_low_products(a, b);
}

CG_INLINE longs i64_join(longs low, longs cross) {
    return low + ((cross + (cross >> 32)) << 32);
}

#ifdef PAIR_PARTS
/* A word is two int16 values. The 8-bit multiply-add would be faster, but it saturates. */
DESCRIBE(i16, ints, u32, CG_I16, CG_I16, CG_I32, 4, 2, PAIR_PARTS, 16);
#define i16_spread i32_spread
#define i16_twist i32_twist
#define i16_madd add_pair_products
#define i16_fold WRAPPING_FOLD
#if PAIR_PARTS == 1
#define i16_join i32_join
#else
#define i16_join join_pair_products
#endif

/* Inputs that fit in 32 bits, with 64-bit sums. */
DESCRIBE(i32wide, longs, u64, CG_I64, CG_I64, CG_I64, 8, 1, 1, 32);
#define i32wide_spread(a, part) spread_long(a)
#define i32wide_twist i32_twist
#define i32wide_madd(a, b, sum, part) ((sum) + signed_low_products(a, b))
#define i32wide_join i32_join
#define i32wide_fold WRAPPING_FOLD
#endif

#ifdef QUAD_SIGNS_DIFFER
/* A word is four bytes, which in a are signed for i8 and unsigned for u8. Those of b may be either:
 * the tile turns them into the kind that the instruction takes. */
DESCRIBE(i8, ints, u32, CG_I8, CG_I8, CG_I32, 4, 4, 1, 8);
#define i8_spread i32_spread
#define i8_madd(a, b, sum, part) add_signed_quads(a, b, sum)
#define i8_join i32_join
#define i8_fold WRAPPING_FOLD

DESCRIBE(u8, ints, u32, CG_U8, CG_I8, CG_I32, 4, 4, 1, 8);
#define u8_spread i32_spread
#define u8_madd(a, b, sum, part) add_unsigned_quads(a, b, sum)
#define u8_join i32_join
#define u8_fold WRAPPING_FOLD

#define TAKES_UNSIGNED_B(a_type) (((a_type) == CG_U8) != QUAD_SIGNS_DIFFER)
#else
#define TAKES_UNSIGNED_B(a_type) false
#endif

#ifdef HAS_BFLOAT_PAIRS
/* A word is two bfloat16 values. The instructions take denormals for zero, in inputs and in sums.
 */
DESCRIBE(bf16, floats, f32, CG_BF16, CG_BF16, CG_F32, 4, 2, 1, 0);
#define bf16_spread(a, part) ((floats)i32_spread(a, part))
#define bf16_madd(a, b, sum, part) add_bfloat_pairs((ints)(a), (ints)(b), sum)
#define bf16_join f32_join
#define bf16_fold fma_floats
#endif

/* For the templates: a name from the arithmetic in hand, and that arithmetic's vectors. */
#define X(name) CG_PASTE(ARITHMETIC, name)
#define INTEGERS ((cg_type)X(sum) == CG_I32 || (cg_type)X(sum) == CG_I64)
#define LOAD(from) ((X(vec))(*(const X(any_vec) *)(from)))
#define SCALAR(value) SPLAT(X(vec), *(const X(lane) *)&(value))

/* The portable kernels wait on their arithmetic, so they gain nothing from special bodies. */
#ifndef PORTABLE
#define PORTABLE false
#endif

/* Whether there are registers for 24 sums, and not only for twelve. */
#define ROOMY (MOST_SUMS >= 24)

/* Marks a sum as live in a register, so that the additions of an unrolled loop are not regrouped.
 */
#ifdef VECTOR_REGISTER
#define HOLD(value, slot) __asm__("" : VECTOR_REGISTER(value))
#elif !defined(HOLD)
#define HOLD(value, slot) (void)0
#endif

/* Gives a held sum its next value. On x86, clang moves no load across a HOLD, but it would put off
 * the arithmetic that follows one, and then run out of registers. So there a second HOLD follows.
 */
#if defined(__clang__) && defined(SUM_SLOTS)
#define HOLDS_ORDER_LOADS true
#else
#define HOLDS_ORDER_LOADS false
#endif
#define SET_HELD(sum, slot, value)                                                                 \
    do {                                                                                           \
        HOLD(sum, slot);                                                                           \
        (sum) = (value);                                                                           \
        if (HOLDS_ORDER_LOADS)                                                                     \
            HOLD(sum, slot);                                                                       \
    } while (0)

/* A HOLD for a vector that is loaded once and used several times, which gcc would load each time.
 */
#define HOLD_LOADED(value) HOLD(value, 11)

extern const cg_isa ISA;
extern const struct cg_loops LOOPS;

#endif
