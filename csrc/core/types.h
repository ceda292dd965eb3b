/* The element types. cffi reads this file too. */
#ifndef CG_CORE_TYPES_H
#define CG_CORE_TYPES_H

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    CG_BOOL,
    CG_I8,
    CG_U8,
    CG_I16,
    CG_U16,
    CG_I32,
    CG_U32,
    CG_I64,
    CG_U64,
    CG_F16,
    CG_BF16,
    CG_F32,
    CG_F64,
    CG_C64,
    CG_C128,
    CG_TYPE_COUNT
} cg_type;

#endif
