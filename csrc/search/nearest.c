/* Cuts a search into products whose output is a selection, and shares those among threads.
 *
 *   for each block of queries                  threads share these if there are many,
 *     for each pass: usually one; for a large k, a sample first; for a huge one, several rounds
 *       for each block of points, shuffled     and else these
 *         the loop nest, on one thread         (products.c)
 *       for each query, decide among the candidates that the threads have listed */
#include "search/nearest.h"

#include "drivers/drivers.h"
#include "runtime/arena.h"
#include "search/closest.h"
#include "search/products.h"

enum { DECIDED_AT_ONCE = 512 }; /* neighbours, in one claim */

typedef struct {
    cg_searcher searcher;
    cg_range *ranges;
    bool started;  /* on the pass in hand */
    bool doubtful; /* the table has left too many queries in doubt */
} thread_state;

typedef struct {
    const cg_search *search;
    const cg_machine *machine;
    cg_search_plan plan;
    int64_t last_rank; /* that is within the radius */
    cg_table table;
    char *workspace;
    ptrdiff_t thread_bytes;
} job;

/* One pass over the points, by `threads` threads from `first_thread` on. */
typedef struct {
    const job *job;
    int first_thread, threads;
    ptrdiff_t first, count; /* the queries */
    ptrdiff_t k, step;      /* neighbours to find, among every so many points */
    ptrdiff_t blocks, leap; /* of points, and from each to the next that is taken */
    ptrdiff_t grain;        /* queries that are decided in one claim */
    atomic_bool misled;     /* a limit from the sample left fewer than k points */
    atomic_bool filled;     /* a query has found k, so there may be more */
} pass;

static thread_state *thread_at(const job *run, int index) {
    return (thread_state *)(run->workspace + index * run->thread_bytes);
}

static cg_team team_of(const job *run, int threads) {
    return (cg_team){threads, run->plan.brief, run->search->watch};
}

/* In sorted data each point would beat all before it, and be listed. Steps of the golden ratio
 * spread the first few blocks over the whole range, after which few points do. */
static ptrdiff_t choose_leap(ptrdiff_t blocks) {
    ptrdiff_t leap = (ptrdiff_t)(0.618 * (double)blocks + 0.5);
    while (!cg_are_coprime(leap, blocks))
        leap++;
    return leap;
}

static void search_block(void *argument, int thread, ptrdiff_t nth) {
    const pass *r = argument;
    const job *run = r->job;
    thread_state *own = thread_at(run, r->first_thread + thread);
    if (!own->started)
        cg_start_selection(&own->searcher.selection, r->first, r->count,
                           thread_at(run, r->first_thread)->ranges);
    own->started = true;
    const ptrdiff_t first = nth * r->leap % r->blocks * run->plan.points;
    cg_search_points(&own->searcher, first, cg_min(first + run->plan.points, run->search->n),
                     r->step);
}

/* Gathers all threads' candidates for a query in the list of the first that has one. */
static cg_query_state *gather(const pass *r, cg_collector *collector, ptrdiff_t query) {
    cg_query_state *first = NULL;
    for (int i = 0; i < r->threads; i++) {
        const thread_state *other = thread_at(r->job, r->first_thread + i);
        if (!other->started)
            continue;
        cg_query_state *state = &other->searcher.selection.states[query];
        if (!first) {
            first = state;
            continue;
        }
        cg_tighten(&first->list, state->list.limit);
        const cg_candidate *items = state->list.items;
        for (ptrdiff_t j = 0; j < state->list.count; j++)
            cg_consider(collector, &first->list, items[j].low, items[j].high, items[j].index);
    }
    return first;
}

static cg_collector *collector_at(const pass *r, int thread) {
    return &thread_at(r->job, r->first_thread + thread)->searcher.selection.collector;
}

/* Turns what a sample has shown into limits for the whole search. */
static void guess_limits(void *argument, int thread, ptrdiff_t nth) {
    const pass *r = argument;
    cg_collector *collector = collector_at(r, thread);
    for (ptrdiff_t j = nth * r->grain; j < cg_min((nth + 1) * r->grain, r->count); j++) {
        cg_candidates *list = &gather(r, collector, j)->list;
        cg_bound(collector, list);
        thread_at(r->job, r->first_thread)->ranges[j].limit =
            (cg_place){list->limit.rank, INT64_MAX};
    }
}

/* Among the points themselves, one more than k was sought. It is the query's own, or else the last.
 */
static void report(const cg_search *search, ptrdiff_t query, const cg_candidates *list,
                   ptrdiff_t *reported) {
    for (const cg_candidate *x = list->items; x < list->items + list->count; x++)
        if (*reported < search->k && !(search->among_points && x->index == query))
            cg_report_neighbour(search, query * search->k + (*reported)++, x->low, x->index);
}

static void decide_queries(void *argument, int thread, ptrdiff_t nth) {
    pass *r = argument;
    cg_collector *collector = collector_at(r, thread);
    cg_range *ranges = thread_at(r->job, r->first_thread)->ranges;
    for (ptrdiff_t j = nth * r->grain; j < cg_min((nth + 1) * r->grain, r->count); j++) {
        const int64_t scored = collector->reranker.scored;
        cg_query_state *state = gather(r, collector, j);
        cg_candidates *list = &state->list;
        if (state->kind == CG_BLIND)
            cg_select_blindly(collector, list);
        cg_decide(collector, list);
        /* Every answer is scored, however well the products tell points apart. */
        collector->reranker.scored = cg_max(scored, collector->reranker.scored - r->k);
        if (list->count < r->k && ranges[j].limit.rank < r->job->last_rank)
            r->misled = true;
        if (list->count == r->k && !r->filled)
            r->filled = true;
        report(r->job->search, r->first + j, list, &ranges[j].reported);
        ranges[j].floor = list->limit;
    }
}

static void run_pass(pass *r, ptrdiff_t k, ptrdiff_t step,
                     void (*after)(void *argument, int thread, ptrdiff_t index)) {
    const job *run = r->job;
    const cg_search *search = run->search;
    r->k = k;
    r->step = step;
    r->filled = false;
    r->blocks = cg_ceil_div(search->n, run->plan.points);
    r->leap = choose_leap(r->blocks);
    r->grain = cg_ceil_div(DECIDED_AT_ONCE, k);
    for (int i = 0; i < r->threads; i++) {
        thread_state *own = thread_at(run, r->first_thread + i);
        own->started = false;
        own->searcher.selection.collector.k = k;
    }
    cg_for_each(team_of(run, r->threads), r->blocks, search_block, r);
    if (!search->watch->cancelled)
        cg_for_each(team_of(run, r->threads), cg_ceil_div(r->count, r->grain), after, r);
}

static void open_ranges(const pass *r) {
    for (ptrdiff_t j = 0; j < r->count; j++)
        thread_at(r->job, r->first_thread)->ranges[j] =
            (cg_range){CG_FIRST_PLACE, {r->job->last_rank, INT64_MAX}, 0};
}

static void search_queries(void *argument, int thread, ptrdiff_t block) {
    const job *run = argument;
    const cg_search *search = run->search;
    pass r = {.job = run,
              .first_thread = thread,
              .threads = run->plan.shares_points ? run->plan.threads : 1,
              .first = block * run->plan.queries};
    r.count = cg_min(run->plan.queries, search->m - r.first);
    thread_state *own = thread_at(run, thread);
    if (run->plan.closest && !own->doubtful) {
        own->doubtful = !cg_find_closest(&run->table, &own->searcher.selection, r.first, r.count,
                                         run->last_rank, own->searcher.nest);
        if (!own->doubtful)
            return;
    }
    open_ranges(&r);
    if (run->plan.sample_k) {
        run_pass(&r, run->plan.sample_k, run->plan.sample_step, guess_limits);
        run_pass(&r, run->plan.k, 1, decide_queries);
        if (!r.misled)
            return;
        open_ranges(&r);
    }
    r.filled = true;
    for (ptrdiff_t left = run->plan.k; left && r.filled && !cg_cancelled(search->watch);
         left -= r.k)
        run_pass(&r, cg_min(run->plan.round, left), 1, decide_queries);
}

static void measure_block(void *argument, int thread, ptrdiff_t block) {
    const job *run = argument;
    const ptrdiff_t first = block * run->plan.points;
    cg_measure_points(&thread_at(run, thread)->searcher, first,
                      cg_min(first + run->plan.points, run->search->n));
}

/* Fills in what the parts keep, where they do not know it yet. */
static void measure_parts(job *run) {
    const cg_search *search = run->search;
    cg_searcher *own = &thread_at(run, 0)->searcher;
    bool unknown = false;
    for (const cg_part *part = search->parts; part < search->parts + search->part_count; part++) {
        unknown |= part->squares.data && !part->squares.known;
        if (part->rounded.data && !part->rounded.known) {
            cg_rounded kept;
            cg_lay_out_rounded(&kept, part->rounded.data, part->n, search->d);
            cg_choose_centre(kept.centre, &own->selection.collector.reranker.reader,
                             (float *)own->staged, part->first, part->n);
            unknown = true;
        }
    }
    if (unknown)
        cg_for_each(team_of(run, run->plan.threads), cg_ceil_div(search->n, run->plan.points),
                    measure_block, run);
}

/* Makes what all threads share, in the memory behind their own. */
static void prepare(job *run, char *shared) {
    const cg_search *search = run->search;
    cg_searcher *first = &thread_at(run, 0)->searcher;
    if (run->plan.closest) {
        cg_lay_out_table(&run->table, shared, search, &run->plan);
        cg_fill_table(&run->table, &first->selection);
    } else if (run->plan.bytes && run->plan.rounds) {
        cg_centre *centre = (cg_centre *)shared;
        cg_choose_centre(centre, &first->selection.collector.reranker.reader,
                         (float *)first->staged, 0, search->n);
        for (int i = 0; i < run->plan.threads; i++)
            thread_at(run, i)->searcher.centre = centre->length ? centre : NULL;
    }
    measure_parts(run);
}

static ptrdiff_t shared_bytes(job *run) {
    ptrdiff_t bytes = 0;
    if (run->plan.closest)
        return cg_lay_out_table(&run->table, NULL, run->search, &run->plan);
    cg_carve_centre(NULL, &bytes, run->plan.bytes ? run->search->d : 0);
    return bytes;
}

/* Returns the bytes of a thread's scratch. With NULL for `memory`, it only counts them. */
static ptrdiff_t lay_out_thread(const job *run, char *memory) {
    const ptrdiff_t ranges = cg_round_up(sizeof(thread_state), CG_LINE);
    const ptrdiff_t rest =
        ranges + cg_round_up(run->plan.queries * (ptrdiff_t)sizeof(cg_range), CG_LINE);
    thread_state counted, *own = memory ? (thread_state *)memory : &counted;
    own->doubtful = false;
    own->ranges = memory ? (cg_range *)(memory + ranges) : NULL;
    return rest + cg_lay_out_searcher(&own->searcher, memory ? memory + rest : NULL, run->search,
                                      &run->plan, run->machine);
}

static cg_status serve(void *argument) {
    job *run = argument;
    const cg_search *search = run->search;
    const cg_search_plan *plan = &run->plan;
    run->workspace = cg_borrow(plan->threads * run->thread_bytes + shared_bytes(run));
    if (!run->workspace)
        return CG_OUT_OF_MEMORY;
    for (int i = 0; i < plan->threads; i++)
        lay_out_thread(run, (char *)thread_at(run, i));
    prepare(run, (char *)thread_at(run, plan->threads));
    if (plan->kept && run->last_rank != INT64_MIN && !search->watch->cancelled)
        cg_for_each(team_of(run, plan->shares_points ? 1 : plan->threads),
                    cg_ceil_div(search->m, plan->queries), search_queries, run);
    cg_give_back(run->workspace);
    return search->watch->cancelled ? CG_INTERRUPTED : CG_OK;
}

cg_status cg_nearest(const cg_search *search, const cg_machine *machine) {
    job run = {.search = search,
               .machine = machine,
               .plan = cg_plan_search(search, machine),
               .last_rank = cg_last_rank(search)};
    run.thread_bytes = lay_out_thread(&run, NULL);
    return cg_submit(serve, &run, search->watch, true);
}
