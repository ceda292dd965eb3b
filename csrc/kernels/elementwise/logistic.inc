/* The activations that are made of one exponential, for REAL in vectors of type VECTOR. BITS is the
 * vector of integers that are as wide. */

#define L(name) CG_PASTE(name, REAL)
#define IS_SINGLE (sizeof((VECTOR){0}[0]) == 4)

CG_INLINE VECTOR L(choose)(BITS first, VECTOR x, VECTOR y) {
    return (VECTOR)((first & (BITS)x) | (~first & (BITS)y));
}

CG_INLINE VECTOR L(minus_size)(VECTOR x) {
    return (VECTOR)((BITS)x | (BITS)(-(VECTOR){0}));
}

/* For z <= 0, returns g and sets `power` to a power of two, so that e^z = power (1 + g). Where e^z
 * would be near the denormals, which are slow, both are 0. A NaN stays in g. */
CG_INLINE VECTOR L(split_exp)(VECTOR z, VECTOR *power) {
    typedef __typeof__((VECTOR){0}[0]) real;
    /* 1 / n!, for n from 13 down to 2. Single precision starts at 7. */
    static const double series[] = {
        1.0 / 6227020800, 1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800, 1.0 / 362880, 1.0 / 40320,
        1.0 / 5040,       1.0 / 720,       1.0 / 120,      1.0 / 24,      1.0 / 6,      1.0 / 2};
    /* ln 2 in two parts, the first so short that its multiples are exact. */
    const real ln2_high = IS_SINGLE ? 0x1.62e4p-1 : 0x1.62e42feep-1;
    const real ln2_low = IS_SINGLE ? 0x1.7f7d1cf79abcap-20 : 0x1.a39ef35793c76p-33;
    const real rounder = IS_SINGLE ? 0x1.8p23 : 0x1.8p52, least = IS_SINGLE ? -87 : -708;
    const int first = IS_SINGLE ? 6 : 0, fraction_bits = IS_SINGLE ? 23 : 52;
    const VECTOR zero = {0};
    const BITS in_range = ~(BITS)(z < least);
    z = (VECTOR)((BITS)z & in_range);
    const VECTOR shifted = CG_PASTE(fma, VECTOR)(z, zero + (real)M_LOG2E, zero + rounder);
    const VECTOR n = shifted - rounder;
    const VECTOR r =
        CG_PASTE(fma, VECTOR)(n, zero - ln2_low, CG_PASTE(fma, VECTOR)(n, zero - ln2_high, z));
    VECTOR rest = zero + (real)series[first];
    EACH (i, 11 - first)
        rest = CG_PASTE(fma, VECTOR)(rest, r, zero + (real)series[first + 1 + i]);
    *power = (VECTOR)((((BITS)shifted << fraction_bits) + (BITS)(zero + 1)) & in_range);
    return CG_PASTE(fma, VECTOR)(rest, r * r, r);
}

/* x / (1 + e^-z). The exponent is never positive, so nothing overflows and nothing cancels. */
CG_INLINE VECTOR L(gate)(VECTOR x, VECTOR z) {
    VECTOR power;
    const VECTOR g = L(split_exp)(L(minus_size)(z), &power);
    const VECTOR e = CG_PASTE(fma, VECTOR)(power, g, power);
    const VECTOR finite = (VECTOR)((BITS)x & ((BITS)(e != 0) | (BITS)(-(VECTOR){0})));
    return L(choose)((BITS)(z < 0), finite * e, x) / (1 + e); /* minus infinity times 0 is NaN */
}

CG_INLINE VECTOR L(sigmoid_of)(VECTOR x) {
    return L(gate)((VECTOR){0} + 1, x);
}

CG_INLINE VECTOR L(silu_of)(VECTOR x) {
    return L(gate)(x, x);
}

/* (1 + tanh y) / 2 is the sigmoid of 2 y, and y = sqrt(2 / pi) (x + 0.044715 x^3). */
CG_INLINE VECTOR L(gelu_tanh_of)(VECTOR x) {
    typedef __typeof__((VECTOR){0}[0]) real;
    const double slope = 1.5957691216057307;
    const VECTOR linear = (VECTOR){0} + (real)slope, cubic = (VECTOR){0} + (real)(slope * 0.044715);
    return L(gate)(x, x * CG_PASTE(fma, VECTOR)(x * x, cubic, linear));
}

/* With t = e^(-2 |x|) - 1, which keeps its relative accuracy near 0, |tanh x| = -t / (2 + t). */
CG_INLINE VECTOR L(tanh_of)(VECTOR x) {
    VECTOR power;
    const VECTOR g = L(split_exp)(2 * L(minus_size)(x), &power);
    const VECTOR t = CG_PASTE(fma, VECTOR)(power, g, power - 1);
    return L(choose)((BITS)(-(VECTOR){0}), x, t / (2 + t));
}

#define LOOP(name)                                                                                 \
    static void L(name)(void *values, ptrdiff_t count) {                                           \
        char *at = values;                                                                         \
        ptrdiff_t bytes = count * (IS_SINGLE ? 4 : 8);                                             \
        for (; bytes >= VECTOR_BYTES; bytes -= VECTOR_BYTES, at += VECTOR_BYTES)                   \
            *(any_ints *)at = (ints)L(name##_of)((VECTOR)(*(any_ints *)at));                       \
        if (bytes)                                                                                 \
            store_part(at, (ints)L(name##_of)((VECTOR)load_part(at, bytes)), bytes);               \
    }
LOOP(gelu_tanh)
LOOP(silu)
LOOP(sigmoid)
LOOP(tanh)

#undef LOOP
#undef L
#undef IS_SINGLE
#undef BITS
