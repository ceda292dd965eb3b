/* Cuts a search into products whose output is a selection, and shares those among threads.
 *
 *   for each block of queries                  threads share these if there are many,
 *     for each round: all of k, unless huge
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
    cg_place *floors;
    bool started; /* on the round in hand */
} seat;

typedef struct {
    const cg_search *search;
    const cg_machine *machine;
    cg_search_plan plan;
    char *workspace;
    ptrdiff_t seat_bytes;
    ptrdiff_t point_blocks, leap;
    cg_status status;
} hunt;

/* One pass over the points, by `threads` seats from `first_seat` on. */
typedef struct {
    const hunt *hunt;
    int first_seat, threads;
    ptrdiff_t first, count; /* the queries */
    ptrdiff_t found, k;     /* neighbours from earlier rounds, and from this one */
    ptrdiff_t grain;        /* queries that are decided in one claim */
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
        cg_start_selection(&own->scanner.selection, r->first, r->count, r->k,
                           seat_at(h, r->first_seat)->floors);
    own->started = true;
    const ptrdiff_t first = nth * h->leap % h->point_blocks * h->plan.points;
    cg_scan_points(&own->scanner, first, cg_min(h->plan.points, h->search->n - first));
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
        for (ptrdiff_t j = 0; j < seeker->list.count; j++)
            cg_consider(clerk, &first->list, seeker->list.items[j]);
    }
    return first;
}

static void decide_queries(void *argument, int seat_index, ptrdiff_t nth) {
    const pass *r = argument;
    const cg_search *search = r->hunt->search;
    cg_clerk *clerk = &seat_at(r->hunt, r->first_seat + seat_index)->scanner.selection.clerk;
    cg_place *floors = seat_at(r->hunt, r->first_seat)->floors;
    clerk->k = r->k;
    for (ptrdiff_t j = nth * r->grain; j < cg_min((nth + 1) * r->grain, r->count); j++) {
        const int64_t scored = clerk->judge.scored;
        cg_seeker *seeker = gather(r, clerk, j);
        cg_shortlist *list = &seeker->list;
        if (seeker->kind == CG_BLIND)
            cg_select_blindly(clerk, list);
        cg_decide(clerk, list);
        /* Every answer is scored, however well the products tell points apart. */
        clerk->judge.scored = cg_max(scored, clerk->judge.scored - r->k);
        for (ptrdiff_t i = 0; i < list->count; i++)
            cg_report_neighbour(search, (r->first + j) * search->k + r->found + i,
                                list->items[i].low, list->items[i].index);
        floors[j] = list->limit;
    }
}

static void search_queries(void *argument, int seat_index, ptrdiff_t block) {
    const hunt *h = argument;
    const cg_search *search = h->search;
    pass r = {.hunt = h,
              .first_seat = seat_index,
              .threads = h->plan.shares_points ? h->plan.threads : 1,
              .first = block * h->plan.queries,
              .grain = cg_ceil_div(DECIDED_AT_ONCE, h->plan.round)};
    r.count = cg_min(h->plan.queries, search->m - r.first);
    for (ptrdiff_t j = 0; j < r.count; j++)
        seat_at(h, seat_index)->floors[j] = CG_FIRST_PLACE;
    for (; r.found < search->k && !cg_cancelled(search->watch); r.found += r.k) {
        r.k = cg_min(h->plan.round, search->k - r.found);
        for (int i = 0; i < r.threads; i++)
            seat_at(h, seat_index + i)->started = false;
        cg_for_each(team_of(h, r.threads), h->point_blocks, scan_block, &r);
        if (!search->watch->cancelled)
            cg_for_each(team_of(h, r.threads), cg_ceil_div(r.count, r.grain), decide_queries, &r);
    }
}

static void measure_block(void *argument, int seat_index, ptrdiff_t block) {
    const hunt *h = argument;
    const ptrdiff_t first = block * h->plan.points;
    cg_measure_points(&seat_at(h, seat_index)->scanner, first,
                      cg_min(h->plan.points, h->search->n - first));
}

/* Returns the bytes of a seat. With NULL for `memory`, it only counts them. */
static ptrdiff_t lay_out_seat(const hunt *h, char *memory) {
    const ptrdiff_t floors = cg_round_up(sizeof(seat), CG_LINE);
    const ptrdiff_t rest =
        floors + cg_round_up(h->plan.queries * (ptrdiff_t)sizeof(cg_place), CG_LINE);
    seat counted, *own = memory ? (seat *)memory : &counted;
    own->floors = memory ? (cg_place *)(memory + floors) : NULL;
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
        cg_for_each(team_of(h, plan->threads), h->point_blocks, measure_block, h);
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
    h.point_blocks = cg_ceil_div(search->n, h.plan.points);
    h.leap = choose_leap(h.point_blocks);
    for (cg_watch *watch = search->watch;;) {
        h.status = CG_OUT_OF_MEMORY;
        if (cg_has_stack_room())
            serve(&h);
        else
            cg_run_on_new_stack(serve, &h);
        if (!watch->orphaned) /* else this is a fork's child, which starts again */
            return h.status;
        watch->orphaned = watch->cancelled = watch->shared = false;
    }
}
