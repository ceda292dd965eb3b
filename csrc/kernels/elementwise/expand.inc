/* Expands a panel of a quantised matrix into rows of floats. */
#include "kernels/templates/expand.h"
#include "system/fma.h"

/* The value is defined by one rounding, also where the kernels do without an FMA. */
CG_INLINE floats weights_of(floats scale, floats integers, floats offset, bool has_offsets) {
    if (FUSED || !has_offsets)
        return fma_floats(scale, integers, offset);
    for (int lane = 0; lane < FLOAT_LANES; lane++)
        offset[lane] = cg_fmaf(scale[lane], integers[lane], offset[lane]);
    return offset;
}

CG_INLINE void expand_blocks(const int bits, char *to, ptrdiff_t to_stride, const cg_quantised *q,
                             block_walk walk, ptrdiff_t blocks) {
    enum { VECTORS = CG_QUANTISED_COLS / FLOAT_LANES };
    extraction e;
    start_extraction(&e, bits, q->zero);
    const ptrdiff_t step = cg_min(q->group_rows, CG_BLOCK); /* rows that share their sides */
    for (ptrdiff_t left = blocks * CG_BLOCK; left > 0;
         left -= step, pass_rows(&walk, q, bits, step)) {
        floats scale[VECTORS], offset[VECTORS];
        EACH (v, VECTORS) {
            scale[v] = sides_at(q, walk.sides, v * FLOAT_LANES);
            offset[v] = offsets_at(q, walk.sides, v * FLOAT_LANES);
        }
#pragma GCC unroll 1
        for (ptrdiff_t line = 0; line < step * bits / 32; line++) {
            ints words[VECTORS];
            EACH (v, VECTORS)
                words[v] = ((const any_ints *)walk.words)[line * VECTORS + v];
            EACH (row, 32 / bits) {
                EACH (v, VECTORS)
                    ((any_floats *)to)[v] = weights_of(scale[v], integers_of(&e, words[v], row),
                                                       offset[v], q->has_offsets);
                to += to_stride;
            }
        }
    }
}

static void expand(char *to, ptrdiff_t to_stride, const cg_quantised *from, const char *place,
                   ptrdiff_t blocks) {
    const cg_quantised q = *from; /* which the stores then cannot seem to change */
    if (q.bits == 4)
        expand_blocks(4, to, to_stride, &q, start_blocks(&q, place), blocks);
    else
        expand_blocks(8, to, to_stride, &q, start_blocks(&q, place), blocks);
}
