/* Takes a product through the planner's stages. */
#include "plan/plan.h"

CG_INLINE void take_problem(cg_plan *plan, const cg_problem *problem, cg_axis *axes) {
    plan->problem = *problem;
    if (plan->route.transposed)
        cg_transpose(&plan->problem, axes);
}

CG_INLINE void set_updates(cg_plan *plan) {
    const cg_problem *p = &plan->problem;
    const cg_type sum = plan->route.kernel->sum;
    const bool direct = plan->route.direct && !plan->division.slice;
    plan->first = direct ? cg_update_by(sum, p->alpha.data, p->beta) : cg_plain_update(sum);
    plan->later = (cg_update){plan->first.alpha, cg_scalar_of(sum, 1), false};
}

void cg_make_plan(cg_plan *plan, const cg_problem *problem, cg_axis *axes, cg_bounds bounds,
                  const cg_machine *machine) {
    const cg_problem *p = &plan->problem;
    const cg_route *route = &plan->route;
    plan->route = cg_choose_route(problem, bounds, machine);
    take_problem(plan, problem, axes);
    plan->division = cg_divide(p, route, machine);
    plan->blocks = cg_choose_blocks(p, route, &plan->division, machine);
    plan->layout = cg_lay_out(p, route, &plan->division, &plan->blocks);
    set_updates(plan);
}

void cg_reuse_plan(cg_plan *plan, const cg_plan *earlier, const cg_problem *p) {
    plan->route = earlier->route;
    take_problem(plan, p, NULL);
    plan->division = earlier->division;
    plan->blocks = earlier->blocks;
    plan->layout = earlier->layout;
    set_updates(plan);
}
