/* Estimates of the cycles that a route takes. */
#ifndef CG_PLAN_COST_H
#define CG_PLAN_COST_H

#include "plan/route.h"

/* For one member of the stack. */
double cg_estimate(const cg_route *route, const cg_problem *p, const cg_machine *machine);
/* Of either kernel's arithmetic, for one row of it. */
double cg_tile_cycles(const cg_problem *p, const cg_kernel *kernel, const cg_costs *costs);
double cg_dot_cycles(const cg_problem *p, const cg_kernel *kernel, const cg_costs *costs);
/* For one member, on a route whose lanes run across the stack. */
double cg_across_cycles(const cg_route *route, const cg_problem *p, const cg_costs *costs);

#endif
