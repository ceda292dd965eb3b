/* Whether each operand is packed or read where it lies. */
#ifndef CG_PLAN_PACKING_H
#define CG_PLAN_PACKING_H

#include <math.h>

#include "plan/route.h"

/* The route of one of this kernel's forms, for the product the way round that it is. CG_FORM_TILE
 * may become the form that decodes, streams or takes members, where that suits. */
cg_route cg_route_with(const cg_problem *p, const cg_kernel *kernel, bool small, cg_form form,
                       const cg_machine *machine);

/* The small route of this kernel's form whose lanes run along the last axis of the stack. */
cg_route cg_route_across(const cg_problem *p, const cg_kernel *kernel, const cg_machine *machine);

/* A kernel applies alpha to each run. One above this could overflow there, in a sum that the later
 * runs would bring back, so it is left to the epilogue. */
enum { CG_MOST_ALPHA = 1 << 16 };

/* Whether a kernel can apply alpha and beta. */
CG_INLINE bool cg_kernel_can_scale(const cg_problem *p) {
    if (!cg_has_one_alpha(p) || !cg_is_real(p->scale, p->alpha.data) ||
        !cg_is_real(p->scale, p->beta))
        return false;
    return cg_is_integer(p->scale) || cg_has_fixed_runs(p) ||
           fabs(cg_real_at(p->scale, p->alpha.data)) <= CG_MOST_ALPHA;
}

#endif
