/* Single values, such as alpha and beta, in the types that sums have. */
#ifndef CG_CORE_SCALARS_H
#define CG_CORE_SCALARS_H

#include "core/base.h"

/* A real number of type I32, I64, F32 or F64. */
typedef union {
    uint32_t i32;
    uint64_t i64;
    float f32;
    double f64;
} cg_scalar;

CG_INLINE cg_scalar cg_scalar_of(cg_type type, double value) {
    switch (cg_real_of(type)) {
    case CG_F32: return (cg_scalar){.f32 = (float)value};
    case CG_F64: return (cg_scalar){.f64 = value};
    case CG_I32: return (cg_scalar){.i32 = (uint32_t)(int32_t)value};
    default: return (cg_scalar){.i64 = (uint64_t)(int64_t)value};
    }
}

/* Reads a value of a 32- or 64-bit type, or the real part of a complex one. */
CG_INLINE cg_scalar cg_scalar_at(cg_type type, const void *value) {
    cg_scalar scalar = {.i64 = 0};
    if (cg_size_of(cg_real_of(type)) == 4)
        memcpy(&scalar, value, 4);
    else
        memcpy(&scalar, value, 8);
    return scalar;
}

/* The same as a double, which tells 0 and 1 from every other value. */
CG_INLINE double cg_real_at(cg_type type, const void *value) {
    cg_scalar scalar = cg_scalar_at(type, value);
    switch (cg_real_of(type)) {
    case CG_F32: return scalar.f32;
    case CG_F64: return scalar.f64;
    case CG_I32: return scalar.i32;
    default: return (double)scalar.i64;
    }
}

CG_INLINE bool cg_is_real(cg_type type, const void *value) {
    return !cg_is_complex(type) ||
           cg_real_at(type, (const char *)value + cg_size_of(type) / 2) == 0;
}

CG_INLINE bool cg_equals(cg_type type, const void *value, double real) {
    return cg_real_at(type, value) == real && cg_is_real(type, value);
}

#endif
