/* The rules for a product's types and options. */
#include "core/rules.h"

#include <math.h>

#include "core/base.h"

static bool is_real_float(cg_type type) {
    return !cg_is_integer(type) && !cg_is_complex(type);
}

static bool is_signed_integer(cg_type type) {
    return cg_is_integer(type) && type != CG_BOOL && cg_signed_of(type) == type;
}

/* 0 for bool, 1 for integers, 2 for floats and 3 for complex numbers. */
static int rank_of(cg_type type) {
    return (type != CG_BOOL) + !cg_is_integer(type) + cg_is_complex(type);
}

bool cg_can_hold(cg_type target, cg_type source) {
    return rank_of(target) >= rank_of(source) &&
           (!cg_is_integer(target) || cg_size_of(target) >= cg_size_of(source));
}

/* Whether float32 has too few digits for it. */
static bool needs_double(cg_type type) {
    return cg_is_integer(type) ? cg_size_of(type) > 2 : cg_real_of(type) == CG_F64;
}

/* The promotion of a, b and float32. */
static cg_type widest_float(cg_type a, cg_type b) {
    const bool wide = needs_double(a) || needs_double(b);
    if (cg_is_complex(a) || cg_is_complex(b))
        return wide ? CG_C128 : CG_C64;
    return wide ? CG_F64 : CG_F32;
}

static cg_type promoted_integer(cg_type a, cg_type b) {
    if (is_signed_integer(a) == is_signed_integer(b))
        return cg_size_of(a) > cg_size_of(b) ? a : b;
    const cg_type with = is_signed_integer(a) ? a : b, without = is_signed_integer(a) ? b : a;
    if (cg_size_of(with) > cg_size_of(without))
        return with;
    return without == CG_U8    ? CG_I16
           : without == CG_U16 ? CG_I32
           : without == CG_U32 ? CG_I64
                               : CG_F64;
}

cg_type cg_promoted(cg_type a, cg_type b) {
    if (a == b || a == CG_BOOL || b == CG_BOOL)
        return a == CG_BOOL ? b : a;
    if (cg_is_integer(a) && cg_is_integer(b))
        return promoted_integer(a, b);
    if (cg_size_of(a) == 1 || cg_size_of(b) == 1) /* every float holds a byte */
        return cg_size_of(a) == 1 ? b : a;
    return widest_float(a, b);
}

static double largest_byte(cg_type type) {
    return type == CG_BOOL ? 1 : type == CG_I8 ? -INT8_MIN : UINT8_MAX;
}

cg_type cg_default_result(cg_type a, cg_type b, ptrdiff_t k, double alpha, double bias) {
    const ptrdiff_t size = cg_max(cg_size_of(a), cg_size_of(b));
    if (!cg_is_integer(a) || !cg_is_integer(b) || size > 2 || (a == CG_BOOL && b == CG_BOOL))
        return cg_promoted(a, b);
    if (size == 2)
        return CG_I64;
    const double sum = largest_byte(a) * largest_byte(b) * (double)k;
    return (k ? alpha * sum : 0) + bias > INT32_MAX ? CG_I64 : CG_I32;
}

cg_types cg_choose_types(cg_type a, cg_type b, cg_type result) {
    if (cg_is_integer(result)) {
        const cg_type sum = cg_size_of(result) <= 4 ? CG_I32 : CG_I64;
        return (cg_types){result, sum, sum};
    }
    if (cg_is_integer(a) && cg_is_integer(b))
        return (cg_types){result, is_signed_integer(a) || is_signed_integer(b) ? CG_I64 : CG_U64,
                          widest_float(result, result)};
    const cg_type sum = widest_float(widest_float(a, b), result);
    return (cg_types){result, sum, sum};
}

cg_types cg_types_like_numpy(cg_type a, cg_type b) {
    const cg_type result = cg_promoted(a, b);
    return cg_choose_types(result, result, result);
}

cg_fault cg_check_activation(cg_activation activation, cg_mode mode, cg_type result) {
    if (activation == CG_NO_ACTIVATION)
        return CG_ALLOWED;
    if (!is_real_float(result))
        return CG_ACTIVATION_NEEDS_FLOATS;
    return mode == CG_REPRODUCIBLE && activation != CG_RELU ? CG_ACTIVATION_NOT_REPRODUCIBLE
                                                            : CG_ALLOWED;
}

cg_fault cg_check_bias_type(cg_type bias, cg_type result) {
    if (bias == CG_BOOL || result == CG_BOOL)
        return CG_BIAS_WITH_BOOL;
    if (rank_of(bias) <= rank_of(result))
        return CG_ALLOWED;
    return is_real_float(bias) ? CG_DEPENDS_ON_VALUES : CG_BIAS_OF_HIGHER_KIND;
}

cg_fault cg_check_factor_type(cg_type factor, cg_type result, cg_type scale) {
    const bool may_overflow = cg_real_of(factor) == CG_F64 && cg_real_of(scale) == CG_F32;
    return may_overflow || rank_of(factor) > rank_of(result) ? CG_DEPENDS_ON_VALUES : CG_ALLOWED;
}

static cg_fault check_part(double value, cg_type result, cg_type scale) {
    if (result == CG_BOOL)
        return value == 0 || value == 1 ? CG_ALLOWED : CG_VALUE_NOT_0_OR_1;
    if (cg_is_integer(result))
        return fabs(value) < 0x1p63 && (double)(int64_t)value == value ? CG_ALLOWED
                                                                       : CG_VALUE_NOT_WHOLE;
    /* Halfway from float32's largest value to 2^128: from there on a value rounds to infinity. */
    const bool overflows = fabs(value) >= 0x1.ffffffp127 && !isinf(value);
    return overflows && cg_real_of(scale) == CG_F32 ? CG_VALUE_TOO_LARGE : CG_ALLOWED;
}

cg_fault cg_check_values(const double *parts, cg_type type, ptrdiff_t count, cg_type result,
                         cg_type scale) {
    const ptrdiff_t length = count * cg_reals_in(type);
    if (cg_is_complex(type) && !cg_is_complex(result))
        for (ptrdiff_t i = 1; i < length; i += 2)
            if (parts[i] != 0)
                return CG_VALUE_NOT_REAL;
    for (ptrdiff_t i = 0; i < length; i++) {
        const cg_fault fault = check_part(parts[i], result, scale);
        if (fault)
            return fault;
    }
    return CG_ALLOWED;
}
