/* The entry points: plan a product, then run it or report the plan. */
#include "drivers/gemm.h"

#include "drivers/drivers.h"
#include "drivers/plan_cache.h"
#include "drivers/strassen.h"
#include "kernels/registry.h"
#include "output/epilogue.h"
#include "pack/scan.h"
#include "plan/parts.h"
#include "runtime/arena.h"
#include "runtime/stack_room.h"

typedef struct {
    cg_problem problem; /* with a thread count, a watch, and a simplified stack */
    cg_axis axes[CG_MAX_AXES];
    cg_part_axes parts;
    cg_watch unwatched;
    cg_plan plan;
    int strassen_levels;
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
    const double enough = p->a.type < CG_F32 ? cg_bound_to_scan_for(p, machine) : 0;
    if (!enough)
        return of_types;
    cg_bounds found = of_types;
    if (p->a.type != CG_BOOL)
        found.a = cg_scan(p, false, p->a.type, enough, machine->isa->loops);
    if (p->b.type != CG_BOOL && found.a <= enough)
        found.b = cg_scan(p, true, p->b.type, enough, machine->isa->loops);
    /* A scan that stopped early has proved nothing. */
    return found.a > enough || found.b > enough ? of_types : found;
}

static void plan_call(call *c, const cg_machine *machine) {
    if (cg_is_complex(c->problem.sum))
        cg_view_parts(&c->problem, c->axes, &c->parts, machine);
    cg_make_plan(&c->plan, &c->problem, c->axes, find_bounds(&c->problem, machine), machine);
    c->strassen_levels = c->problem.mode == CG_FAST ? cg_strassen_levels(&c->plan, machine) : 0;
}

static cg_status run_call(const call *c, const cg_machine *machine) {
    if (c->problem.watch->cancelled) /* during a scan, so the plan rests on a part of the data */
        return CG_INTERRUPTED;
    if (c->strassen_levels)
        return cg_run_strassen(&c->plan, machine, c->strassen_levels);
    const ptrdiff_t bytes = c->plan.layout.bytes;
    char none, *workspace = bytes ? cg_borrow(bytes) : &none;
    if (!workspace)
        return CG_OUT_OF_MEMORY;
    cg_run_stack(&c->plan, workspace);
    if (bytes)
        cg_give_back(workspace);
    return CG_OK;
}

static cg_status plan_and_run(const cg_problem *problem, const cg_machine *machine) {
    call c;
    begin_call(&c, problem);
    cg_status status = CG_OK;
    if (!cg_try_all_true(&c.problem, machine)) {
        plan_call(&c, machine);
        status = run_call(&c, machine);
    }
    return c.problem.watch->cancelled ? CG_INTERRUPTED : status;
}

static const char *path_name(const cg_plan *plan) {
    static const char *const plain[] = {"scale", "small", "thin", "blocked"};
    if (plan->route.stream)
        return "thin-stream";
    if (plan->route.across)
        return "small-across";
    if (plan->route.tall)
        return plan->route.path == CG_SMALL ? "small-tall" : "blocked-tall";
    if (plan->route.dot)
        return plan->route.path == CG_SMALL ? "small-dot" : "blocked-dot";
    return plan->division.triangle ? "blocked-gram" : plain[plan->route.path];
}

static cg_status plan_and_report(const cg_problem *problem, const cg_machine *machine,
                                 cg_report *report) {
    static const char *const packings[] = {"in place", "per thread", "prepacked"};
    call c;
    begin_call(&c, problem);
    plan_call(&c, machine);
    cg_plan core;
    cg_axis axis;
    if (c.strassen_levels)
        cg_plan_strassen_core(&core, &axis, &c.plan, machine, c.strassen_levels);
    const cg_plan *plan = c.strassen_levels ? &core : &c.plan;
    const cg_blocks *blocks = &plan->blocks;
    const cg_kernel *kernel = plan->route.kernel;
    *report = (cg_report){
        .kernel = cg_kernel_index(kernel),
        .path = path_name(plan),
        .pack_a = blocks->shares_a ? "shared" : packings[plan->route.a],
        .pack_b = packings[plan->route.b],
        .transposed = c.plan.route.transposed != (c.strassen_levels && plan->route.transposed),
        .mr = blocks->mr,
        .nr = plan->route.dot ? plan->problem.n : kernel->nr,
        .mc = blocks->mc,
        .kc = blocks->kc,
        .nc = blocks->nc,
        .a_stride = blocks->a_stride * kernel->group / kernel->word,
        .b_stride = blocks->b_stride * kernel->group / kernel->word,
        .k_splits = plan->division.slice ? cg_ceil_div(plan->problem.k, plan->division.slice) : 1,
        .strassen_levels = c.strassen_levels,
        .threads = cg_count_threads(plan),
        .workspace = plan->layout.bytes,
        .cycles = (double)c.plan.division.members * c.plan.route.cycles,
        .m = plan->division.m,
        .n = plan->division.n,
        .k = plan->division.k,
        .members = plan->division.members,
        .grain = plan->division.grain,
        .slice_batch = plan->division.slice_batch,
        .chunk = blocks->chunk,
        .block_cols = blocks->block_cols,
        .row_groups = blocks->row_groups,
        .member_threads = plan->division.member_threads,
        .slice_threads = plan->division.slice_threads,
    };
    return c.problem.watch->cancelled ? CG_INTERRUPTED : CG_OK;
}

typedef struct {
    const cg_problem *problem;
    const cg_machine *machine;
    cg_report *report; /* NULL to compute the product */
    cg_status status;
} request;

CG_NOINLINE void *serve(void *argument) {
    request *r = argument;
    r->status = r->report ? plan_and_report(r->problem, r->machine, r->report)
                          : plan_and_run(r->problem, r->machine);
    return NULL;
}

static cg_status submit(const cg_problem *problem, const cg_machine *machine, cg_report *report) {
    request r = {problem, machine, report, CG_OUT_OF_MEMORY};
    cg_watch *watch = problem->watch;
    for (;;) {
        if (cg_has_stack_room())
            serve(&r);
        else
            cg_run_on_new_stack(serve, &r);
        if (!watch || !watch->orphaned)
            return r.status;
        /* What the lost workers had in hand is unknown, but a product that ignores out can start
         * again. */
        if (!report && !cg_equals(problem->scale, problem->beta, 0))
            return CG_FORKED;
        watch->orphaned = false;
        watch->cancelled = false;
        watch->shared = false;
    }
}

cg_status cg_gemm(const cg_problem *problem, const cg_machine *machine) {
    if (!has_elements(problem))
        return CG_OK;
    return cg_try_cached_plan(problem, machine) ? CG_OK : submit(problem, machine, NULL);
}

cg_status cg_explain(const cg_problem *problem, const cg_machine *machine, cg_report *report) {
    cg_problem p = *problem;
    if (!has_elements(&p)) {
        p.m = p.n = 1;
        p.k = p.axes = 0;
    }
    return submit(&p, machine, report);
}

double cg_estimate_cycles(const cg_problem *problem, const cg_machine *machine) {
    cg_axis axes[CG_MAX_AXES];
    cg_problem p = *problem;
    cg_simplify(&p, axes);
    return (double)cg_count_members(&p) *
           cg_choose_route(&p, cg_bounds_of_types(&p), machine).cycles;
}
