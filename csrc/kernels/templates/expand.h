/* Turns a quantised matrix's words into floats, on any instruction set. */
#ifndef CG_EXPAND_H
#define CG_EXPAND_H

#include "core/quantised.h"
#include "kernels/elementwise/halves.h"

enum { FLOAT_LANES = VECTOR_BYTES / 4 };
_Static_assert(CG_QUANTISED_COLS * 4 == CG_LINE, "a panel's line of words is a cache line");

/* A walk down the rows of a panel. It starts at a block. */
typedef struct {
    const char *words, *sides;
    ptrdiff_t rows_left; /* in the group */
} block_walk;

CG_INLINE block_walk start_blocks(const cg_quantised *q, const char *place) {
    const ptrdiff_t within = (place - q->data) % q->panel_stride;
    const ptrdiff_t row = within / (CG_QUANTISED_COLS * q->bits / 8);
    return (block_walk){place, place - within + q->sides + row / q->group_rows * q->side_stride,
                        q->group_rows - row % q->group_rows};
}

CG_INLINE void pass_rows(block_walk *walk, const cg_quantised *q, int bits, ptrdiff_t rows) {
    walk->words += rows * (CG_QUANTISED_COLS * bits / 8);
    walk->rows_left -= rows;
    if (walk->rows_left <= 0) {
        walk->rows_left = q->group_rows;
        walk->sides += q->side_stride;
    }
}

/* A vector of a group's sides, from the nth on. */
CG_INLINE floats sides_at(const cg_quantised *q, const char *sides, ptrdiff_t nth) {
    if (q->side_type == CG_F32)
        return *(const any_floats *)(sides + 4 * nth);
#ifdef HAS_WIDENING_LOADS
    return floats_from_f16(sides + 2 * nth);
#else
    floats values = {0};
    for (int lane = 0; lane < FLOAT_LANES; lane++)
        values[lane] = float_of_f16(((const any_u16 *)sides)[nth + lane]);
    return values;
#endif
}

CG_INLINE floats offsets_at(const cg_quantised *q, const char *sides, ptrdiff_t column) {
    return q->has_offsets ? sides_at(q, sides, CG_QUANTISED_COLS + column) : (floats){0};
}

/* An integer's bits stay where they are, in the fraction of a float whose exponent makes their last
 * place 1. That takes fewer instructions than shifts and a conversion. A word's exponent is first
 * filled with ones, so that one mask picks both. These are for each nibble of half a word. */
typedef struct {
    ints ones, mask[4];
    floats excess[4];
} extraction;

CG_INLINE void start_extraction(extraction *e, int bits, int zero) {
    e->ones = (ints){0} + 0x7f800000;
    EACH (i, 4) {
        const float lead = (float)(1 << (23 - 4 * i));
        e->mask[i] = (ints){0} + (((1U << bits) - 1) << 4 * i | bits_of_float(lead));
        e->excess[i] = (floats){0} + (lead + (float)zero);
    }
    __asm__("" : "+m"(*e)); /* gcc would undo the sharing of the ones, and rebuild each constant */
}

/* u - zero for one row of a line. */
CG_INLINE floats integers_of(const extraction *e, ints words, int row) {
    const int nibble = row % 4 * 2 + row / 4;
    const ints filled = (nibble < 4 ? words : words >> 16) | e->ones;
    return (floats)(filled & e->mask[nibble % 4]) - e->excess[nibble % 4];
}

#endif
