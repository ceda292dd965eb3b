/* All that is decided about a search before it runs. Each product within it has a plan of its own.
 */
#ifndef CG_SEARCH_PLAN_H
#define CG_SEARCH_PLAN_H

#include "core/base.h"
#include "machine/machine.h"
#include "search/search.h"

/* Points whose products are filtered at a time. */
enum { CG_FILTERED_POINTS = 256 };

/* A point that may be among a query's best. Its rank lies between two bounds. */
typedef struct {
    int64_t low, high, index;
} cg_candidate;

/* The room in a list for the k best. More would let a threshold lag further; less would cut more
 * often.
 */
CG_INLINE ptrdiff_t cg_capacity_for(ptrdiff_t k) {
    return 2 * k + 8;
}

typedef struct {
    ptrdiff_t round;    /* neighbours that are found in one pass over the points */
    ptrdiff_t capacity; /* of a query's list of candidates */
    ptrdiff_t queries;  /* that are multiplied together */
    ptrdiff_t points;   /* that a thread claims at once */
    ptrdiff_t staged;   /* bytes of points that are converted at once: a row of F64 at least */
    ptrdiff_t reread;   /* bytes of points that are still in L2 when their lengths are taken */
    ptrdiff_t nest;     /* bytes of workspace for a thread's products */
    /* If not 0, every `sample_step`-th point is searched first, for so many neighbours. The last of
     * those almost surely loses to k of all the points, so that few are listed in vain. */
    ptrdiff_t sample_k, sample_step;
    int threads;
    bool
        shares_points; /* the threads take one block of queries together; else each takes its own */
    bool brief;        /* too short to wake a sleeping thread for */
    bool cold;         /* the points are too many to stay in L2 */
} cg_search_plan;

cg_search_plan cg_plan_search(const cg_search *search, const cg_machine *machine);

#endif
