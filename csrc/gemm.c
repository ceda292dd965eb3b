/* The entry points: plan a product, then run it or report the plan. */
#include "arena.h"
#include "job.h"

static atomic_size_t products;

size_t cg_products(void) {
    return atomic_load(&products);
}

typedef struct {
    cg_axis axes[CG_MAX_AXES];
    cg_watch watch;
    cg_job job;
    int strassen_levels;
} call;

static bool has_elements(const cg_problem *p) {
    return p->m && p->n && cg_count_members(p);
}

/* Returns the problem with its thread count settled and its stack simplified. */
CG_INLINE cg_problem begin_call(call *c, const cg_problem *problem) {
    c->watch = (cg_watch){.interrupted = problem->interrupted, .context = problem->context};
    if (problem->interrupted)
        c->watch.caller = pthread_self();
    cg_problem p = *problem;
    p.threads =
        p.threads > 0 ? (int)cg_min(p.threads, CG_MAX_THREADS) : cachegemm_get_num_threads();
    cg_simplify(&p, c->axes);
    return p;
}

static void plan_call(call *c, const cg_problem *p, const cg_machine *machine) {
    cg_prepare(&c->job, p, machine, &c->watch);
    c->strassen_levels = cg_strassen_levels(&c->job, machine);
}

static cg_status run_call(call *c, const cg_machine *machine) {
    if (c->watch.cancelled) /* during a scan, so the plan rests on a part of the data */
        return CG_INTERRUPTED;
    if (c->strassen_levels)
        return cg_run_strassen(&c->job, machine, c->strassen_levels);
    const ptrdiff_t bytes = cg_workspace_bytes(&c->job);
    char none, *workspace = bytes ? cg_borrow(bytes) : &none;
    if (!workspace)
        return CG_OUT_OF_MEMORY;
    cg_run_stack(&c->job, workspace);
    if (bytes)
        cg_give_back(workspace);
    return CG_OK;
}

static cg_status plan_and_run(const cg_problem *problem, const cg_machine *machine) {
    call c;
    const cg_problem p = begin_call(&c, problem);
    cg_status status = CG_OK;
    if (!cg_try_all_true(&p, machine, &c.watch)) {
        plan_call(&c, &p, machine);
        status = run_call(&c, machine);
    }
    return c.watch.cancelled ? CG_INTERRUPTED : status;
}

cg_status cg_gemm(const cg_problem *problem, const cg_machine *machine) {
    /* Not one atomic addition, whose lock would show in a tiny product. */
    atomic_store_explicit(&products, atomic_load_explicit(&products, memory_order_relaxed) + 1,
                          memory_order_relaxed);
    if (!has_elements(problem))
        return CG_OK;
    const cg_kernel *kernel = cg_kernel_without_plan(problem, machine);
    cg_status status = CG_OK;
    if (kernel)
        cg_run_without_plan(kernel, problem);
    else
        status = plan_and_run(problem, machine);
    return status;
}

static const char *path_name(const cg_route *route) {
    static const char *const plain[] = {"scale", "small", "thin", "blocked"};
    if (route->stream)
        return "thin-stream";
    if (route->dot)
        return route->path == CG_SMALL ? "small-dot" : "blocked-dot";
    return route->gram ? "blocked-gram" : plain[route->path];
}

cg_status cg_explain(const cg_problem *problem, const cg_machine *machine, cg_report *report) {
    static const char *const supplies[] = {"in place", "per thread", "shared", "prepacked"};
    cg_problem p = *problem;
    if (!has_elements(&p)) {
        p.m = p.n = 1;
        p.k = p.axes = 0;
    }
    call c;
    p = begin_call(&c, &p);
    plan_call(&c, &p, machine);
    const double cycles = (double)c.job.members * c.job.route.cycles;
    cg_job core;
    cg_axis axis;
    if (c.strassen_levels)
        cg_prepare_strassen_core(&core, &axis, &c.job, machine, c.strassen_levels);
    const cg_job *job = c.strassen_levels ? &core : &c.job;
    const cg_plan *plan = &job->plan;
    const cg_kernel *kernel = job->kernel;
    *report = (cg_report){
        .kernel = cg_kernel_index(kernel),
        .path = path_name(&job->route),
        .pack_a = supplies[job->route.a],
        .pack_b = supplies[job->route.b],
        .transposed = c.job.transposed != (c.strassen_levels && job->transposed),
        .mr = plan->mr,
        .nr = job->route.dot ? job->problem.n : kernel->nr,
        .mc = plan->mc,
        .kc = plan->kc,
        .nc = plan->nc,
        .a_stride = plan->a_stride * kernel->group / kernel->word,
        .b_stride = plan->b_stride * kernel->group / kernel->word,
        .k_splits = plan->span ? cg_ceil_div(job->problem.k, plan->span) : 1,
        .strassen_levels = c.strassen_levels,
        .threads = plan->member_threads * plan->span_threads * plan->threads,
        .workspace = cg_workspace_bytes(job),
        .cycles = cycles,
    };
    return c.watch.cancelled ? CG_INTERRUPTED : CG_OK;
}
