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

/* Before every point. */
#define CG_FIRST_PLACE ((cg_place){INT64_MIN, -1})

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

/* Adds a point unless it is known to lose. The list's limit may move forward. */
void cg_consider(cg_clerk *clerk, cg_shortlist *list, cg_candidate candidate);
/* Leaves the k best in order, with their ranks, unless the search is cancelled. */
void cg_decide(cg_clerk *clerk, cg_shortlist *list);

CG_INLINE void cg_tighten(cg_shortlist *list, cg_place limit) {
    if (cg_precedes(limit, list->limit))
        list->limit = limit;
}

#endif
