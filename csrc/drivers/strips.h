/* Sets up and makes the kernel calls for a block. */
#ifndef CG_DRIVERS_STRIPS_H
#define CG_DRIVERS_STRIPS_H

#include "plan/plan.h"

/* Sets every field but those that the cg_aim functions and cg_multiply_rows set. */
void cg_start_tiles(const cg_plan *plan, cg_tiles *tiles);
/* These point `tiles` at an operand: at m itself, or at its copy in `packed` if there is one. */
void cg_aim_a(const cg_plan *plan, cg_tiles *tiles, const cg_matrix *m, const char *packed);
void cg_aim_b(const cg_plan *plan, cg_tiles *tiles, const cg_matrix *m, const char *packed);
void cg_aim_c(cg_tiles *tiles, const cg_matrix *m);
/* Adds rows by cols of m to what the kernel is to fetch ahead. */
void cg_expect(cg_lookahead *ahead, cg_matrix m, ptrdiff_t rows, ptrdiff_t cols);
/* Starts on what is expected, at a rate that gets through it within such a block. */
void cg_pace(const cg_plan *plan, cg_tiles *tiles, ptrdiff_t rows, ptrdiff_t depth);
/* Multiplies rows by `depth` of a with tiles->cols of b. `first` says that c has no sums yet. */
void cg_multiply_rows(const cg_plan *plan, cg_tiles *tiles, ptrdiff_t rows, ptrdiff_t depth,
                      bool first);
cg_tiles_fn *cg_kernel_entry(const cg_plan *plan);

/* A last strip of one or two rows has too few chains, so it evens out with the one before. These
 * give the number of whole strips, and the height of the next of the others. */
CG_INLINE ptrdiff_t cg_whole_strips(const cg_plan *plan, ptrdiff_t rows) {
    const ptrdiff_t mr = plan->blocks.mr, rest = cg_mod(rows, mr);
    return cg_div(rows, mr) -
           (plan->route.form != CG_FORM_DOT && rows > mr && rest && 2 * rest <= mr);
}

CG_INLINE ptrdiff_t cg_edge_strip(ptrdiff_t rows_left, ptrdiff_t mr) {
    return rows_left > mr ? (rows_left + 1) / 2 : rows_left;
}

/* Whether the small path copies members, `apart` bytes from each other, as one wide matrix. */
CG_INLINE bool cg_stages_side_by_side(const cg_matrix *m, ptrdiff_t rows, ptrdiff_t cols,
                                      ptrdiff_t apart) {
    return apart && !cg_is_scattered(m) && rows > 1 && apart != rows * m->row_stride &&
           (cols == 1 || apart == cols * m->col_stride);
}

#endif
