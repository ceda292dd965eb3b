/* The choice among the kernels. */
#ifndef CG_KERNELS_REGISTRY_H
#define CG_KERNELS_REGISTRY_H

#include "kernels/kernel.h"
#include "machine/machine.h"

/* What a product asks of its kernel. */
typedef struct {
    cg_type sum;
    bool fused;       /* floats: every multiply-add must round once */
    bool boolean;     /* only whether a sum is zero matters */
    bool ungrouped;   /* a word must be one element */
    int input_bits;   /* integers: all of a and b fit in so many, sign included */
    bool sums_fit_32; /* integers: 32-bit sums are exact, or enough */
} cg_needs;

bool cg_serves(const cg_kernel *kernel, const cg_needs *needs);
/* The kernel that the tuning prefers if it serves, else the fastest that does. */
const cg_kernel *cg_find_kernel(const cg_machine *machine, const cg_needs *needs);
/* One that reads quantised weights where they lie, and rounds a or does not; NULL if there is none.
 */
const cg_kernel *cg_find_quantised_kernel(const cg_machine *machine, int bits, bool rounded);
/* A narrow one with this a_type, b_type and b_group (0 for any); NULL if there is none. */
const cg_kernel *cg_find_narrow_kernel(const cg_machine *machine, cg_type a, cg_type b,
                                       int b_group);
int cg_kernel_index(const cg_kernel *kernel);

#endif
