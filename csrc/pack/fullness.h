/* Measures the lines of a product's operands, for the rule of core/fullness.h. */
#ifndef CG_PACK_FULLNESS_H
#define CG_PACK_FULLNESS_H

#include "core/fullness.h"
#include "core/views.h"
#include "pack/copy.h"

/* The least overlap of any row of a with any column of b, in a product without a stack. `sizes`
 * gets the root mean square of each of the m rows, and then of the n columns. */
double cg_least_overlap(const cg_problem *p, const cg_loops *loops, double *sizes);

/* Whether a few small samples of the operands suggest that all runs of their lines overlap. */
bool cg_looks_full(const cg_problem *p, const cg_loops *loops);

#endif
