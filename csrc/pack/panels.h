/* Copies of operands in a kernel's words. */
#ifndef CG_PACK_PANELS_H
#define CG_PACK_PANELS_H

#include "kernels/kernel.h"
#include "pack/copy.h"

/* What an operand is packed into: one kernel's words, of its a_type or its b_type. */
typedef struct {
    const cg_kernel *kernel;
    cg_type type;
} cg_format;

CG_INLINE cg_format cg_format_of_a(const cg_kernel *kernel) {
    return (cg_format){kernel, kernel->a_type};
}

CG_INLINE cg_format cg_format_of_b(const cg_kernel *kernel) {
    return (cg_format){kernel, kernel->b_type};
}

/* rows by k, into rows of words. */
void cg_pack_rows(cg_format format, char *to, ptrdiff_t row_stride, cg_matrix from, ptrdiff_t rows,
                  ptrdiff_t k);
/* k by cols of b, into rows of words that run across k. */
void cg_pack_slab(const cg_kernel *kernel, char *to, ptrdiff_t row_stride, cg_matrix from,
                  ptrdiff_t k, ptrdiff_t cols);
/* k by cols of b, into panels nr wide. */
void cg_pack_panels(const cg_kernel *kernel, char *to, ptrdiff_t panel_stride, cg_matrix from,
                    ptrdiff_t k, ptrdiff_t cols);
/* Bools, into rows of words that run as its own do. `along_k` says whether k runs along those. */
void cg_pack_bits(const cg_loops *loops, char *to, ptrdiff_t to_stride, cg_matrix from,
                  ptrdiff_t rows, ptrdiff_t cols, bool along_k);

#endif
