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

CG_INLINE ptrdiff_t cg_size_of(cg_type type) {
    static const int8_t sizes[CG_TYPE_COUNT] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8, 8, 16};
    return sizes[type];
}

CG_INLINE bool cg_is_integer(cg_type type) {
    return type <= CG_U64;
}

CG_INLINE bool cg_is_complex(cg_type type) {
    return type >= CG_C64;
}

/* The type of a complex number's parts; any other type itself. */
CG_INLINE cg_type cg_real_of(cg_type type) {
    return type == CG_C64 ? CG_F32 : type == CG_C128 ? CG_F64 : type;
}

CG_INLINE ptrdiff_t cg_reals_in(cg_type type) {
    return cg_is_complex(type) ? 2 : 1;
}

/* Modulo 2^bits, a signed and an unsigned integer of one width are the same thing. */
CG_INLINE cg_type cg_signed_of(cg_type type) {
    return type == CG_U8 || type == CG_U16 || type == CG_U32 || type == CG_U64 ? type - 1 : type;
}

#endif
