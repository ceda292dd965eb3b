/* The one best of a few short points, for many queries, as in k-means. Lists of candidates would
 * cost more than the products there. */
#ifndef CG_SEARCH_CLOSEST_H
#define CG_SEARCH_CLOSEST_H

#include "search/selection.h"

/* The points that the mask keeps, which all threads share. */
typedef struct {
    cg_grid grid;
    int64_t *indices;
    cg_part exact;  /* the same points as they are, in padded rows of F64 */
    double longest; /* of the squared lengths in the grid; NaN if no bound holds for one */
} cg_table;

/* Lays a table out in `memory`, and returns the bytes that it takes; with NULL, only those. */
ptrdiff_t cg_lay_out_table(cg_table *table, char *memory, const cg_search *search,
                           const cg_search_plan *plan);
void cg_fill_table(cg_table *table, const cg_selection *s);

/* Reports the answers of `count` queries, from `first` on, whose ranks are up to `last_rank`.
 * Returns false, with nothing done, if F32 leaves too many of them in doubt. The scratch has the
 * plan's `nest` bytes. */
bool cg_find_closest(const cg_table *table, cg_selection *s, ptrdiff_t first, ptrdiff_t count,
                     int64_t last_rank, char *scratch);

#endif
