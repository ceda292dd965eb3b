/* Takes a product through the planner's stages. */
#include "plan/plan.h"

void cg_make_plan(cg_plan *plan, const cg_problem *problem, cg_axis *axes, cg_bounds bounds,
                  const cg_machine *machine) {
    const cg_problem *p = &plan->problem;
    const cg_route *route = &plan->route;
    plan->route = cg_choose_route(problem, bounds, machine);
    plan->problem = *problem;
    if (route->transposed)
        cg_transpose(&plan->problem, axes);
    plan->division = cg_divide(p, route, machine);
    plan->blocks = cg_choose_blocks(p, route, &plan->division, machine);
    plan->layout = cg_lay_out(p, route, &plan->division, &plan->blocks);

    const cg_type sum = route->kernel->sum;
    const bool direct = route->direct && !plan->division.slice;
    plan->first = direct ? cg_update_by(sum, p->alpha.data, p->beta) : cg_plain_update(sum);
    plan->later = (cg_update){plan->first.alpha, cg_scalar_of(sum, 1), false};
}
