/* Copies to and from matrices that are scattered over a tensor's axes. */
#ifndef CG_PACK_SCATTER_H
#define CG_PACK_SCATTER_H

#include "pack/copy.h"

/* The case of cg_copy in which one of the two is scattered. The other has no panels. */
void cg_copy_scattered(const cg_loops *loops, const cg_matrix *to, const cg_matrix *from,
                       ptrdiff_t rows, ptrdiff_t cols);

#endif
