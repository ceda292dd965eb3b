/* The record in which a matrix of distances travels. cffi reads this file too. */
#ifndef CG_DISTANCES_DISTANCES_H
#define CG_DISTANCES_DISTANCES_H

#include "core/problem.h"

typedef enum {
    CG_EUCLIDEAN,
    CG_SQEUCLIDEAN,
    CG_CITYBLOCK,
    CG_CHEBYSHEV,
    CG_COSINE,
    CG_CORRELATION,
    CG_HAMMING,
    CG_JACCARD,
    CG_BIT_HAMMING, /* these two take bytes, each of which holds eight bits */
    CG_BIT_JACCARD,
    CG_DOT, /* no distance: only a search takes it */
} cg_metric;

/* Bits are counted in 32-bit sums, so a point has at most so many: 2^31 - 64. */
enum { CG_MOST_BITS = 2147483584 };

/* The distances from each of m points to each of n. m and n are at least 1, and the types are real.
 *
 * In F64, a distance depends on its two points alone: not on their order, their place, the other
 * points or the threads. */
typedef struct {
    ptrdiff_t m, n, d;
    cg_matrix x; /* m by d */
    cg_matrix y; /* d by n */
    cg_metric metric;

    /* m by n and dense, and apart from x and y. If it is `condensed`, m equals n, and row i holds
     * only the columns from i on. */
    char *out;
    cg_type out_type; /* F32 or F64 */
    bool condensed;

    bool reproducible; /* the first promise holds in F32 too, and across machines */
    int threads;       /* at most this many */
    struct cg_watch *watch;
} cg_distances;

#endif
