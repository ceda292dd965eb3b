/* Turns a quantised matrix's words into floats, on any instruction set. */
#ifndef CG_EXPAND_H
#define CG_EXPAND_H

#include "core/quantised.h"
#include "kernels/elementwise/halves.h"

enum { FLOAT_LANES = VECTOR_BYTES / 4 };
_Static_assert(CG_QUANTISED_COLS * 4 == CG_LINE, "a panel's line of words is a cache line");

/* A walk down the blocks of a panel. */
typedef struct {
    const char *words, *sides;
    ptrdiff_t blocks_left; /* in the group */
} block_walk;

CG_INLINE block_walk start_blocks(const cg_quantised *q, const char *place) {
    const ptrdiff_t row_bytes = CG_QUANTISED_COLS * q->bits / 8;
    const ptrdiff_t within = (place - q->data) % q->panel_stride;
    const ptrdiff_t block = within / (CG_BLOCK * row_bytes);
    return (block_walk){place, place - within + q->sides + block / q->group_blocks * q->side_stride,
                        q->group_blocks - block % q->group_blocks};
}

CG_INLINE void next_block(block_walk *walk, const cg_quantised *q, int bits) {
    walk->words += bits * CG_LINE;
    if (!--walk->blocks_left) {
        walk->blocks_left = q->group_blocks;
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

/* u - zero for one row of a line. The bits stay where they are, in the fraction of a float whose
 * exponent makes their last place 1. That takes fewer instructions than shifts and a conversion. */
CG_INLINE floats integers_of(ints words, int bits, int row, float zero) {
    const int place = row % 4 * 8 + row / 4 * 4, shift = place % 16;
    const float lead = (float)(1 << (23 - shift));
    const ints own = (place < 16 ? words : words >> 16) & (((1U << bits) - 1) << shift);
    return (floats)(own | bits_of_float(lead)) - (lead + zero);
}

#endif
