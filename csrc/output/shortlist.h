/* A query's candidates: the points that bounds on their scores cannot yet tell from its best. */
#ifndef CG_OUTPUT_SHORTLIST_H
#define CG_OUTPUT_SHORTLIST_H

#include "output/judge.h"
#include "plan/search.h"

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
    ptrdiff_t count;
    cg_place limit; /* enough points are known to reach this place */
    cg_place floor; /* earlier rounds have found the points up to here */
    cg_query query;
    bool tied; /* bounds have failed to part the candidates, so close ones are scored at once */
} cg_shortlist;

/* What a thread needs to work on lists. */
typedef struct {
    cg_judge judge;
    ptrdiff_t k, capacity; /* points that this round wants, and the room in a list */
    cg_candidate *spare;   /* as much room again */
} cg_clerk;

/* Moves the limit to where the candidates' bounds put it. */
void cg_bound(const cg_clerk *clerk, cg_shortlist *list);
/* Leaves the k best in order, with their ranks, unless the search is cancelled. */
void cg_decide(cg_clerk *clerk, cg_shortlist *list);
/* The rare parts of the functions below. */
void cg_make_room(cg_clerk *clerk, cg_shortlist *list);
void cg_consider_closely(cg_clerk *clerk, cg_shortlist *list, int64_t low, int64_t high,
                         int64_t index);

CG_INLINE void cg_tighten(cg_shortlist *list, cg_place limit) {
    if (cg_precedes(limit, list->limit))
        list->limit = limit;
}

CG_INLINE void cg_append(cg_clerk *clerk, cg_shortlist *list, int64_t low, int64_t high,
                         int64_t index) {
    cg_candidate *end = &list->items[list->count++];
    *end = (cg_candidate){low, high, index};
    __builtin_prefetch((char *)end + CG_LINE, 1, 2); /* the lists of a block outgrow L2 */
    if (clerk->k == 1)
        cg_tighten(list, (cg_place){high, index});
    if (list->count == clerk->capacity)
        cg_make_room(clerk, list);
}

/* Adds a point whose rank lies from `low` to `high`, unless it is known to lose. The list's limit
 * may move forward. */
CG_INLINE void cg_consider(cg_clerk *clerk, cg_shortlist *list, int64_t low, int64_t high,
                           int64_t index) {
    if (cg_precedes(list->limit, (cg_place){low, index}))
        return;
    if (low <= list->floor.rank || (list->tied && high >= list->limit.rank))
        cg_consider_closely(clerk, list, low, high, index);
    else
        cg_append(clerk, list, low, high, index);
}

#endif
