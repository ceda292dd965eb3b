/* Products with a quantised b, of random shapes and forms. */
#ifndef CG_TEST_QUANTISED_H
#define CG_TEST_QUANTISED_H

#include "pack/packed.h"
#include "trial.h"

/* Gives b, whose k and n are set, a form and contents, and returns the matrix that it stands for.
 */
int *make_weights(uint64_t *seed, const cg_machine *machine, cg_packed *b, int bits);

/* Returns whether the result is right. Every value is a whole number, so it has to be exact. */
bool run_quantised_trial(uint64_t *seed, const cg_machine *machine, int bits, int threads,
                         cg_report *report);

#endif
