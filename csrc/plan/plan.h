/* All that is decided about a product before it runs. Each part is made from those above it. */
#ifndef CG_PLAN_PLAN_H
#define CG_PLAN_PLAN_H

#include "plan/layout.h"

typedef struct cg_plan {
    cg_route route;
    cg_problem problem; /* the way round that the route has it */
    cg_division division;
    cg_blocks blocks;
    cg_layout layout;
    cg_update first,
        later; /* what the kernel does with the sums of the first run, and the others */
} cg_plan;

/* Reads neither operand. `axes` takes the stack if the product is transposed, and may be p's own.
 */
void cg_make_plan(cg_plan *plan, const cg_problem *p, cg_axis *axes, cg_bounds bounds,
                  const cg_machine *machine);
/* The same for a product without a stack, given the plan of one that differs only in its data. */
void cg_reuse_plan(cg_plan *plan, const cg_plan *earlier, const cg_problem *p);

CG_INLINE int cg_count_threads(const cg_plan *plan) {
    return plan->division.member_threads * plan->division.slice_threads * plan->blocks.threads;
}

/* The first update, where the kernel updates out itself. */
CG_INLINE cg_update cg_update_by(cg_type sum, const void *alpha, const void *beta) {
    const bool overwrite = cg_equals(sum, beta, 0);
    return (cg_update){cg_scalar_at(sum, alpha),
                       overwrite ? cg_scalar_of(sum, 0) : cg_scalar_at(sum, beta), overwrite};
}

/* The same, where it stores plain sums. Adding -0 changes nothing, not even a zero's sign. */
CG_INLINE cg_update cg_plain_update(cg_type sum) {
    return (cg_update){cg_scalar_of(sum, 1), cg_scalar_of(sum, -0.0), true};
}

#endif
