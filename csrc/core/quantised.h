/* How a quantised matrix is stored. cffi reads this file too.
 *
 * It stands for the float32 values fma(scale, u - zero, offset). Each u has `bits` bits and no
 * sign, and a group of a column's rows shares a scale and an offset. A panel holds sixteen columns:
 *
 *   lines of 16 words, one for each column | for each group: 16 scales, then any 16 offsets
 *
 * Byte i of a word is row i of its line. With 4 bits that is the byte's low half, and its high half
 * is row 4 + i. So a mask leaves four rows in a lane, as the integer instructions want them.
 * Zeros fill the last block of rows, with the sides of all its groups, and the last panel. */
#ifndef CG_CORE_QUANTISED_H
#define CG_CORE_QUANTISED_H

#include "core/types.h"

/* The rows of a block, and the columns of a panel. A group is half a block, or whole blocks. */
enum { CG_BLOCK = 32, CG_HALF_BLOCK = 16, CG_QUANTISED_COLS = 16 };

typedef struct cg_quantised {
    const char *data;
    ptrdiff_t panel_stride;
    int bits, zero;
    ptrdiff_t group_rows, groups;
    /* Scales and offsets are the sides: their type (F16 or F32), where in a panel they start, and
     * the bytes from one group's to the next. */
    cg_type side_type;
    ptrdiff_t sides, side_stride;
    bool has_offsets;
} cg_quantised;

#endif
