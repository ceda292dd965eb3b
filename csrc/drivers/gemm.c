/* The entry points: plan a product, then run it or report the plan. */
#include "drivers/gemm.h"

#include <stdlib.h>

#include "drivers/drivers.h"
#include "drivers/plan_cache.h"
#include "drivers/strassen.h"
#include "drivers/whole_plans.h"
#include "pack/fullness.h"
#include "pack/scan.h"
#include "plan/parts.h"
#include "runtime/arena.h"

typedef struct {
    cg_problem problem; /* with a thread count, a watch, and a simplified stack */
    cg_axis axes[CG_MAX_AXES];
    cg_part_axes parts;
    cg_watch unwatched;
    cg_plan plan;
    cg_strassen strassen;
} call;

static bool has_elements(const cg_problem *p) {
    return p->m && p->n && cg_count_members(p);
}

CG_INLINE void begin_call(call *c, const cg_problem *problem) {
    cg_problem *p = &c->problem;
    *p = *problem;
    p->threads = cg_threads_for(p);
    if (!p->watch) {
        c->unwatched = (cg_watch){0};
        p->watch = &c->unwatched;
    }
    cg_simplify(p, c->axes);
}

/* The planner reads no data, so where a scan could prove a faster kernel exact, it comes first. */
static cg_bounds find_bounds(const cg_problem *p, const cg_machine *machine) {
    const cg_bounds of_types = cg_bounds_of_types(p);
    const cg_scan_request scan = cg_scan_before_route(p, machine);
    if (!scan.limit)
        return of_types;
    cg_bounds found = of_types;
    if (p->a.type != CG_BOOL)
        found.a = cg_scan(p, false, scan.a, scan.limit, machine->isa->loops);
    if (p->b.type != CG_BOOL && found.a <= scan.limit)
        found.b = cg_scan(p, true, scan.b, scan.limit, machine->isa->loops);
    /* A scan that stopped early has proved nothing. */
    return found.a > scan.limit || found.b > scan.limit ? of_types : found;
}

/* The kernel would fall back to plain steps by itself, but the standard one is faster at those. */
CG_NOINLINE void inspect_for_fast_mode(call *c, const cg_machine *machine) {
    const cg_kernel *kernel = c->plan.route.kernel;
    c->strassen = cg_choose_strassen(&c->plan, machine);
    if (!c->strassen.levels && kernel->needs_full_lines &&
        !cg_looks_full(&c->plan.problem, kernel->loops)) {
        if (c->plan.route.transposed) /* which has rewritten the stack that both problems share */
            cg_transpose(&c->plan.problem, c->axes);
        c->problem.mode = CG_STANDARD;
        cg_make_plan(&c->plan, &c->problem, c->axes, find_bounds(&c->problem, machine), machine);
    }
}

static void plan_call(call *c, const cg_machine *machine) {
    if (cg_is_complex(c->problem.sum))
        cg_view_parts(&c->problem, c->axes, &c->parts, machine);
    cg_make_or_recall_plan(&c->plan, &c->problem, c->axes, find_bounds(&c->problem, machine),
                           machine);
    c->strassen = (cg_strassen){0};
    if (c->problem.mode == CG_FAST)
        inspect_for_fast_mode(c, machine);
}

static cg_status run_call(const call *c, const cg_machine *machine) {
    if (c->problem.watch->cancelled) /* during a scan, so the plan rests on a part of the data */
        return CG_INTERRUPTED;
    if (c->strassen.levels)
        return cg_run_strassen(&c->plan, machine, c->strassen);
    const ptrdiff_t bytes = c->plan.layout.bytes;
    char none, *workspace = bytes ? cg_borrow(bytes) : &none;
    if (!workspace)
        return CG_OUT_OF_MEMORY;
    cg_run_stack(&c->plan, workspace);
    if (bytes)
        cg_give_back(workspace);
    return CG_OK;
}

typedef struct {
    const cg_problem *problem;
    const cg_machine *machine;
    cg_report *report;
} request;

static cg_status plan_and_run(void *argument) {
    const request *r = argument;
    call c;
    begin_call(&c, r->problem);
    cg_status status = CG_OK;
    if (!cg_try_all_true(&c.problem, r->machine)) {
        plan_call(&c, r->machine);
        status = run_call(&c, r->machine);
        free(c.strassen.sizes);
    }
    return c.problem.watch->cancelled ? CG_INTERRUPTED : status;
}

static cg_status plan_and_report(void *argument) {
    const request *r = argument;
    call c;
    begin_call(&c, r->problem);
    plan_call(&c, r->machine);
    free(c.strassen.sizes);
    cg_plan core;
    cg_axis axis;
    if (c.strassen.levels)
        cg_plan_strassen_core(&core, &axis, &c.plan, r->machine, c.strassen.levels);
    cg_report_plan(c.strassen.levels ? &core : &c.plan, r->report);
    r->report->transposed ^= c.strassen.levels && c.plan.route.transposed;
    r->report->strassen_levels = c.strassen.levels;
    r->report->cycles = (double)c.plan.division.members * c.plan.route.cycles;
    return c.problem.watch->cancelled ? CG_INTERRUPTED : CG_OK;
}

cg_status cg_gemm(const cg_problem *problem, const cg_machine *machine) {
    if (!has_elements(problem) || cg_try_cached_plan(problem, machine))
        return CG_OK;
    const bool ignores_out = cg_equals(problem->scale, problem->beta, 0);
    return cg_submit(plan_and_run, &(request){problem, machine, NULL}, problem->watch, ignores_out);
}

cg_status cg_explain(const cg_problem *problem, const cg_machine *machine, cg_report *report) {
    cg_problem p = *problem;
    if (!has_elements(&p)) {
        p.m = p.n = 1;
        p.k = p.axes = 0;
    }
    return cg_submit(plan_and_report, &(request){&p, machine, report}, p.watch, true);
}

double cg_estimate_cycles(const cg_problem *problem, const cg_machine *machine) {
    cg_axis axes[CG_MAX_AXES];
    cg_problem p = *problem;
    cg_simplify(&p, axes);
    return (double)cg_count_members(&p) *
           cg_choose_route(&p, cg_bounds_of_types(&p), machine).cycles;
}
