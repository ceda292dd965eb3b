/* Where finished sums go: through alpha, beta, bias and the activation, to out's own type. */
#ifndef CG_OUTPUT_EPILOGUE_H
#define CG_OUTPUT_EPILOGUE_H

#include "pack/copy.h"
#include "plan/plan.h"

/* out = activation(alpha * sums + beta * out + bias). Sums without data count as an empty sum. */
void cg_epilogue(const cg_loops *loops, const cg_problem *p, cg_matrix sums);
/* out = activation(total + bias), where total may be out itself. */
void cg_epilogue_of_scaled(const cg_loops *loops, const cg_problem *p, cg_matrix total);
/* Whichever of the two the plan calls for, once the kernel's sums `c` are complete for rows by cols
 * of p's result from (i, j) on. Where p has a consumer, that takes them instead. */
void cg_output_sums(const cg_plan *plan, const cg_problem *p, ptrdiff_t i, ptrdiff_t j,
                    ptrdiff_t rows, ptrdiff_t cols, cg_matrix c);
/* The kernel's sums, in scratch. */
cg_matrix cg_kernel_sums(const cg_plan *plan, char *data, ptrdiff_t row_stride);

#endif
