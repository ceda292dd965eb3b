/* Checks that a new kernel needs nothing but its descriptor and a line in the registry. */
#ifndef SIDE_DATA_H
#define SIDE_DATA_H

#include "trial.h"

/* Returns the index of the kernel that computed a table of distances, or -1 if it is wrong. */
int run_distances(const cg_machine *machine, trial_shape shape, int threads);

#endif
