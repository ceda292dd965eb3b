/* Conversions between element types, as loops for the compiler to vectorise. */
#include "halves.h"

#define CONVERTER(name, to_type, from_type, expression)                                            \
    static void name(void *restrict to, const void *restrict from, ptrdiff_t count) {              \
        for (ptrdiff_t i = 0; i < count; i++) {                                                    \
            const from_type x = ((const from_type *)from)[i];                                      \
            ((to_type *)to)[i] = (to_type)(expression);                                            \
        }                                                                                          \
    }

/* Every integer type becomes every type that a kernel takes. */
#define FROM_INTEGER(name, type, value)                                                            \
    CONVERTER(name##_to_i8, any_u8, type, value)                                                   \
    CONVERTER(name##_to_i16, any_u16, type, value)                                                 \
    CONVERTER(name##_to_i32, any_u32, type, value)                                                 \
    CONVERTER(name##_to_i64, any_u64, type, value)                                                 \
    CONVERTER(name##_to_f32, any_f32, type, value)                                                 \
    CONVERTER(name##_to_f64, any_f64, type, value)
FROM_INTEGER(flag, any_u8, x != 0)
FROM_INTEGER(i8, any_i8, x)
FROM_INTEGER(u8, any_u8, x)
FROM_INTEGER(i16, any_i16, x)
FROM_INTEGER(u16, any_u16, x)
FROM_INTEGER(i32, any_i32, x)
FROM_INTEGER(u32, any_u32, x)
FROM_INTEGER(i64, any_i64, x)
FROM_INTEGER(u64, any_u64, x)

/* A float becomes an integer only if it is whole: as a bias that fits in int64, or as the low byte
 * of a value that fits in int32. */
#define FROM_FLOAT(name, type, value)                                                              \
    CONVERTER(name##_to_i8, any_u8, type, (int32_t)(value))                                        \
    CONVERTER(name##_to_i32, any_u32, type, (int64_t)(value))                                      \
    CONVERTER(name##_to_i64, any_u64, type, (int64_t)(value))                                      \
    CONVERTER(name##_to_f32, any_f32, type, value)                                                 \
    CONVERTER(name##_to_f64, any_f64, type, value)
FROM_FLOAT(f16, any_u16, float_of_f16(x))
FROM_FLOAT(bf16, any_u16, float_of_bf16(x))
FROM_FLOAT(f32, any_f32, x)
FROM_FLOAT(f64, any_f64, x)

/* Any value but 0 is true, NaN too. Both half types have their sign in the same place. */
CONVERTER(i8_to_flag, any_u8, any_u8, x != 0)
CONVERTER(i16_to_flag, any_u8, any_u16, x != 0)
CONVERTER(i32_to_flag, any_u8, any_u32, x != 0)
CONVERTER(i64_to_flag, any_u8, any_u64, x != 0)
CONVERTER(half_to_flag, any_u8, any_u16, (x & INT16_MAX) != 0)
CONVERTER(f32_to_flag, any_u8, any_f32, x != 0)
CONVERTER(f64_to_flag, any_u8, any_f64, x != 0)

/* Sums become narrow results. */
CONVERTER(f32_to_f16, any_u16, any_f32, f16_of_float(x))
CONVERTER(f32_to_bf16, any_u16, any_f32, bf16_of_float(x))
CONVERTER(f64_to_f16, any_u16, any_f64, f16_of_float(odd_float_of_double(x)))
CONVERTER(f64_to_bf16, any_u16, any_f64, bf16_of_float(odd_float_of_double(x)))

#ifdef HAS_WIDENING_LOADS
static void widen_f16(void *restrict to, const void *restrict from, ptrdiff_t count) {
    enum { LANES = VECTOR_BYTES / 4 };
    const ptrdiff_t whole = count / LANES * LANES;
    for (ptrdiff_t i = 0; i < whole; i += LANES)
        *(any_floats *)((any_f32 *)to + i) = floats_from_f16((const char *)from + 2 * i);
    f16_to_f32((any_f32 *)to + whole, (const any_u16 *)from + whole, count - whole);
}

static void narrow_f16(void *restrict to, const void *restrict from, ptrdiff_t count) {
    enum { LANES = VECTOR_BYTES / 4 };
    const ptrdiff_t whole = count / LANES * LANES;
    for (ptrdiff_t i = 0; i < whole; i += LANES)
        store_as_f16((char *)to + 2 * i, *(const any_floats *)((const any_f32 *)from + i));
    f32_to_f16((any_u16 *)to + whole, (const any_f32 *)from + whole, count - whole);
}
#else
#define widen_f16 f16_to_f32
#define narrow_f16 f32_to_f16
#endif

#define TO_WIDE(name)                                                                              \
    [CG_I8] = name##_to_i8, [CG_I32] = name##_to_i32, [CG_I64] = name##_to_i64,                    \
    [CG_F64] = name##_to_f64
#define TO_FLOAT(name) TO_WIDE(name), [CG_F32] = name##_to_f32
#define TO_ALL(name) TO_FLOAT(name), [CG_I16] = name##_to_i16
#define CONVERTERS                                                                                 \
    {                                                                                              \
        [CG_BOOL] = {TO_ALL(flag)},                                                                \
        [CG_I8] = {TO_ALL(i8), [CG_BOOL] = i8_to_flag},                                            \
        [CG_U8] = {TO_ALL(u8), [CG_BOOL] = i8_to_flag},                                            \
        [CG_I16] = {TO_ALL(i16), [CG_BOOL] = i16_to_flag},                                         \
        [CG_U16] = {TO_ALL(u16), [CG_BOOL] = i16_to_flag},                                         \
        [CG_I32] = {TO_ALL(i32), [CG_BOOL] = i32_to_flag},                                         \
        [CG_U32] = {TO_ALL(u32), [CG_BOOL] = i32_to_flag},                                         \
        [CG_I64] = {TO_ALL(i64), [CG_BOOL] = i64_to_flag},                                         \
        [CG_U64] = {TO_ALL(u64), [CG_BOOL] = i64_to_flag},                                         \
        [CG_F16] = {TO_WIDE(f16), [CG_BOOL] = half_to_flag, [CG_F32] = widen_f16},                 \
        [CG_BF16] = {TO_FLOAT(bf16), [CG_BOOL] = half_to_flag},                                    \
        [CG_F32] = {TO_FLOAT(f32), [CG_BOOL] = f32_to_flag, [CG_F16] = narrow_f16,                 \
                    [CG_BF16] = f32_to_bf16},                                                      \
        [CG_F64] = {TO_FLOAT(f64), [CG_BOOL] = f64_to_flag, [CG_F16] = f64_to_f16,                 \
                    [CG_BF16] = f64_to_bf16},                                                      \
    }
