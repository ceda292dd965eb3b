/* Sizes a search's blocks, and divides it among threads. */
#include "search/plan.h"

#include <math.h>

#include "plan/sizes.h"
#include "search/loops.h"

/* These keep a call's memory within its promised bound. */
enum {
    SHARED_BUDGET = 48 * CG_MIB,
    THREAD_BUDGET = 3 * CG_MIB + 512 * CG_KIB,
    NEST_BYTES = CG_MIB + 512 * CG_KIB,
    QUERY_RECORDS = 256, /* bytes of a query's state, beside its values and its candidates */
};

/* Beyond this width, the error bound of F32 would dismiss too little. */
enum { WIDEST_IN_F32 = 16 * 1024 };

cg_type cg_filter_type(const cg_search *search) {
    const bool fits = search->points.type == CG_F32 || cg_size_of(search->points.type) <= 2;
    return fits && search->d <= WIDEST_IN_F32 ? CG_F32 : CG_F64;
}

static int count_threads(const cg_search *s, double work, const cg_machine *machine) {
    const double fed = work / (double)(machine->arch->search.thread_shares *
                                       cg_thread_work(machine, cg_filter_type(s)));
    return fed < s->threads ? (int)cg_max((ptrdiff_t)fed, 1) : s->threads;
}

/* Equal blocks of whole panels, and as many for each thread that takes its own. */
static ptrdiff_t even_block(const cg_search *s, const cg_search_plan *plan, ptrdiff_t most,
                            const cg_kernel *kernel) {
    const ptrdiff_t takers = plan->shares_points ? 1 : plan->threads;
    const ptrdiff_t blocks = cg_round_up(cg_ceil_div(s->m, most), takers);
    const ptrdiff_t unit = takers == 1 ? kernel->nr : kernel->lanes;
    return cg_min(cg_round_up(cg_ceil_div(s->m, blocks), unit), cg_min(most, s->m));
}

/* A sample holds about k / step of the k best, and is asked for some standard deviations more. */
static ptrdiff_t choose_sample_k(const cg_search *s, const cg_search_limits *limits) {
    const double expected = (double)s->k / (double)limits->sample_step;
    const double terms = (double)s->n * (double)(s->d + limits->filter_terms) *
                         (1 + (double)limits->reading_queries / (double)s->m);
    if (s->k < limits->sampled_k || s->n < limits->sample_step * s->k || s->points.panel_cols ||
        terms > limits->sampled_terms * (double)s->k)
        return 0;
    return (ptrdiff_t)(expected + limits->sample_margin * (sqrt(expected) + 1));
}

cg_search_plan cg_plan_search(const cg_search *s, const cg_machine *machine) {
    const cg_search_limits *limits = &machine->arch->search;
    const cg_kernel *kernel = cg_usual_kernel(machine, cg_filter_type(s));
    const ptrdiff_t budget = s->memory ? s->memory : SHARED_BUDGET;
    const ptrdiff_t row_bytes = cg_round_up(s->d, CG_SEARCH_PADDING) * (ptrdiff_t)sizeof(double);
    const double work = (double)(s->m + limits->reading_queries) * (double)s->n *
                        (double)(s->d + limits->filter_terms);
    const double point_bytes = (double)s->d * (double)cg_size_of(s->points.type);
    cg_search_plan plan = {
        /* A list holds twice its round, and sorting it takes as much again. */
        .round = cg_clamp(budget / 4 / (ptrdiff_t)sizeof(cg_candidate), 1, s->k),
        .points = cg_clamp(s->n / limits->point_blocks, limits->fewest_points, limits->most_points),
        .staged = cg_max(limits->staged_bytes, row_bytes),
        .reread = limits->staged_bytes,
        .nest = NEST_BYTES,
        .sample_step = limits->sample_step,
        .threads = count_threads(s, work, machine),
    };
    const cg_thread_limits *threads = &machine->arch->threads;
    plan.brief = work < threads->work_per_cycle * (double)threads->brief_cycles;
    plan.cold = (double)s->n * point_bytes > (double)machine->l2.size;
    plan.points = cg_round_up(plan.points, cg_max(s->points.panel_cols, 1));
    plan.sample_k = plan.round == s->k ? choose_sample_k(s, limits) : 0;
    plan.capacity = cg_capacity_for(plan.round);

    /* A thread holds each query twice, and beside them a list to sort in and a few rows. */
    const ptrdiff_t list_bytes = plan.capacity * (ptrdiff_t)sizeof(cg_candidate);
    const ptrdiff_t each = list_bytes + 2 * row_bytes + QUERY_RECORDS;
    const ptrdiff_t fixed = plan.nest + plan.staged + list_bytes + 4 * row_bytes;
    if (fixed + each > THREAD_BUDGET)
        plan.threads = (int)cg_clamp(budget / (fixed + each - THREAD_BUDGET), 1, plan.threads);
    const ptrdiff_t room = (budget / plan.threads + THREAD_BUDGET - fixed) / each;

    /* The queries stay in L2 in their whole depth, so that the points pass by once for them. */
    const ptrdiff_t fitting =
        cg_l2_budget(machine) / ((s->d + 2 * CG_SEARCH_PADDING) * kernel->word);
    const ptrdiff_t most =
        cg_clamp(room, 1, cg_round_down(cg_min(fitting, limits->most_queries), kernel->nr));
    const ptrdiff_t point_blocks = cg_ceil_div(s->n, plan.points);
    plan.shares_points = s->m < plan.threads * cg_min(limits->own_queries, most) &&
                         s->m < limits->own_queries * point_blocks && point_blocks > 1;
    plan.threads = (int)cg_min(plan.threads, plan.shares_points ? point_blocks : s->m);
    plan.queries = even_block(s, &plan, most, kernel);
    if (!plan.shares_points)
        plan.threads = (int)cg_min(plan.threads, cg_ceil_div(s->m, plan.queries));
    return plan;
}
