/* Compares a selection's queries with some of the points, on one thread. */
#ifndef CG_SEARCH_PRODUCTS_H
#define CG_SEARCH_PRODUCTS_H

#include "search/rounding.h"

typedef struct {
    cg_selection selection;
    const cg_centre *centre; /* for points that are rounded on the way */
    cg_precision precision;  /* the least that has not proved too coarse */
    int64_t points, pairs;   /* compared with that precision */
    cg_rounded rounded;      /* room for a batch */
    int64_t *indices;
    char *staged, *nest;
} cg_searcher;

/* Lays a searcher out in `memory`, and returns the bytes that it takes; with NULL, only those. */
ptrdiff_t cg_lay_out_searcher(cg_searcher *s, char *memory, const cg_search *search,
                              const cg_search_plan *plan, const cg_machine *machine);

/* These two take the points from `first` to before `end`, but move both to the start of a panel.
 * The first takes those whose index is a multiple of `step`. The second fills in what parts keep.
 */
void cg_search_points(cg_searcher *s, ptrdiff_t first, ptrdiff_t end, ptrdiff_t step);
void cg_measure_points(cg_searcher *s, ptrdiff_t first, ptrdiff_t end);

#endif
