/* The element types, and what a kernel can do with two lines of them. cffi reads this file too. */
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

/* How a row of a and a column of b become one sum. Each is the same either way round, and pairs of
 * zeros leave it as it is. */
typedef enum {
    CG_SUM_OF_PRODUCTS,
    CG_ANY_PRODUCT, /* 1 if any product is not zero; it serves a sum of products into bools too */
    /* The distances. All but the last two are made in F32 or F64. */
    CG_SQUARED_DIFFERENCES,
    CG_LENGTH_OF_DIFFERENCE, /* their root; k has to be at most one run */
    CG_ABSOLUTE_DIFFERENCES,
    CG_LARGEST_DIFFERENCE, /* passes over NaN; alpha has to be 1, and beta 0 */
    CG_UNEQUAL_ELEMENTS,   /* their number; NaN equals nothing */
    CG_UNEQUAL_BYTES,      /* their number, in I32 words */
    CG_UNEQUAL_BITS,       /* their number, in I32 words */
} cg_operation;

#endif
