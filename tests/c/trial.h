/* One product with random layouts, data and epilogue, checked against the scalar reference. */
#ifndef TRIAL_H
#define TRIAL_H

#include <stdint.h>

#include "drivers/gemm.h"

typedef struct {
    ptrdiff_t m, n, k, members;
    bool gram; /* b is the transpose of a */
} trial_shape;

typedef struct {
    uint64_t seed;
    trial_shape shape;
    cg_type a, b, out;
    cg_mode mode;
    int threads;
    /* If `packed`, b is stored as a Packed is: in these panels, or if they are 0, in the usual
     * ones. */
    bool packed;
    int panel_cols, row_group;
    bool in_reserve; /* as if there were no memory for a workspace */
    cg_machine machine;
} trial;

/* Returns the next number below `count` of the sequence whose state is `*seed`. */
uint64_t draw(uint64_t *seed, uint64_t count);

/* Prints the trial and returns false if the result is wrong. `report` gets the core's plan. */
bool run_trial(const trial *t, cg_report *report);

#endif
