/* Points as the words of bits that CG_UNEQUAL_BITS compares. */
#ifndef CG_DISTANCES_BITS_H
#define CG_DISTANCES_BITS_H

#include "core/matrix.h"
#include "kernels/loops.h"

/* `points` is d by count, and may have panels. Each becomes a row of 32-bit words, whose last one
 * is filled up with zeros. The first function sets a bit for each value that is not 0, and the
 * second takes the low byte of each whole number. */
void cg_flags_as_words(const cg_loops *loops, char *to, ptrdiff_t to_stride, cg_matrix points,
                       ptrdiff_t count, ptrdiff_t d);
void cg_bytes_as_words(const cg_loops *loops, char *to, ptrdiff_t to_stride, cg_matrix points,
                       ptrdiff_t count, ptrdiff_t d);

/* Whether each point is a row of adjacent bytes. */
CG_INLINE bool cg_are_rows_of_bytes(const cg_matrix *points) {
    return cg_size_of(points->type) == 1 && points->row_stride == 1 && !points->panel_cols;
}

#endif
