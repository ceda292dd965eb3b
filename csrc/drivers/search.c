/* Cuts a search into products whose output is a selection, and shares those among threads.
 *
 *   for each block of queries                  threads share these if there are many,
 *     for each pass: usually one; for a large k, a sample first; for a huge one, several rounds
 *       for each block of points, shuffled     and else these
 *         the loop nest, on one thread         (scan.c)
 *       for each query, decide among the candidates that the threads have listed */
#include "drivers/search.h"

#include "drivers/scan.h"
#include "runtime/arena.h"
#include "runtime/stack_room.h"

enum { DECIDED_AT_ONCE = 512 }; /* neighbours, in one claim */

typedef struct {
    cg_scanner scanner;
    cg_range *ranges;
    bool started; /* on the pass in hand */
} seat;

typedef struct {
    const cg_search *search;
    const cg_machine *machine;
    cg_search_plan plan;
    char *workspace;
    ptrdiff_t seat_bytes;
    cg_status status;
} hunt;

/* One pass over the points, by `threads` seats from `first_seat` on. */
typedef struct {
    const hunt *hunt;
    const cg_search *search; /* the hunt's, or that of a sample */
    int first_seat, threads;
    ptrdiff_t first, count; /* the queries */
    ptrdiff_t found, k;     /* neighbours from earlier rounds, and from this one */
    ptrdiff_t blocks, leap; /* of points, and from each to the next that is taken */
    ptrdiff_t grain;        /* queries that are decided in one claim */
    atomic_bool misled;     /* a limit from the sample left fewer than k points */
} pass;

static seat *seat_at(const hunt *h, int index) {
    return (seat *)(h->workspace + index * h->seat_bytes);
}

static cg_team team_of(const hunt *h, int threads) {
    return (cg_team){threads, h->plan.brief, h->search->watch};
}

/* In sorted data each point would beat all before it, and be listed. Steps of the golden ratio
 * spread the first few blocks over the whole range, after which few points do. */
static ptrdiff_t choose_leap(ptrdiff_t blocks) {
    for (ptrdiff_t leap = (ptrdiff_t)(0.618 * (double)blocks + 0.5);; leap++) {
        ptrdiff_t x = leap, y = blocks;
        while (y) {
            const ptrdiff_t rest = x % y;
            x = y;
            y = rest;
        }
        if (x == 1)
            return leap;
    }
}

static void scan_block(void *argument, int seat_index, ptrdiff_t nth) {
    const pass *r = argument;
    const hunt *h = r->hunt;
    seat *own = seat_at(h, r->first_seat + seat_index);
    if (!own->started)
        cg_start_selection(&own->scanner.selection, r->first, r->count,
                           seat_at(h, r->first_seat)->ranges);
    own->started = true;
    const ptrdiff_t first = nth * r->leap % r->blocks * h->plan.points;
    cg_scan_points(&own->scanner, first, cg_min(h->plan.points, r->search->n - first));
}

/* Gathers all seats' candidates for a query in the list of the first that has one. */
static cg_seeker *gather(const pass *r, cg_clerk *clerk, ptrdiff_t query) {
    cg_seeker *first = NULL;
    for (int i = 0; i < r->threads; i++) {
        const seat *other = seat_at(r->hunt, r->first_seat + i);
        if (!other->started)
            continue;
        cg_seeker *seeker = &other->scanner.selection.seekers[query];
        if (!first) {
            first = seeker;
            continue;
        }
        cg_tighten(&first->list, seeker->list.limit);
        const cg_candidate *items = seeker->list.items;
        for (ptrdiff_t j = 0; j < seeker->list.count; j++)
            cg_consider(clerk, &first->list, items[j].low, items[j].high, items[j].index);
    }
    return first;
}

static cg_clerk *clerk_at(const pass *r, int seat_index) {
    return &seat_at(r->hunt, r->first_seat + seat_index)->scanner.selection.clerk;
}

/* Turns what a sample has shown into limits for the whole search. */
static void guess_limits(void *argument, int seat_index, ptrdiff_t nth) {
    const pass *r = argument;
    cg_clerk *clerk = clerk_at(r, seat_index);
    for (ptrdiff_t j = nth * r->grain; j < cg_min((nth + 1) * r->grain, r->count); j++) {
        cg_shortlist *list = &gather(r, clerk, j)->list;
        cg_bound(clerk, list);
        seat_at(r->hunt, r->first_seat)->ranges[j].limit = (cg_place){list->limit.rank, INT64_MAX};
    }
}

static void decide_queries(void *argument, int seat_index, ptrdiff_t nth) {
    pass *r = argument;
    cg_clerk *clerk = clerk_at(r, seat_index);
    cg_range *ranges = seat_at(r->hunt, r->first_seat)->ranges;
    for (ptrdiff_t j = nth * r->grain; j < cg_min((nth + 1) * r->grain, r->count); j++) {
        const int64_t scored = clerk->judge.scored;
        cg_seeker *seeker = gather(r, clerk, j);
        cg_shortlist *list = &seeker->list;
        if (seeker->kind == CG_BLIND)
            cg_select_blindly(clerk, list);
        cg_decide(clerk, list);
        /* Every answer is scored, however well the products tell points apart. */
        clerk->judge.scored = cg_max(scored, clerk->judge.scored - r->k);
        if (list->count < r->k || list->items[r->k - 1].low > ranges[j].limit.rank)
            r->misled = true;
        for (ptrdiff_t i = 0; i < list->count; i++)
            cg_report_neighbour(r->search, (r->first + j) * r->search->k + r->found + i,
                                list->items[i].low, list->items[i].index);
        ranges[j] = (cg_range){list->limit, CG_LAST_PLACE};
    }
}

static void run_pass(pass *r, const cg_search *search, ptrdiff_t k,
                     void (*conclude)(void *argument, int seat, ptrdiff_t index)) {
    const hunt *h = r->hunt;
    r->search = search;
    r->k = k;
    r->blocks = cg_ceil_div(search->n, h->plan.points);
    r->leap = choose_leap(r->blocks);
    r->grain = cg_ceil_div(DECIDED_AT_ONCE, k);
    for (int i = 0; i < r->threads; i++) {
        seat *own = seat_at(h, r->first_seat + i);
        own->started = false;
        cg_aim_scanner(&own->scanner, search, k);
    }
    cg_for_each(team_of(h, r->threads), r->blocks, scan_block, r);
    if (!search->watch->cancelled)
        cg_for_each(team_of(h, r->threads), cg_ceil_div(r->count, r->grain), conclude, r);
}

static void open_ranges(const pass *r) {
    for (ptrdiff_t j = 0; j < r->count; j++)
        seat_at(r->hunt, r->first_seat)->ranges[j] = (cg_range){CG_FIRST_PLACE, CG_LAST_PLACE};
}

static void search_queries(void *argument, int seat_index, ptrdiff_t block) {
    const hunt *h = argument;
    const cg_search *search = h->search;
    pass r = {.hunt = h,
              .first_seat = seat_index,
              .threads = h->plan.shares_points ? h->plan.threads : 1,
              .first = block * h->plan.queries};
    r.count = cg_min(h->plan.queries, search->m - r.first);
    open_ranges(&r);
    if (h->plan.sample_k) {
        cg_search sample = *search;
        sample.n /= h->plan.sample_step;
        sample.k = h->plan.sample_k;
        sample.points.col_stride *= h->plan.sample_step;
        sample.squares = NULL;
        run_pass(&r, &sample, sample.k, guess_limits);
        run_pass(&r, search, search->k, decide_queries);
        if (!r.misled)
            return;
        open_ranges(&r);
    }
    for (; r.found < search->k && !cg_cancelled(search->watch); r.found += r.k)
        run_pass(&r, search, cg_min(h->plan.round, search->k - r.found), decide_queries);
}

static void measure_block(void *argument, int seat_index, ptrdiff_t block) {
    const hunt *h = argument;
    const ptrdiff_t first = block * h->plan.points;
    cg_measure_points(&seat_at(h, seat_index)->scanner, first,
                      cg_min(h->plan.points, h->search->n - first));
}

/* Returns the bytes of a seat. With NULL for `memory`, it only counts them. */
static ptrdiff_t lay_out_seat(const hunt *h, char *memory) {
    const ptrdiff_t ranges = cg_round_up(sizeof(seat), CG_LINE);
    const ptrdiff_t rest =
        ranges + cg_round_up(h->plan.queries * (ptrdiff_t)sizeof(cg_range), CG_LINE);
    seat counted, *own = memory ? (seat *)memory : &counted;
    own->ranges = memory ? (cg_range *)(memory + ranges) : NULL;
    return rest + cg_lay_out_scanner(&own->scanner, memory ? memory + rest : NULL, h->search,
                                     &h->plan, h->machine);
}

static void *serve(void *argument) {
    hunt *h = argument;
    const cg_search *search = h->search;
    const cg_search_plan *plan = &h->plan;
    h->workspace = cg_borrow(plan->threads * h->seat_bytes);
    if (!h->workspace)
        return NULL;
    for (int i = 0; i < plan->threads; i++)
        lay_out_seat(h, (char *)seat_at(h, i));
    if (search->squares && !search->squares_known)
        cg_for_each(team_of(h, plan->threads), cg_ceil_div(search->n, plan->points), measure_block,
                    h);
    cg_for_each(team_of(h, plan->shares_points ? 1 : plan->threads),
                cg_ceil_div(search->m, plan->queries), search_queries, h);
    h->status = search->watch->cancelled ? CG_INTERRUPTED : CG_OK;
    for (int i = 0; i < plan->threads; i++)
        if (seat_at(h, i)->scanner.failed)
            h->status = CG_OUT_OF_MEMORY;
    cg_give_back(h->workspace);
    return NULL;
}

cg_status cg_nearest(const cg_search *search, const cg_machine *machine) {
    hunt h = {.search = search, .machine = machine, .plan = cg_plan_search(search, machine)};
    h.seat_bytes = lay_out_seat(&h, NULL);
    for (cg_watch *watch = search->watch;;) {
        h.status = CG_OUT_OF_MEMORY;
        if (cg_has_stack_room())
            serve(&h);
        else
            cg_run_on_new_stack(serve, &h);
        if (!watch->orphaned) /* else this is a fork's child, which starts again */
            return h.status;
        watch->orphaned = false;
        watch->cancelled = false;
        watch->shared = false;
    }
}
