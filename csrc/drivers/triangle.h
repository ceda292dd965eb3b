/* The kernel calls for a block of which only a triangle is wanted. */
#ifndef CG_DRIVERS_TRIANGLE_H
#define CG_DRIVERS_TRIANGLE_H

#include "plan/plan.h"

/* Like cg_multiply_rows, for the problem's triangle, or the upper one if that is to be mirrored.
 * The first row meets the diagonal in the column `diagonal`, which may lie outside the block. */
void cg_multiply_triangle(const cg_plan *plan, cg_tiles *tiles, ptrdiff_t diagonal, ptrdiff_t rows,
                          ptrdiff_t depth, bool first);

#endif
