/* The direct scores, which define a search's answer. */
#ifndef CG_SEARCH_RERANK_H
#define CG_SEARCH_RERANK_H

#include <math.h>

#include "runtime/pool.h"
#include "search/loops.h"

/* A score is lower for a better point: the squared distance, one minus the cosine, or minus the
 * product. Its rank is an integer in the same order, with NaN last. */
#define CG_NAN_RANK INT64_MAX

CG_INLINE int64_t cg_rank_of(double score) {
    int64_t bits;
    memcpy(&bits, &score, sizeof bits);
    return isnan(score) ? CG_NAN_RANK : bits < 0 ? INT64_MIN - bits : bits;
}

CG_INLINE double cg_score_of(int64_t rank) {
    const int64_t bits = rank < 0 ? INT64_MIN - rank : rank;
    double score;
    memcpy(&score, &bits, sizeof score);
    return score;
}

typedef struct {
    const double *values; /* padded */
    double square;        /* of its length */
} cg_query;

/* One thread's means to score pairs. */
typedef struct {
    const cg_search *search;
    const struct cg_loops *copying;
    const cg_search_loops *loops; /* for the type in which it reads points */
    bool in_place;                /* else they are converted, into `row` */
    double *row;
    int64_t scored; /* pairs so far */
    ptrdiff_t until_poll;
} cg_reranker;

/* `row` has room for a point. */
cg_reranker cg_make_reranker(const cg_search *search, const cg_isa *isa, double *row);
/* Returns the pair's rank; once the search is cancelled, any rank. */
int64_t cg_score(cg_reranker *reranker, const cg_query *query, ptrdiff_t index);
/* Starts to fetch a point that will be scored soon. */
void cg_fetch_point(const cg_reranker *reranker, ptrdiff_t index);
/* Copies `count` points, from `first` on, into rows. */
void cg_read_points(const cg_reranker *reranker, cg_matrix rows, ptrdiff_t first, ptrdiff_t count);
/* Stores the neighbour of that rank and index as element `at` of the results. */
void cg_report_neighbour(const cg_search *search, ptrdiff_t at, int64_t rank, int64_t index);

/* Whether each point is a contiguous row of its own type. */
bool cg_points_are_rows(const cg_search *search);

#endif
