/* All that is decided about a search before it runs. Each product within it has a plan of its own.
 */
#ifndef CG_SEARCH_PLAN_H
#define CG_SEARCH_PLAN_H

#include "search/loops.h"
#include "search/store.h"

enum {
    CG_FILTERED_POINTS = 256, /* whose sums are filtered at a time */
    CG_BATCH_POINTS = 2048,   /* the most in a batch that is gathered, rounded or counted */
};

/* A point that may be among a query's best. Its rank lies between two bounds. */
typedef struct {
    int64_t low, high, index;
} cg_candidate;

/* The room in a list for the k best, if their bounds are close. More would let a threshold lag
 * further; less would cut more often. */
CG_INLINE ptrdiff_t cg_capacity_for(ptrdiff_t k) {
    return 2 * k + 8;
}

/* Two metrics rank the points as another does; a correlation once each vector has lost its mean. */
CG_INLINE cg_metric cg_ranking_metric(cg_metric metric) {
    return metric == CG_SQEUCLIDEAN ? CG_EUCLIDEAN : metric == CG_CORRELATION ? CG_COSINE : metric;
}

typedef struct {
    cg_metric metric;       /* that ranks the points */
    cg_operation operation; /* of the sums that the filter reads */
    cg_type type;           /* of those sums, unless the precision is another */
    bool wide_queries;      /* they may be of F64 */
    ptrdiff_t kept;         /* points that the mask leaves */
    ptrdiff_t k;            /* neighbours to find, a query's own point included */

    bool closest; /* closest.c tries each block of queries first */
    bool bytes;   /* the filter starts in bytes, for the parts that suit them */
    bool rounds;  /* the queries are enough to repay rounding the points for them */
    /* If not NULL, this multiplies bytes faster than any general kernel, within tighter limits. */
    const cg_kernel *short_sums;

    ptrdiff_t round;    /* neighbours that are found in one pass over the points */
    ptrdiff_t capacity; /* of a query's list of candidates */
    ptrdiff_t crowd;    /* from so many for each neighbour, scoring the best of them pays */
    ptrdiff_t queries;  /* that are multiplied together */
    ptrdiff_t points;   /* that a thread claims at once */
    ptrdiff_t staged;   /* bytes of points that are converted at once: a row of F64 at least */
    ptrdiff_t reread;   /* bytes of points that are still in L2 when their lengths are taken */
    ptrdiff_t nest;     /* bytes of workspace for a thread's products */
    /* If not 0, every `sample_step`-th point is searched first, for so many neighbours. The last of
     * those almost surely loses to k of all the points, so that few are listed in vain. */
    ptrdiff_t sample_k, sample_step;
    int threads;
    bool shares_points; /* the threads take one block of queries together, and not each its own */
    bool brief;         /* too short to wake a sleeping thread for */
    bool cold;          /* the points are too many to stay in L2 */
    bool in_rows;       /* every part is, so a point is cheap to read on its own */
} cg_search_plan;

cg_search_plan cg_plan_search(const cg_search *search, const cg_machine *machine);

/* The type in which a part's products start out: F32 if that holds the points, else F64. */
cg_type cg_filter_type(const cg_search *search, const cg_part *part);

CG_INLINE bool cg_holds_bytes(const cg_part *part) {
    return part->points.type == CG_I8 || part->points.type == CG_U8;
}

/* Hands out `count` items of a thread's scratch, or with NULL for `memory` only counts them. */
CG_INLINE void *cg_carve(char *memory, ptrdiff_t *used, ptrdiff_t count, size_t size) {
    const ptrdiff_t offset = *used;
    *used += cg_round_up(count * (ptrdiff_t)size, CG_LINE);
    return memory ? memory + offset : NULL;
}

#endif
