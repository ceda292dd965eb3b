/* Multiplies a selection's queries with some of the points, on one thread. */
#ifndef CG_DRIVERS_SCAN_H
#define CG_DRIVERS_SCAN_H

#include "output/selection.h"

typedef struct {
    cg_selection selection;
    const cg_search *search;
    const cg_search_plan *plan;
    const cg_machine *machine;
    char *staged, *nest;
    int64_t points, pairs; /* multiplied with the present care */
    bool failed;           /* a profile asks for blocks that not even one pair has room for */
} cg_scanner;

/* Lays a scanner out in `memory`, and returns the bytes that it takes; with NULL, only those. */
ptrdiff_t cg_lay_out_scanner(cg_scanner *s, char *memory, const cg_search *search,
                             const cg_search_plan *plan, const cg_machine *machine);
/* Says how many points the next pass wants, and of which search: the scanner's own, or a sample of
 * it. */
void cg_aim_scanner(cg_scanner *s, const cg_search *search, ptrdiff_t k);
void cg_scan_points(cg_scanner *s, ptrdiff_t first, ptrdiff_t count);
/* Fills in the search's squares for these points. */
void cg_measure_points(const cg_scanner *s, ptrdiff_t first, ptrdiff_t count);

#endif
