/* The record in which a search for nearest neighbours travels. cffi reads this file too. */
#ifndef CG_SEARCH_SEARCH_H
#define CG_SEARCH_SEARCH_H

#include <stdint.h>

#include "distances/distances.h"
#include "machine/machine.h"

/* What a store that never changes keeps from one search to the next. */
typedef struct {
    char *data; /* NULL, or aligned for any type */
    bool known; /* else the search fills it in */
} cg_kept;

/* Some of the points, which lie in one matrix. */
typedef struct {
    cg_matrix points;   /* d by n, as a product's b */
    ptrdiff_t first, n; /* the index of its first point, and how many it has: at least 1 */
    cg_kept squares;    /* the points' squared lengths */
    cg_kept rounded;    /* the points in bytes, for the machine's instruction set alone */
} cg_part;

/* For each of m queries, the k best of n points. All sizes are at least 1, and the types are real.
 */
typedef struct {
    ptrdiff_t m, n, d, k;
    cg_matrix queries; /* m by d, unless the points are the queries */
    bool among_points; /* they are; and then no point is an answer to itself */
    const cg_part *parts;
    ptrdiff_t part_count;
    cg_metric metric;

    const char *where; /* NULL, or a byte for each point: 0 leaves it out */
    bool has_radius;
    double radius; /* the worst distance that counts */

    /* m by k and dense, best first. Places that are left over are not written. */
    int64_t *indices;
    void *distances;
    cg_type distance_type; /* F32 or F64 */

    ptrdiff_t memory; /* bytes for candidates, over all threads; 0 stands for the usual bound */
    int threads;      /* at most this many */
    struct cg_watch *watch;
} cg_search;

/* The bytes that a part's `squares` and its `rounded` need; 0 if this search has no use for one. */
ptrdiff_t cg_squares_bytes(const cg_search *search, const cg_part *part);
ptrdiff_t cg_rounded_bytes(const cg_search *search, const cg_part *part, const cg_machine *machine);

#endif
