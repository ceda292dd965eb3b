/* A correctly rounded x y + z, without the instruction and without the C library. */
#include "system/fma.h"

#include <float.h>
#include <math.h>

typedef union {
    double value;
    uint64_t bits;
} double_bits;

/* The product is exact in a double. An inexact sum is moved to its odd neighbour, which cannot be
 * taken for a tie between two floats (Boldo and Melquiond's rounding to odd). */
float cg_software_fmaf(float x, float y, float z) {
    const double product = (double)x * y;
    double_bits sum = {product + z};
    if (isfinite(sum.value) && !(sum.bits & 1)) {
        const double of_z = sum.value - product;
        const double error = (product - (sum.value - of_z)) + (z - of_z);
        if (error != 0)
            sum.bits += (error > 0) == (sum.value > 0) ? 1 : UINT64_MAX;
    }
    return (float)sum.value;
}

enum { FRACTION_BITS = 52, LEAST_EXPONENT = -1074, MOST_EXPONENT = 971 }; /* of the last digit */

typedef unsigned __int128 wide;
typedef struct {
    wide digits;
    int exponent;
} number; /* digits 2^exponent */

/* For a finite x other than zero. The digits fill exactly 53 bits. */
static number magnitude_of(double x) {
    const uint64_t bits = (double_bits){fabs(x)}.bits;
    const int scale = (int)cg_max((ptrdiff_t)(bits >> FRACTION_BITS) - 1, 0);
    const uint64_t digits = bits - ((uint64_t)scale << FRACTION_BITS);
    const int gap = __builtin_clzll(digits) - (63 - FRACTION_BITS);
    return (number){digits << gap, LEAST_EXPONENT + scale - gap};
}

/* The digits of x for another exponent. If any are lost, the last is set, so that no tie arises. */
static wide digits_at(number x, int exponent) {
    const int lost = exponent - x.exponent;
    if (lost <= 0) /* NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift): callers leave room */
        return x.digits << -lost;
    return lost < 128 ? x.digits >> lost | (x.digits << (128 - lost) != 0) : 1;
}

/* For an x other than zero. It raises the flags that the instruction would. */
static double rounded(number x) {
    const uint64_t high = (uint64_t)(x.digits >> 64);
    const int top = high ? 127 - __builtin_clzll(high) : 63 - __builtin_clzll((uint64_t)x.digits);
    const int exponent = (int)cg_max(x.exponent + top - FRACTION_BITS, LEAST_EXPONENT);
    const uint64_t quarters = (uint64_t)digits_at(x, exponent - 2);
    const uint64_t digits = (quarters + 1 + (quarters >> 2 & 1)) >> 2;
    volatile double extreme = DBL_MAX;
    if (exponent + (int)(digits >> (FRACTION_BITS + 1)) > MOST_EXPONENT)
        return extreme * 2;
    if (quarters & 3 && !(digits >> FRACTION_BITS))
        extreme = DBL_MIN / extreme;
    return (double_bits){.bits = ((uint64_t)(exponent - LEAST_EXPONENT) << FRACTION_BITS) + digits}
        .value;
}

double cg_software_fma(double x, double y, double z) {
    if (!isfinite(x) || !isfinite(y) || x == 0 || y == 0)
        return x * y + z;
    if (!isfinite(z))
        return z;
    if (z == 0)
        return x * y;
    /* Both terms end just below bit 126. One loses digits only if it is too small to cancel. */
    const number a = magnitude_of(x), b = magnitude_of(y), c = magnitude_of(z);
    const number product = {a.digits * b.digits, a.exponent + b.exponent};
    const int exponent = (int)cg_max(product.exponent - 20, c.exponent - 73);
    const wide first = digits_at(product, exponent), second = digits_at(c, exponent);
    const bool negative = (x < 0) != (y < 0), adds = negative == (z < 0);
    if (!adds && first == second)
        return 0;
    const wide sum = adds ? first + second : first > second ? first - second : second - first;
    const double size = rounded((number){sum, exponent});
    return (first > second ? negative : z < 0) ? -size : size;
}
