/* How many levels of Strassen's method pay, in mode "fast". */
#ifndef CG_PLAN_LEVELS_H
#define CG_PLAN_LEVELS_H

#include "kernels/additions.h"
#include "plan/plan.h"

/* The levels whose products form one batch. Each further one repeats the batch seven times. */
enum { CG_MAX_INNER = 2 };

/* Up to `most`; 0 for none. */
int cg_paying_levels(const cg_plan *whole, const cg_machine *machine, int most);
/* How many of the levels can be inner ones, or -1 if not even one product has room. */
int cg_inner_levels(const cg_plan *whole, int levels);

/* A leaf has whole vectors across, and whole panels of a b that has them. */
CG_INLINE ptrdiff_t cg_leaf_unit(const cg_plan *whole) {
    return whole->problem.b.panel_cols ? whole->problem.b.panel_cols : whole->route.kernel->lanes;
}

/* The room for a member's sums, where they cannot go to out. */
CG_INLINE ptrdiff_t cg_total_bytes(const cg_plan *whole) {
    return whole->route.direct ? 0
                               : whole->problem.m * whole->problem.n * whole->route.kernel->word;
}

#endif
