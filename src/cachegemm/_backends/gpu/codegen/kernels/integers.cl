// Turns the integers of `b` into pairs of the half type that `a` has, for the tensor cores.
//
// They are quantised weights, or else plain bytes of B_TYPE. Conversions are slow, so an integer is
// put into the low bits of a number whose last place is 1, and that number is then subtracted.

#if B_BITS
#define INTEGER_BITS B_BITS
#define INTEGER_ZERO B_ZERO
#define SIGN_BITS 0
#else
#define INTEGER_BITS 8
#define INTEGER_ZERO (B_TYPE == INT8 ? 128 : 0)
#define SIGN_BITS (B_TYPE == INT8 ? 0x80808080 : 0) // flipped, they add 128 to each byte
#endif
#define OCTET_WORDS (INTEGER_BITS / 4)

#if A_TYPE == FLOAT16
#define PAIR_NAME "f16x2"
#define PAIR_OF_ONES 0x3c003c00u
#define PAIR_BASE 0x64006400u // 1024
#else
#define PAIR_NAME "bf16x2"
#define PAIR_OF_ONES 0x3f803f80u
#define PAIR_BASE 0x43004300u // 128, which leaves room for seven bits
#endif
#define BYTE_FITS (A_TYPE == FLOAT16 || INTEGER_BITS < 8)

// Loads one, two or four words with one instruction.
#define LOAD_WORDS(load, words, count, address)                                                    \
    if (count == 1)                                                                                \
        __asm__ volatile(load ".u32 %0, [%1];" : "=r"(words[0]) : address);                        \
    else if (count == 2)                                                                           \
        __asm__ volatile(load ".v2.u32 {%0, %1}, [%2];"                                            \
                         : "=r"(words[0]), "=r"(words[1])                                          \
                         : address);                                                               \
    else                                                                                           \
        __asm__ volatile(load ".v4.u32 {%0, %1, %2, %3}, [%4];"                                    \
                         : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])          \
                         : address)

INLINE uint pair_of(float low, float high) {
    uint pair;
    __asm__("cvt.rn." PAIR_NAME ".f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

// The result has a register to itself, since the assembler overlaps no `wgmma` whose operand is
// in a register that is written twice.
INLINE uint pair_fma(uint x, uint y, uint z) {
    uint sum;
    __asm__("fma.rn." PAIR_NAME " %0, %1, %2, %3;" : "=r"(sum) : "r"(x), "r"(y), "r"(z));
    return sum;
}

// Before Hopper, bfloat16 has no subtraction of its own.
INLINE uint pair_difference(uint x, uint y) {
    return pair_fma(y, PAIR_OF_ONES | 0x80008000u, x);
}

// Returns `bits & mask ^ base`, for which compilers take two instructions if given two constants.
INLINE uint masked_onto(uint bits, uint mask, uint base) {
    __asm__("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(bits) : "r"(mask), "r"(base));
    return bits;
}

// Each hexadecimal digit of `choice` takes one of the eight bytes.
INLINE uint chosen_bytes(uint low, uint high, uint choice) {
    __asm__("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(choice));
    return low;
}

// What `integer_pair` subtracts to give each u less `zero`.
INLINE uint pair_bias(uint zero) {
    if (BYTE_FITS)
        return PAIR_BASE + zero * 0x10001;
    return (as_uint((int)zero - 128.0f) >> 16) * 0x10001;
}

// Returns the nth two terms of an octet, exactly. `is_centred` says that `zero` is 128.
INLINE uint integer_pair(const uint *octet, int nth, uint bias, bool is_centred) {
    if (INTEGER_BITS == 4)
        return pair_difference(masked_onto(octet[0] >> 4 * nth, 0x000f000f, PAIR_BASE), bias);
    const uint choice = nth % 2 ? 0x5352 : 0x5150;
    if (BYTE_FITS)
        return pair_difference(chosen_bytes(octet[nth / 2] ^ SIGN_BITS, PAIR_BASE, choice), bias);
    // 128 and the low seven bits, less 128 if the top bit is set and else 256, is u - 128.
    const uint bytes = chosen_bytes(octet[nth / 2], 0, choice);
    const uint top = masked_onto(bytes, 0x00800080, PAIR_BASE | (~SIGN_BITS & 0x00800080));
    const uint centred = pair_difference(masked_onto(bytes, 0x007f007f, PAIR_BASE), top);
    return is_centred ? centred : pair_difference(centred, bias);
}

INLINE uint4 integer_octet(const uint *octet) {
    uint pairs[4];
    EACH(i, 4) pairs[i] = integer_pair(octet, i, pair_bias(INTEGER_ZERO), INTEGER_ZERO == 128);
    return MAKE(uint4)(pairs[0], pairs[1], pairs[2], pairs[3]);
}

#if B_BITS
// Returns the weights whose integers are two of these four bytes, each rounded once from float32.
INLINE uint rounded_weights(uint bytes, int low, int high, Sides sides) {
    const float base = 0x1p15f + B_ZERO;
    float weights[2];
    EACH(i, 2) {
        const uint choice = 0x7404 | (i ? high : low) << 4;
        const float biased = as_float(chosen_bytes(bytes, 0x47000000, choice));
        if (B_SIDE_TYPE == FLOAT16 && !B_HAS_OFFSETS) // so short a scale times `base` is exact
            weights[i] = fma(sides.scale, biased, -base * sides.scale);
        else
            weights[i] = fma(sides.scale, biased - base, sides.offset);
    }
    return pair_of(weights[0], weights[1]);
}

INLINE uint4 rounded_octet(const uint *octet, Sides sides) {
    uint pairs[4];
    EACH(i, 4) {
        if (B_BITS == 4) // the bytes of terms 0, 4, 1, 5, or of 2, 6, 3, 7
            pairs[i] = rounded_weights(octet[0] >> i % 2 * 4 & 0x0f0f0f0f, i / 2, i / 2 + 2, sides);
        else
            pairs[i] = rounded_weights(octet[i / 2], i % 2 * 2, i % 2 * 2 + 1, sides);
    }
    return MAKE(uint4)(pairs[0], pairs[1], pairs[2], pairs[3]);
}
#endif
