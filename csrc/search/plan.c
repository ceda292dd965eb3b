/* Chooses a search's filter, sizes its blocks, and divides it among threads. */
#include "search/plan.h"

#include <math.h>

#include "plan/choice.h"
#include "plan/sizes.h"
#include "search/rounding.h"

/* These keep a call's memory within its promised bound. */
enum {
    SHARED_BUDGET = 48 * CG_MIB,
    THREAD_BUDGET = 3 * CG_MIB + 256 * CG_KIB,
    NEST_BYTES = CG_MIB + 512 * CG_KIB,
    QUERY_RECORDS = 512, /* bytes of a query's state, beside its values and its candidates */
    COARSE_LISTS = 32,   /* that the budget has to hold, or the filter is not in bytes */
};

/* Beyond this width, the error bound of F32 would dismiss too little. */
enum { WIDEST_IN_F32 = 16 * 1024 };

/* Under bounds as wide as those of bytes, a list has so much room for each neighbour. */
enum { COARSE_ROOM = 16 };

static cg_operation operation_for(cg_metric metric) {
    switch (metric) {
    case CG_CITYBLOCK: return CG_ABSOLUTE_DIFFERENCES;
    case CG_CHEBYSHEV: return CG_LARGEST_DIFFERENCE;
    case CG_HAMMING: return CG_UNEQUAL_ELEMENTS;
    default: return cg_counts_bits(metric) ? CG_UNEQUAL_BITS : CG_SUM_OF_PRODUCTS;
    }
}

cg_type cg_filter_type(const cg_search *search, const cg_part *part) {
    return cg_fits_f32(part->points.type) && search->d <= WIDEST_IN_F32 ? CG_F32 : CG_F64;
}

/* Whether a query's sums with the stored values themselves are products. */
static bool multiplies_points(const cg_search *s) {
    return operation_for(s->metric) == CG_SUM_OF_PRODUCTS && s->metric != CG_CORRELATION;
}

static bool has_byte_kernel(const cg_machine *machine) {
    const cg_kernel *kernel = cg_storing_kernel(machine, CG_I8);
    return kernel && kernel->group == 4;
}

static const cg_kernel *short_sums_for(const cg_machine *machine) {
    return has_byte_kernel(machine) ? NULL : cg_find_search_loops(machine->isa)->short_sums;
}

static ptrdiff_t coarse_capacity(ptrdiff_t k) {
    return COARSE_ROOM * (k + 4);
}

/* What bytes cost is the same at any width, but what they save shrinks to nothing at `byte_width`.
 * So a count that repays them for wide points has to be larger for others. */
static bool repays(ptrdiff_t count, ptrdiff_t least, ptrdiff_t d, const cg_search_limits *limits) {
    return (double)count * (double)(d - limits->byte_width) >= (double)least * (double)d;
}

/* Bytes multiply faster, but leave several points for each neighbour to be scored directly; most
 * for the first few. `slow_reads` says that those scores cost several times as much. */
static bool bytes_pay(const cg_search *s, ptrdiff_t points, ptrdiff_t k, bool slow_reads,
                      const cg_machine *machine) {
    const cg_search_limits *limits = &machine->arch->search;
    const ptrdiff_t least = limits->byte_points * (k + 3 * cg_min(k, 10)) *
                            (slow_reads ? cg_ceil_div(limits->column_reads, 2) : 1);
    return (has_byte_kernel(machine) || short_sums_for(machine)) && s->d <= WIDEST_IN_F32 &&
           coarse_capacity(k) <= SHARED_BUDGET / COARSE_LISTS / (ptrdiff_t)sizeof(cg_candidate) &&
           repays(points, least, s->d, limits);
}

ptrdiff_t cg_squares_bytes(const cg_search *search, const cg_part *part) {
    return multiplies_points(search) ? part->n * cg_size_of(cg_filter_type(search, part)) : 0;
}

/* Stores of bytes, and quantised ones, would be no smaller in it. */
ptrdiff_t cg_rounded_bytes(const cg_search *search, const cg_part *part,
                           const cg_machine *machine) {
    const bool wanted = multiplies_points(search) && cg_size_of(part->points.type) > 1 &&
                        !part->points.quantised && bytes_pay(search, part->n, 1, true, machine);
    cg_rounded unplaced;
    return wanted ? cg_lay_out_rounded(&unplaced, NULL, part->n, search->d) : 0;
}

/* The part of a plan that follows from the metric and the types. Returns the points' bytes. */
static double survey(cg_search_plan *plan, const cg_search *s) {
    double bytes = 0;
    plan->type = CG_F32;
    plan->in_rows = true;
    plan->wide_queries = !s->among_points && s->queries.type == CG_F64;
    for (const cg_part *part = s->parts; part < s->parts + s->part_count; part++) {
        bytes += (double)part->n * (double)s->d * (double)cg_size_of(part->points.type);
        plan->in_rows &= cg_is_in_rows(part);
        plan->wide_queries |= s->among_points && part->points.type == CG_F64;
        if (cg_filter_type(s, part) == CG_F64)
            plan->type = CG_F64;
    }
    if (plan->operation == CG_UNEQUAL_BITS)
        plan->type = CG_I32;
    /* The bound on a product allows for rounded queries, but a difference magnifies their error. */
    else if (cg_is_distance(plan->operation) && !s->among_points && !cg_fits_f32(s->queries.type))
        plan->type = CG_F64;
    return bytes;
}

static void choose_filter(cg_search_plan *plan, const cg_search *s, const cg_machine *machine) {
    const cg_search_limits *limits = &machine->arch->search;
    if (plan->operation != CG_SUM_OF_PRODUCTS)
        return;
    plan->short_sums = short_sums_for(machine);
    /* Points that are rounded pass through F32, and a correlation's mean has to be taken before. */
    plan->rounds = repays(s->m, limits->rounding_queries, s->d, limits) &&
                   (multiplies_points(s) || plan->type == CG_F32);
    bool at_hand = false;
    for (const cg_part *part = s->parts; part < s->parts + s->part_count; part++)
        at_hand |= part->rounded.data || cg_holds_bytes(part) || part->points.quantised;
    /* A lone query waits for memory, so it gains the most from each point. */
    const bool slow_reads = !plan->in_rows && s->m > limits->lone_queries;
    /* What the first queries save goes on the rounding, so few queries need more points. */
    const ptrdiff_t spent =
        plan->rounds && !at_hand && !slow_reads ? plan->kept * limits->rounding_queries / s->m : 0;
    plan->bytes = (plan->rounds || (at_hand && multiplies_points(s))) && plan->round == plan->k &&
                  bytes_pay(s, plan->kept - spent, plan->k, slow_reads, machine);
    plan->closest = !plan->bytes && plan->k == 1 && plan->kept && !s->among_points &&
                    s->m >= limits->closest_queries && s->d <= CG_CLOSEST_WIDTH &&
                    plan->kept * (s->d + 2) <= limits->closest_values && multiplies_points(s);
}

static int count_threads(const cg_search *s, const cg_search_plan *plan, double work,
                         const cg_machine *machine) {
    const double fed =
        work / (double)(machine->arch->search.thread_shares * cg_thread_work(machine, plan->type));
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

/* A sample holds about k / step of the k best, and is asked for some standard deviations more.
 * Under wide bounds more points are listed in vain, so it pays sooner. */
static ptrdiff_t choose_sample_k(const cg_search *s, const cg_search_plan *plan, double work,
                                 const cg_search_limits *limits) {
    const double expected = (double)plan->k / (double)limits->sample_step;
    const double allowed =
        limits->sampled_terms * (double)(plan->k * (plan->bytes ? COARSE_ROOM : 1));
    bool readable = true;
    for (const cg_part *part = s->parts; part < s->parts + s->part_count; part++)
        readable &= !part->points.panel_cols || (plan->bytes && part->rounded.data);
    if (plan->k < limits->sampled_k || plan->kept < limits->sample_step * plan->k || !readable ||
        plan->round < plan->k || work / (double)s->m > allowed)
        return 0;
    return (ptrdiff_t)(expected + limits->sample_margin * (sqrt(expected) + 1));
}

/* Threads that share the points keep lists of their own, which fill up in vain. Threads that share
 * the queries each read all points, and that counts for more if they round them too. */
static ptrdiff_t count_own_queries(const cg_search *s, const cg_search_plan *plan,
                                   const cg_search_limits *limits) {
    const ptrdiff_t terms = plan->bytes ? plan->kept / plan->k * s->d : 0;
    return cg_max(limits->own_queries, terms / limits->own_terms);
}

static void divide(cg_search_plan *plan, const cg_search *s, ptrdiff_t budget,
                   const cg_machine *machine) {
    const cg_search_limits *limits = &machine->arch->search;
    const cg_kernel *kernel = cg_usual_kernel(machine, plan->type);
    const ptrdiff_t width = cg_compared_width(s);
    const ptrdiff_t row_bytes = cg_round_up(width, CG_SEARCH_PADDING) * (ptrdiff_t)sizeof(double);

    /* A thread holds each query twice, and beside them a list to sort in and a few rows. */
    const ptrdiff_t list_bytes = plan->capacity * (ptrdiff_t)sizeof(cg_candidate);
    const ptrdiff_t each = list_bytes + 2 * row_bytes + QUERY_RECORDS;
    const ptrdiff_t fixed = plan->nest + 2 * plan->staged + list_bytes + 4 * row_bytes;
    if (fixed + each > THREAD_BUDGET)
        plan->threads = (int)cg_clamp(budget / (fixed + each - THREAD_BUDGET), 1, plan->threads);
    const ptrdiff_t room = (budget / plan->threads + THREAD_BUDGET - fixed) / each;

    /* The queries stay in L2 in their whole depth, so that the points pass by once for them. Points
     * that have been rounded are worth several turns of the nest. */
    const ptrdiff_t fitting =
        cg_l2_budget(machine) / ((width + 2 * CG_SEARCH_PADDING) * kernel->word);
    const ptrdiff_t wanted =
        plan->bytes ? limits->byte_queries : cg_min(fitting, limits->most_queries);
    const ptrdiff_t most = cg_clamp(room, 1, cg_round_down(wanted, kernel->nr));
    const ptrdiff_t point_blocks = cg_ceil_div(s->n, plan->points);
    const ptrdiff_t own = count_own_queries(s, plan, limits);
    plan->shares_points = s->m < plan->threads * cg_min(own, most) && s->m < own * point_blocks &&
                          point_blocks > 1 && !plan->closest;
    plan->threads = (int)cg_min(plan->threads, plan->shares_points ? point_blocks : s->m);
    plan->queries = even_block(s, plan, most, kernel);
    if (!plan->shares_points)
        plan->threads = (int)cg_min(plan->threads, cg_ceil_div(s->m, plan->queries));
}

cg_search_plan cg_plan_search(const cg_search *s, const cg_machine *machine) {
    const cg_search_limits *limits = &machine->arch->search;
    const cg_thread_limits *threads = &machine->arch->threads;
    const ptrdiff_t budget = s->memory ? s->memory : SHARED_BUDGET, width = cg_compared_width(s);
    cg_search_plan plan = {
        .metric = cg_ranking_metric(s->metric),
        .operation = operation_for(s->metric),
        .kept = cg_count_kept(s, 0, s->n),
        .staged = cg_max(limits->staged_bytes,
                         cg_round_up(width, CG_SEARCH_PADDING) * (ptrdiff_t)sizeof(double)),
        .reread = limits->staged_bytes,
        .nest = NEST_BYTES,
        .sample_step = limits->sample_step,
    };
    const ptrdiff_t kept = cg_max(plan.kept, 1); /* the parts are measured even if none is */
    plan.k = cg_min(s->k + s->among_points, kept);
    /* A list holds twice its round, and sorting it takes as much again. */
    plan.round = cg_clamp(budget / 4 / (ptrdiff_t)sizeof(cg_candidate), 1, plan.k);
    plan.cold = survey(&plan, s) > (double)machine->l2.size;
    choose_filter(&plan, s, machine);
    plan.capacity = plan.bytes ? coarse_capacity(plan.k) : cg_capacity_for(plan.round);
    plan.crowd = plan.in_rows ? COARSE_ROOM / 4 : COARSE_ROOM / 2;

    /* A sparse mask makes the blocks longer, so that each keeps about as many points. */
    plan.points =
        cg_clamp(kept / limits->point_blocks, limits->fewest_points, limits->most_points) *
        (s->n / kept);
    const double work = (double)(s->m + limits->reading_queries) * (double)plan.kept *
                        (double)(width + limits->filter_terms);
    plan.threads = count_threads(s, &plan, work, machine);
    plan.brief = work < threads->work_per_cycle * (double)threads->brief_cycles;
    plan.sample_k = choose_sample_k(s, &plan, work, limits);
    divide(&plan, s, budget, machine);
    return plan;
}
