/* Remembers the plans of the lone small products that plan_cache.h cannot serve. */
#ifndef CG_DRIVERS_WHOLE_PLANS_H
#define CG_DRIVERS_WHOLE_PLANS_H

#include "plan/plan.h"

/* cg_make_plan, which a product like an earlier one skips. */
void cg_make_or_recall_plan(cg_plan *plan, const cg_problem *p, cg_axis *axes, cg_bounds bounds,
                            const cg_machine *machine);

#endif
