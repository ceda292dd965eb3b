/* A block's points, in the form that the kernel reads. */
#ifndef CG_DISTANCES_POINTS_H
#define CG_DISTANCES_POINTS_H

#include "distances/plan.h"

/* The points of x, or those of y, that a block compares. */
typedef struct {
    cg_matrix points; /* d by count */
    ptrdiff_t count;
    const cg_side_layout *at;
} cg_side;

/* Returns their `depth` values from the p-th on as words by count: where they lie, or as a copy in
 * the scratch. Calls for one block start with p = 0. */
cg_matrix cg_read_side(const cg_distance_plan *plan, const cg_side *side, ptrdiff_t p,
                       ptrdiff_t depth, char *scratch);

#endif
