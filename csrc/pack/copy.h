/* Copies between matrices of any strides and types. */
#ifndef CG_PACK_COPY_H
#define CG_PACK_COPY_H

#include "core/matrix.h"
#include "kernels/loops.h"

/* Conversions pass through buffers of this size on the stack, so that they stay in L1. A few are
 * live at once, which runtime/stack_room.c allows for. */
enum { CG_PIECE = 4 * CG_KIB };
typedef struct {
    _Alignas(CG_LINE) char bytes[CG_PIECE];
} cg_piece;

/* Copies rows by cols elements, converting type, byte order and conjugation, and expanding what is
 * quantised. The two matrices do not overlap, `to` has no panels, and at most one is scattered. */
void cg_copy(const cg_loops *loops, cg_matrix to, cg_matrix from, ptrdiff_t rows, ptrdiff_t cols);

/* The same into dense rows of the same type, with little to pay for a small matrix. */
void cg_gather(const cg_loops *loops, char *to, const char *from, cg_type type,
               ptrdiff_t row_stride, ptrdiff_t col_stride, ptrdiff_t rows, ptrdiff_t cols);

/* Returns rows by cols of m as one line of `type`: m's own memory if it is that, else `buffer`. */
const char *cg_read(const cg_loops *loops, cg_piece *buffer, cg_type type, cg_matrix m,
                    ptrdiff_t rows, ptrdiff_t cols);

#endif
