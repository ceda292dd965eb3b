/* Arithmetic on sizes, facts about types, and the attributes that every file uses. */
#ifndef CG_CORE_BASE_H
#define CG_CORE_BASE_H

#include <stdint.h>
#include <string.h>

#include "core/types.h"

#define CG_INLINE static inline __attribute__((always_inline, unused))
#define CG_NOINLINE static __attribute__((noinline))

/* The spacing of prefetches and of counters that threads share. A longer real line does no harm. */
enum { CG_LINE = 64, CG_KIB = 1024, CG_MIB = 1024 * 1024 };

CG_INLINE ptrdiff_t cg_min(ptrdiff_t x, ptrdiff_t y) {
    return x < y ? x : y;
}

CG_INLINE ptrdiff_t cg_max(ptrdiff_t x, ptrdiff_t y) {
    return x > y ? x : y;
}

CG_INLINE ptrdiff_t cg_clamp(ptrdiff_t x, ptrdiff_t low, ptrdiff_t high) {
    return cg_max(low, cg_min(x, high));
}

CG_INLINE ptrdiff_t cg_abs(ptrdiff_t x) {
    return x < 0 ? -x : x;
}

/* x / y. Up to Cascade Lake, 64 bits take three times as long as 32, which shows in a plan. */
CG_INLINE ptrdiff_t cg_div(ptrdiff_t x, ptrdiff_t y) {
#ifndef __clang__ /* which does this by itself */
    if (!__builtin_constant_p(y) && __builtin_expect((size_t)(x | y) <= UINT32_MAX, 1))
        return (uint32_t)x / (uint32_t)y;
#endif
    return x / y;
}

CG_INLINE ptrdiff_t cg_mod(ptrdiff_t x, ptrdiff_t y) {
    return x - cg_div(x, y) * y;
}

CG_INLINE ptrdiff_t cg_ceil_div(ptrdiff_t x, ptrdiff_t y) {
    return cg_div(x, y) + (cg_mod(x, y) != 0);
}

CG_INLINE ptrdiff_t cg_round_up(ptrdiff_t x, ptrdiff_t unit) {
    return cg_ceil_div(x, unit) * unit;
}

/* Rounds down, but not below one unit. */
CG_INLINE ptrdiff_t cg_round_down(ptrdiff_t x, ptrdiff_t unit) {
    return cg_max(cg_div(x, unit), 1) * unit;
}

CG_INLINE bool cg_are_coprime(ptrdiff_t x, ptrdiff_t y) {
    while (y) {
        const ptrdiff_t rest = x % y;
        x = y;
        y = rest;
    }
    return x == 1;
}

typedef enum { CG_INTEGER_KIND, CG_HALF_KIND, CG_FLOAT_KIND, CG_COMPLEX_KIND } cg_type_kind;

/* Nothing depends on the order of cg_type: a new type needs only its row here. */
static const struct {
    uint8_t size, kind;
    uint8_t real;     /* the type of a complex number's parts; any other type itself */
    uint8_t signless; /* modulo 2^bits, a signed and an unsigned integer are the same type */
} CG_TRAITS[CG_TYPE_COUNT] = {
    [CG_BOOL] = {1, CG_INTEGER_KIND, CG_BOOL, CG_BOOL},
    [CG_I8] = {1, CG_INTEGER_KIND, CG_I8, CG_I8},
    [CG_U8] = {1, CG_INTEGER_KIND, CG_U8, CG_I8},
    [CG_I16] = {2, CG_INTEGER_KIND, CG_I16, CG_I16},
    [CG_U16] = {2, CG_INTEGER_KIND, CG_U16, CG_I16},
    [CG_I32] = {4, CG_INTEGER_KIND, CG_I32, CG_I32},
    [CG_U32] = {4, CG_INTEGER_KIND, CG_U32, CG_I32},
    [CG_I64] = {8, CG_INTEGER_KIND, CG_I64, CG_I64},
    [CG_U64] = {8, CG_INTEGER_KIND, CG_U64, CG_I64},
    [CG_F16] = {2, CG_HALF_KIND, CG_F16, CG_F16},
    [CG_BF16] = {2, CG_HALF_KIND, CG_BF16, CG_BF16},
    [CG_F32] = {4, CG_FLOAT_KIND, CG_F32, CG_F32},
    [CG_F64] = {8, CG_FLOAT_KIND, CG_F64, CG_F64},
    [CG_C64] = {8, CG_COMPLEX_KIND, CG_F32, CG_C64},
    [CG_C128] = {16, CG_COMPLEX_KIND, CG_F64, CG_C128},
};

CG_INLINE ptrdiff_t cg_size_of(cg_type type) {
    return CG_TRAITS[type].size;
}

/* bool counts as one. */
CG_INLINE bool cg_is_integer(cg_type type) {
    return CG_TRAITS[type].kind == CG_INTEGER_KIND;
}

CG_INLINE bool cg_is_complex(cg_type type) {
    return CG_TRAITS[type].kind == CG_COMPLEX_KIND;
}

/* Whether it is a float or complex type in which sums are made, so not a half. */
CG_INLINE bool cg_is_full_float(cg_type type) {
    return CG_TRAITS[type].kind == CG_FLOAT_KIND || cg_is_complex(type);
}

CG_INLINE cg_type cg_real_of(cg_type type) {
    return (cg_type)CG_TRAITS[type].real;
}

CG_INLINE ptrdiff_t cg_reals_in(cg_type type) {
    return cg_is_complex(type) ? 2 : 1;
}

CG_INLINE cg_type cg_signed_of(cg_type type) {
    return (cg_type)CG_TRAITS[type].signless;
}

CG_INLINE bool cg_is_distance(cg_operation operation) {
    return operation != CG_SUM_OF_PRODUCTS && operation != CG_ANY_PRODUCT;
}

#endif
