/* A query's candidates: the points that bounds on their scores cannot yet tell from its best. */
#ifndef CG_SEARCH_CANDIDATES_H
#define CG_SEARCH_CANDIDATES_H

#include "search/rerank.h"

/* Points are in order of rank, and then of index. */
typedef struct {
    int64_t rank, index;
} cg_place;

CG_INLINE bool cg_precedes(cg_place x, cg_place y) {
    return (x.rank < y.rank) | ((x.rank == y.rank) & (x.index < y.index));
}

/* Before every point, and after. */
#define CG_FIRST_PLACE ((cg_place){INT64_MIN, -1})
#define CG_LAST_PLACE ((cg_place){CG_NAN_RANK, INT64_MAX})

typedef struct {
    cg_candidate *items;
    ptrdiff_t count, room; /* it is cut when these meet */
    cg_place limit;        /* enough points are known to reach this place */
    cg_place floor;        /* earlier rounds have found the points up to here */
    cg_query query;
    bool tied; /* bounds have failed to part the candidates, so close ones are scored at once */
} cg_candidates;

/* What a thread needs to work on lists. */
typedef struct {
    cg_reranker reranker;
    ptrdiff_t k;         /* points that this round wants */
    cg_candidate *spare; /* as much room as a list has */
} cg_collector;

/* Moves the limit close to the k-th best candidate. */
void cg_bound(cg_collector *collector, cg_candidates *list);
/* Leaves the k best in order, with their ranks, unless the search is cancelled. */
void cg_decide(cg_collector *collector, cg_candidates *list);
/* The rare parts of the functions below. */
void cg_make_room(cg_collector *collector, cg_candidates *list);
void cg_consider_closely(cg_collector *collector, cg_candidates *list, int64_t low, int64_t high,
                         int64_t index);

CG_INLINE void cg_tighten(cg_candidates *list, cg_place limit) {
    if (cg_precedes(limit, list->limit))
        list->limit = limit;
}

CG_INLINE void cg_append(cg_collector *collector, cg_candidates *list, int64_t low, int64_t high,
                         int64_t index) {
    cg_candidate *end = &list->items[list->count++];
    *end = (cg_candidate){low, high, index};
    __builtin_prefetch((char *)end + CG_LINE, 1, 2); /* the lists of a block outgrow L2 */
    if (collector->k == 1)
        cg_tighten(list, (cg_place){high, index});
    if (list->count == list->room)
        cg_make_room(collector, list);
}

/* Adds a point whose rank lies from `low` to `high`, unless it is known to lose. The list's limit
 * may move forward. */
CG_INLINE void cg_consider(cg_collector *collector, cg_candidates *list, int64_t low, int64_t high,
                           int64_t index) {
    if (cg_precedes(list->limit, (cg_place){low, index}))
        return;
    if (low <= list->floor.rank || (list->tied && high >= list->limit.rank))
        cg_consider_closely(collector, list, low, high, index);
    else
        cg_append(collector, list, low, high, index);
}

#endif
