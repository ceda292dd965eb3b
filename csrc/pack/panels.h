/* Copies of operands in a kernel's words. */
#ifndef CG_PACK_PANELS_H
#define CG_PACK_PANELS_H

#include "pack/copy.h"
#include "plan/plan.h"

/* These two pack in the format of the plan's kernel, with its side data, and with the plan's
 * strides. rows by k of a become rows of words. */
void cg_pack_a(const cg_plan *plan, char *to, const cg_matrix *from, ptrdiff_t rows, ptrdiff_t k);
/* k by cols of b become panels, or for the dot form a row of words for each column. */
void cg_pack_b(const cg_plan *plan, char *to, const cg_matrix *from, ptrdiff_t k, ptrdiff_t cols);
/* k by cols of b, into rows of words that run across k. */
void cg_pack_slab(const cg_kernel *kernel, char *to, ptrdiff_t row_stride, cg_matrix from,
                  ptrdiff_t k, ptrdiff_t cols);
/* Bools, into rows of words that run as its own do. `along_k` says whether k runs along those. */
void cg_pack_bits(const cg_loops *loops, char *to, ptrdiff_t to_stride, cg_matrix from,
                  ptrdiff_t rows, ptrdiff_t cols, bool along_k);

#endif
