/* Random distances, checked against a scalar reference. */
#ifndef DISTANCES_H
#define DISTANCES_H

#include "distances/distances.h"
#include "trial.h"

/* Whether the kernel with this index, which the machine prefers, is taken and gives the right sums.
 */
bool run_distance_kernel(uint64_t *seed, const cg_machine *machine, int index, trial_shape shape,
                         int threads);
/* Prints the call and returns false if its result is wrong. */
bool run_distances(uint64_t *seed, const cg_machine *machine, cg_metric metric, int threads);

#endif
