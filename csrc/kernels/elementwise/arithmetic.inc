/* The epilogue's arithmetic and the scans for magnitudes, as loops for the compiler to vectorise.
 */
#include <math.h>

#include "halves.h"

/* `either` chooses with a mask, since the compiler would not vectorise a branch around an FMA. */
#define REAL_LOOPS(name, type, bits, madd)                                                         \
    CG_INLINE type either_##name(bool first, type x, type y) {                                     \
        union {                                                                                    \
            type value;                                                                            \
            bits raw;                                                                              \
        } chosen = {x}, other = {y};                                                               \
        chosen.raw = other.raw ^ ((other.raw ^ chosen.raw) & -(bits)first);                        \
        return chosen.value;                                                                       \
    }                                                                                              \
    static void scale_##name(void *restrict to, const void *factor, ptrdiff_t count) {             \
        const type beta = *(const type *)factor;                                                   \
        for (ptrdiff_t i = 0; i < count; i++)                                                      \
            ((type *)to)[i] *= beta;                                                               \
    }                                                                                              \
    static void fold_##name(void *restrict to, const void *from, const void *factors, bool each,   \
                            ptrdiff_t count) {                                                     \
        const type *x = from, *alpha = factors;                                                    \
        if (each)                                                                                  \
            for (ptrdiff_t i = 0; i < count; i++) {                                                \
                const type before = ((type *)to)[i];                                               \
                ((type *)to)[i] =                                                                  \
                    either_##name(alpha[i] == 0, before, madd(alpha[i], x[i], before));            \
            }                                                                                      \
        else if (alpha[0] != 0)                                                                    \
            for (ptrdiff_t i = 0; i < count; i++)                                                  \
                ((type *)to)[i] = madd(alpha[0], x[i], ((type *)to)[i]);                           \
    }                                                                                              \
    static void add_##name(void *restrict to, const void *from, ptrdiff_t count) {                 \
        const type *x = from;                                                                      \
        for (ptrdiff_t i = 0; i < count; i++)                                                      \
            ((type *)to)[i] += x[i];                                                               \
    }
#define WRAPPING_MADD(x, y, z) ((x) * (y) + (z))
REAL_LOOPS(i32, any_u32, uint32_t, WRAPPING_MADD)
REAL_LOOPS(i64, any_u64, uint64_t, WRAPPING_MADD)
REAL_LOOPS(f32, any_f32, uint32_t, __builtin_fmaf)
REAL_LOOPS(f64, any_f64, uint64_t, __builtin_fma)

/* A real factor scales each part by itself: its imaginary zero must not meet an infinity. With
 * `fused`, the imaginary part's terms are FMAs too, as mode "reproducible" prescribes. */
#define COMPLEX_LOOPS(name, real, type, madd, fused)                                               \
    static void scale_##name(void *restrict to, const void *factor, ptrdiff_t count) {             \
        const type *beta = factor;                                                                 \
        if (beta[1] == 0) {                                                                        \
            scale_##real(to, factor, 2 * count);                                                   \
            return;                                                                                \
        }                                                                                          \
        for (type *total = to; count > 0; count--, total += 2) {                                   \
            const type re = total[0], im = total[1];                                               \
            total[0] = (fused) ? madd(-beta[1], im, beta[0] * re) : beta[0] * re - beta[1] * im;   \
            total[1] = (fused) ? madd(beta[1], re, beta[0] * im) : beta[0] * im + beta[1] * re;    \
        }                                                                                          \
    }                                                                                              \
    static void fold_##name(void *restrict to, const void *from, const void *factors, bool each,   \
                            ptrdiff_t count) {                                                     \
        const type *x = from, *alpha = factors;                                                    \
        if (!each && alpha[1] == 0) {                                                              \
            fold_##real(to, from, factors, false, 2 * count);                                      \
            return;                                                                                \
        }                                                                                          \
        for (type *total = to; count > 0; count--, total += 2, x += 2, alpha += each ? 2 : 0) {    \
            if (alpha[0] == 0 && alpha[1] == 0)                                                    \
                continue;                                                                          \
            const type re = madd(alpha[0], x[0], total[0]), im = madd(alpha[0], x[1], total[1]);   \
            total[0] = alpha[1] == 0 ? re                                                          \
                       : (fused)     ? madd(-alpha[1], x[1], re)                                   \
                                     : re - alpha[1] * x[1];                                       \
            total[1] = alpha[1] == 0 ? im                                                          \
                       : (fused)     ? madd(alpha[1], x[0], im)                                    \
                                     : im + alpha[1] * x[0];                                       \
        }                                                                                          \
    }
COMPLEX_LOOPS(c64, f32, any_f32, __builtin_fmaf, false)
COMPLEX_LOOPS(c128, f64, any_f64, __builtin_fma, false)
COMPLEX_LOOPS(fused_c64, f32, any_f32, __builtin_fmaf, true)
COMPLEX_LOOPS(fused_c128, f64, any_f64, __builtin_fma, true)

/* The comparison is false for NaN, which therefore stays. */
#define RELU(name, type)                                                                           \
    static void relu_##name(void *values, ptrdiff_t count) {                                       \
        for (type *x = values; count > 0; count--, x++)                                            \
            *x = *x < 0 ? 0 : *x;                                                                  \
    }
RELU(f32, any_f32)
RELU(f64, any_f64)

/* x times the normal distribution's mass below x. The tail beyond |x| is t P(t) 2^y, with
 * t = 1 / (1 + 0.3 |x|) and y = -x^2 / (2 ln 2), which keeps small results accurate. P, and the
 * series for 2^r on [-1/2, 1/2], are least-squares fits with relative errors under 4e-9. */
CG_INLINE floats gelu_floats(floats x) {
    static const float tail_fit[] = {-0.0208330599F, 0.113561845F,  -0.230827492F, 0.195214755F,
                                     -0.0822206792F, 0.0976224515F, 0.077897662F,  0.110337173F,
                                     0.119560078F,   0.119687264F};
    static const float power_fit[] = {0.000153375851F,
                                      0.00133998699F,
                                      0.00961851959F,
                                      0.0555032897F,
                                      0.240226466F,
                                      0.693147206F,
                                      1.0F};
    const floats zero = {0}, rounder = zero + 0x1.8p23F;
    const floats t = 1 / (1 + 0.3F * (floats)((ints)x & 0x7fffffff)), y = x * x * -0.721347520F;
    const floats shifted = y + rounder, r = y - (shifted - rounder);
    floats tail = zero, power = zero;
    EACH (i, 10)
        tail = fma_floats(tail, t, zero + tail_fit[i]);
    EACH (i, 7)
        power = fma_floats(power, r, zero + power_fit[i]);
    tail *= t * (floats)((ints)power + ((ints)shifted << 23));
    const ints near = (ints)(y > -125), beyond = (ints)tail & near, negative = (ints)(x < 0);
    x = (floats)((ints)x & (near | ~negative | 0x80000000)); /* minus infinity times 0 is NaN */
    return x * (floats)((beyond & negative) | ((ints)(1 - (floats)beyond) & ~negative));
}

static void gelu_f32(void *values, ptrdiff_t count) {
    char *at = values;
    ptrdiff_t bytes = count * 4;
    for (; bytes >= VECTOR_BYTES; bytes -= VECTOR_BYTES, at += VECTOR_BYTES)
        *(any_floats *)at = gelu_floats(*(any_floats *)at);
    if (bytes)
        store_part(at, (ints)gelu_floats((floats)load_part(at, bytes)), bytes);
}

static void gelu_f64(void *values, ptrdiff_t count) {
    for (any_f64 *x = values; count > 0; count--, x++)
        *x = *x == -INFINITY ? -0.0 : *x * (0.5 * erfc(-M_SQRT1_2 * *x));
}

/* Or-ing the magnitudes (less one, for a negative value) finds the highest bit that any has. */
#define INTEGER_MAGNITUDE(name, bits_type, is_signed)                                              \
    static double magnitude_##name(const void *values, ptrdiff_t count) {                          \
        bits_type all = 0;                                                                         \
        for (const any_##name *x = values; count > 0; count--, x++)                                \
            all |= (bits_type)(is_signed && *x >> (8 * sizeof *x - 1) ? ~*x : *x);                 \
        return (double)all + 1;                                                                    \
    }
INTEGER_MAGNITUDE(i8, uint8_t, true)
INTEGER_MAGNITUDE(u8, uint8_t, false)
INTEGER_MAGNITUDE(i16, uint16_t, true)
INTEGER_MAGNITUDE(u16, uint16_t, false)
INTEGER_MAGNITUDE(i32, uint32_t, true)
INTEGER_MAGNITUDE(u32, uint32_t, false)
INTEGER_MAGNITUDE(i64, uint64_t, true)
INTEGER_MAGNITUDE(u64, uint64_t, false)

/* Without its sign, a float's top 32 bits order as its magnitude does, with NaN above infinity. */
CG_INLINE int32_t largest_top(const char *values, ptrdiff_t count, const int size) {
    int32_t largest = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        uint32_t top =
            size == 4 ? ((const any_u32 *)values)[i] : ((const any_u64 *)values)[i] >> 32;
        int32_t magnitude = (int32_t)(top & 0x7fffffff);
        largest = magnitude > largest ? magnitude : largest;
    }
    return largest;
}

static double magnitude_f32(const void *values, ptrdiff_t count) {
    int32_t top = largest_top(values, count, 4);
    return top >= 0x7f800000 ? INFINITY : float_of_bits((uint32_t)top);
}

static double magnitude_f64(const void *values, ptrdiff_t count) {
    int exponent = largest_top(values, count, 8) >> 20;
    return ldexp(1, exponent - 1022);
}
