/* The layout of a `Packed`: a right-hand operand that is stored for many products. cffi reads this
 * file too. */
#ifndef CG_PACK_PACKED_H
#define CG_PACK_PACKED_H

#include "core/problem.h"
#include "machine/machine.h"

typedef struct {
    cg_matrix matrix; /* k by n; the caller sets `data`, to `bytes` of zeros */
    ptrdiff_t k, n;
    ptrdiff_t bytes, alignment;
} cg_packed;

cg_packed cg_lay_out_packed(const cg_machine *machine, cg_type type, ptrdiff_t k, ptrdiff_t n);

/* Stores rows by cols of `from`, which has the same type, from element (i, j) on. */
void cg_fill_packed(const cg_machine *machine, const cg_packed *packed, cg_matrix from, ptrdiff_t i,
                    ptrdiff_t j, ptrdiff_t rows, ptrdiff_t cols);
/* Copies all of it to a plain matrix of the same type. */
void cg_unpack(const cg_machine *machine, const cg_packed *packed, cg_matrix to);

#endif
