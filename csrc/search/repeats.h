/* Finds points that cannot win, because k copies of them have lower indices. */
#ifndef CG_SEARCH_REPEATS_H
#define CG_SEARCH_REPEATS_H

#include "search/rerank.h"

/* A point that may come again. */
typedef struct {
    double square;
    ptrdiff_t count, last; /* copies so far, and the index of the last of those */
    ptrdiff_t credit;      /* other points that it outlasts */
} cg_repeat;

/* Counts a copy, or returns true if k with lower indices have been counted. */
CG_INLINE bool cg_count_copy(cg_repeat *repeat, ptrdiff_t index, ptrdiff_t k) {
    if (index > repeat->last && repeat->count == k)
        return true;
    repeat->count = index > repeat->last ? repeat->count + 1 : 1;
    repeat->last = index;
    return false;
}

/* The most frequent points, by a hash of their squared lengths. The others are too rare to matter.
 */
enum { CG_REPEAT_BITS = 8 };
typedef struct {
    cg_repeat *table; /* all zeros at first */
    double *row;      /* room for a point */
} cg_repeats;

/* Takes note of a point with this squared length, and returns whether it cannot win. Points may
 * come in any order, and more than once. */
bool cg_is_surplus(const cg_repeats *repeats, const cg_reranker *reranker, ptrdiff_t index,
                   double square);

#endif
