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
    cg_quantised quantised; /* if the matrix is */
} cg_packed;

cg_packed cg_lay_out_packed(const cg_machine *machine, cg_type type, ptrdiff_t k, ptrdiff_t n);
/* The same for panels of a given width, in which `group` rows lie together. */
cg_packed cg_lay_out_panels(const cg_machine *machine, cg_type type, ptrdiff_t k, ptrdiff_t n,
                            int width, int group);

/* Stores rows by cols of `from`, which is not scattered, from element (i, j) on. */
void cg_fill_packed(const cg_machine *machine, cg_packed *packed, cg_matrix from, ptrdiff_t i,
                    ptrdiff_t j, ptrdiff_t rows, ptrdiff_t cols);
/* Copies `rows` rows, from row `top` on, to a plain matrix of the same type. */
void cg_unpack(const cg_machine *machine, const cg_packed *packed, cg_matrix to, ptrdiff_t top,
               ptrdiff_t rows);
/* The same for `count` of its columns, which become those of `to`. */
void cg_unpack_columns(const cg_machine *machine, const cg_packed *packed, cg_matrix to,
                       const ptrdiff_t *columns, ptrdiff_t count);

/* Lays out a quantised matrix. The caller has set k and n, and in `quantised` the fields that are
 * no places: bits, zero, group_rows, groups, side_type and has_offsets. */
void cg_lay_out_quantised(const cg_machine *machine, cg_packed *packed);
/* Gives it `bytes` of zeros. It then points into itself, and may not be moved. */
void cg_place_quantised(cg_packed *packed, char *memory);
/* Its scales or its offsets, to be filled or unpacked like any matrix. */
cg_packed cg_sides_of(const cg_packed *packed, bool offsets);
/* Notes how large its values can be, once the scales and the offsets are filled in. */
void cg_bound_quantised(const cg_machine *machine, cg_packed *packed);
/* Copies its integers from or to rows by cols of a matrix of bytes, from element (i, j) on. */
void cg_exchange_integers(const cg_packed *packed, cg_matrix plain, bool storing, ptrdiff_t i,
                          ptrdiff_t j, ptrdiff_t rows, ptrdiff_t cols);

#endif
