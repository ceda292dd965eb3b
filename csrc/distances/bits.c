/* Turns points of any type and layout into words of bits. */
#include "distances/bits.h"

#include "pack/copy.h"

enum { WORD = sizeof(uint32_t), WORD_BITS = 32 };

void cg_flags_as_words(const cg_loops *loops, char *to, ptrdiff_t to_stride, cg_matrix points,
                       ptrdiff_t count, ptrdiff_t d) {
    if (cg_are_rows_of_bytes(&points)) {
        loops->bits_along(to, to_stride, points.data, points.col_stride, count, d);
        return;
    }
    /* Where points lie side by side, a piece has to take several, so that it reads whole lines. */
    const ptrdiff_t fewest = cg_runs_along_rows(&points, d, count) ? cg_min(count, 32) : 1;
    const ptrdiff_t width = cg_min(d, cg_round_down(CG_PIECE / fewest, WORD_BITS));
    const ptrdiff_t height = CG_PIECE / width;
    cg_piece bools;
    for (ptrdiff_t i = 0; i < count; i += height)
        for (ptrdiff_t p = 0; p < d; p += width) {
            const ptrdiff_t high = cg_min(height, count - i), wide = cg_min(width, d - p);
            cg_copy(loops, cg_transposed(cg_row_major(bools.bytes, CG_BOOL, wide)),
                    cg_from(points, p, i), wide, high);
            loops->bits_along(to + i * to_stride + p / WORD_BITS * WORD, to_stride, bools.bytes,
                              wide, high, wide);
        }
}

void cg_bytes_as_words(const cg_loops *loops, char *to, ptrdiff_t to_stride, cg_matrix points,
                       ptrdiff_t count, ptrdiff_t d) {
    for (ptrdiff_t i = 0; d % WORD && i < count; i++)
        memset(to + i * to_stride + d / WORD * WORD, 0, WORD);
    cg_copy(loops, cg_transposed(cg_row_major(to, CG_U8, to_stride)), points, d, count);
}
