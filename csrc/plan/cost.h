/* Estimates of the cycles that a route takes. */
#ifndef CG_PLAN_COST_H
#define CG_PLAN_COST_H

#include "plan/route.h"

/* For one member of the stack. */
double cg_estimate(const cg_route *route, const cg_problem *p, const cg_machine *machine);
/* For one member, on a route whose lanes run across the stack. */
double cg_across_cycles(const cg_route *route, const cg_problem *p, const cg_costs *costs);

#endif
