/* Multiplies a selection's queries with some of the points, on one thread. */
#ifndef CG_SEARCH_PRODUCTS_H
#define CG_SEARCH_PRODUCTS_H

#include "search/selection.h"

typedef struct {
    cg_selection selection;
    const cg_search *search;
    const cg_search_plan *plan;
    const cg_machine *machine;
    char *staged, *nest;
    int64_t points, pairs; /* multiplied with the present precision */
} cg_searcher;

/* Lays a searcher out in `memory`, and returns the bytes that it takes; with NULL, only those. */
ptrdiff_t cg_lay_out_searcher(cg_searcher *s, char *memory, const cg_search *search,
                              const cg_search_plan *plan, const cg_machine *machine);
/* Says how many points the next pass wants, and of which search: the searcher's own, or a sample of
 * it. */
void cg_aim_searcher(cg_searcher *s, const cg_search *search, ptrdiff_t k);
void cg_search_points(cg_searcher *s, ptrdiff_t first, ptrdiff_t count);
/* Fills in the search's squares for these points. */
void cg_measure_points(const cg_searcher *s, ptrdiff_t first, ptrdiff_t count);

#endif
