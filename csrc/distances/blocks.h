/* The entry point for distances. */
#ifndef CG_DISTANCES_BLOCKS_H
#define CG_DISTANCES_BLOCKS_H

#include "distances/distances.h"
#include "drivers/gemm.h"

/* Computes the distances, in the default floating-point mode, which the caller has set. Only
 * CG_INTERRUPTED leaves out partly written. */
cg_status cg_compute_distances(const cg_distances *call, const cg_machine *machine);

#endif
