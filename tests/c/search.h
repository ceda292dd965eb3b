/* One random search, checked against a scalar reference. */
#ifndef SEARCH_H
#define SEARCH_H

#include "trial.h"

/* Prints the search and returns false if its answer is wrong. */
bool run_search(uint64_t *seed, const cg_machine *machine, int threads);

#endif
