/* The record in which a search for nearest neighbours travels. cffi reads this file too. */
#ifndef CG_SEARCH_SEARCH_H
#define CG_SEARCH_SEARCH_H

#include <stdint.h>

#include "distances/distances.h"

/* For each of m queries, the k best of n points. All sizes are at least 1, k is at most n, and the
 * types are real. */
typedef struct {
    ptrdiff_t m, n, d, k;
    cg_matrix queries; /* m by d */
    cg_matrix points;  /* d by n, as a product's b */
    cg_metric metric;

    /* m by k and dense, best first. */
    int64_t *indices;
    void *distances;
    cg_type distance_type; /* F32 or F64 */

    /* NULL, or room for n values of cg_filter_type: the points' squared lengths, which the search
     * fills in unless they are known from an earlier one. */
    void *squares;
    bool squares_known;

    ptrdiff_t memory; /* bytes for candidates, over all threads; 0 stands for the usual bound */
    int threads;      /* at most this many */
    struct cg_watch *watch;
} cg_search;

/* The type in which a search's products start out: F32 if that holds the points, else F64. */
cg_type cg_filter_type(const cg_search *search);

#endif
