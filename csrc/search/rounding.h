/* Points and queries in bytes, for the filter's first and coarsest precision. */
#ifndef CG_SEARCH_ROUNDING_H
#define CG_SEARCH_ROUNDING_H

#include "search/selection.h"

/* What is taken from points before they are rounded. A length of 0 stands for nothing. */
typedef struct cg_centre {
    float length;
    _Alignas(16) float values[];
} cg_centre;

CG_INLINE cg_centre *cg_carve_centre(char *memory, ptrdiff_t *used, ptrdiff_t d) {
    return cg_carve(memory, used, 1, sizeof(cg_centre) + (size_t)d * sizeof(float));
}

/* Chooses one for `count` points from `first` on. `row` has room for a point in F32. */
void cg_choose_centre(cg_centre *centre, const cg_reader *reader, float *row, ptrdiff_t first,
                      ptrdiff_t count);

cg_sides cg_carve_sides(char *memory, ptrdiff_t *used, ptrdiff_t count);

CG_INLINE cg_sides cg_sides_from(cg_sides all, ptrdiff_t i) {
    return (cg_sides){all.scales + i, all.errors + i, all.lengths + i, all.norms + i,
                      all.products + i};
}

/* Points in bytes. */
typedef struct {
    cg_matrix rows;
    cg_sides sides;
    cg_centre *centre;
} cg_rounded;

/* Lays n of them out in `memory`, and returns the bytes that they take; with NULL, only those. */
ptrdiff_t cg_lay_out_rounded(cg_rounded *rounded, char *memory, ptrdiff_t n, ptrdiff_t d);

/* How a part's points are rounded around a centre. Those that are used as stored have NULL. */
cg_rounder cg_rounder_for(const cg_selection *s, const cg_part *part, const cg_centre *centre);

/* Rounds a batch into the places from `at` on. What is not rows of F32 passes through `staged`. */
void cg_round_points(const cg_selection *s, const cg_rounded *to, ptrdiff_t at,
                     const cg_batch *batch, const cg_rounder *how, char *staged);
/* Copies a batch from its part's own bytes. */
void cg_gather_rounded(const cg_search_loops *loops, const cg_rounded *to, const cg_rounded *from,
                       const cg_batch *batch);

/* The room that a block of queries takes in a kernel's panels. */
ptrdiff_t cg_query_panel_bytes(const cg_search *search, const cg_search_plan *plan,
                               const cg_machine *machine);
/* Prepares the selection's queries for its filter, and derives their side of the bounds. */
void cg_round_queries(cg_selection *s);

#endif
