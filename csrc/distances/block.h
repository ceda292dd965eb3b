/* One block of a matrix of distances, on one thread. */
#ifndef CG_DISTANCES_BLOCK_H
#define CG_DISTANCES_BLOCK_H

#include "distances/plan.h"

/* Computes the plan's block with this index, in CG_DISTANCE_SCRATCH bytes. */
void cg_compute_block(const cg_distance_plan *plan, ptrdiff_t index, char *scratch);

#endif
