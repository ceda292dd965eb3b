/* The direct scores, which define a search's answer. */
#ifndef CG_SEARCH_RERANK_H
#define CG_SEARCH_RERANK_H

#include <math.h>

#include "runtime/pool.h"
#include "search/plan.h"

/* A score is lower for a better point: the squared distance, minus the product, the number of
 * unequal values, or else the distance itself. Its rank is an integer in the same order, with NaN
 * last. */
#define CG_NAN_RANK INT64_MAX

/* A sum of squares between these two has neither overflowed nor lost a digit to underflow. Any
 * other is computed again from values that are scaled by a power of two. */
#define CG_LEAST_SQUARE 0x1p-960
#define CG_MOST_SQUARE 0x1p1000

/* Squared distances need twice the exponents that a double has. They are never negative, so their
 * ranks are moved down by this much, and those beyond the two limits continue by the distance. */
#define CG_SQUARE_SHIFT ((int64_t)1 << 62)

CG_INLINE int64_t cg_bits_of(double value) {
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

CG_INLINE double cg_double_of(int64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

CG_INLINE int64_t cg_rank_of_square(double square) {
    return cg_bits_of(square) - CG_SQUARE_SHIFT;
}

/* For a distance whose square lies beyond `limit`, which is one of the two. */
CG_INLINE int64_t cg_rank_beyond(double limit, double distance) {
    return cg_rank_of_square(limit) + (cg_bits_of(distance) - cg_bits_of(sqrt(limit)));
}

/* A squared distance under CG_LEAST_SQUARE can only be a lower bound here, and ranks as 0. */
CG_INLINE int64_t cg_rank_of(cg_metric metric, double score) {
    if (isnan(score))
        return CG_NAN_RANK;
    if (metric == CG_EUCLIDEAN)
        return score < CG_LEAST_SQUARE ? cg_rank_beyond(CG_LEAST_SQUARE, 0)
                                       : cg_rank_of_square(score);
    const int64_t bits = cg_bits_of(score);
    return bits < 0 ? INT64_MIN - bits : bits;
}

/* The score of a rank; for a squared distance beyond the limits, an upper bound on it. */
CG_INLINE double cg_score_of(cg_metric metric, int64_t rank) {
    if (metric != CG_EUCLIDEAN)
        return cg_double_of(rank < 0 ? INT64_MIN - rank : rank);
    if (rank > cg_rank_of_square(CG_MOST_SQUARE))
        return rank == CG_NAN_RANK ? NAN : INFINITY;
    return cg_double_of(cg_max(rank, cg_rank_of_square(CG_LEAST_SQUARE)) + CG_SQUARE_SHIFT);
}

/* Whether a sum of squares is outside the limits. A NaN is not. */
CG_INLINE bool cg_is_out_of_range(double square) {
    return square < CG_LEAST_SQUARE || square > CG_MOST_SQUARE;
}

/* Scales d values, whose sum of squares is out of range, so that theirs is in it unless they are
 * all zero or one is infinite. Returns the factor, a power of two. */
double cg_rescale(double *values, ptrdiff_t d, double square);

/* The Jaccard distance of two sets of these sizes, which differ in so many members. */
CG_INLINE double cg_jaccard(double unequal, double size, double other) {
    return unequal ? unequal / ((size + other + unequal) / 2) : 0;
}

typedef struct {
    const double *values; /* padded; or else words of bits */
    double square;        /* of its length; or how many bits are set */
} cg_query;

/* One thread's means to score pairs. */
typedef struct {
    cg_reader reader;
    const cg_search_plan *plan;
    const cg_search_loops *loops;
    int64_t scored; /* pairs so far */
    ptrdiff_t until_poll;
} cg_reranker;

cg_reranker cg_make_reranker(cg_reader reader, const cg_search_plan *plan);
/* Returns the pair's rank; once the search is cancelled, any rank. Counts of bits need no such
 * score, since the filter's are exact. */
int64_t cg_score(cg_reranker *reranker, const cg_query *query, ptrdiff_t index);
/* Starts to fetch a point that will be scored soon. */
void cg_fetch_point(const cg_reranker *reranker, ptrdiff_t index);

/* Writes element `at` of the results. */
CG_INLINE void cg_store_neighbour(const cg_search *search, ptrdiff_t at, double distance,
                                  int64_t index) {
    search->indices[at] = index;
    if (search->distance_type == CG_F32)
        ((float *)search->distances)[at] = (float)distance;
    else
        ((double *)search->distances)[at] = distance;
}

/* The same for the distance of that rank. */
void cg_report_neighbour(const cg_search *search, ptrdiff_t at, int64_t rank, int64_t index);
/* The last rank that is within the search's radius, or INT64_MIN if none is. */
int64_t cg_last_rank(const cg_search *search);

#endif
