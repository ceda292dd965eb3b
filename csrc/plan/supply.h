/* Whether each operand is packed or read where it lies. */
#ifndef CG_PLAN_SUPPLY_H
#define CG_PLAN_SUPPLY_H

#include "plan/route.h"

/* The route of this kernel, or of its dot kernel, for the product the way round that it is. */
cg_route cg_route_with(const cg_problem *p, const cg_kernel *kernel, bool small, bool dot,
                       const cg_machine *machine);

/* A kernel applies alpha to each run. One above this could overflow there, in a sum that the later
 * runs would bring back, so it is left to the epilogue. */
CG_INLINE bool cg_is_moderate(const cg_problem *p) {
    const double most = 0x1p16, alpha = cg_real_at(p->scale, p->alpha.data);
    return cg_is_integer(p->scale) || cg_has_fixed_runs(p) || (alpha <= most && alpha >= -most);
}

#endif
