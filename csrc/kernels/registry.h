/* The choice among the kernels. */
#ifndef CG_KERNELS_REGISTRY_H
#define CG_KERNELS_REGISTRY_H

#include "core/matrix.h"
#include "kernels/kernel.h"
#include "machine/machine.h"

/* All values of an integer operand lie in [-bound, bound), and those of a float one within it.
 * Those that are read as bfloat16 are instead zero, or at least 1 / bound in magnitude. */
typedef struct {
    double a, b;
} cg_bounds;

/* What a product asks of its kernel. */
typedef struct cg_needs {
    cg_use use;
    cg_operation operation;
    cg_type sum;      /* for CG_STORING, the type to store */
    bool fused;       /* floats: every multiply-add must round once */
    bool boolean;     /* only whether a sum is zero matters */
    bool ungrouped;   /* a word must be one element */
    bool sums_fit_32; /* integers: 32-bit sums are exact or enough, at least for slices of k */
    int input_bits;   /* integers: all of a and b fit in so many, sign included */
    /* For the kernels that have a condition of their own. */
    const cg_problem *problem;
    cg_bounds bounds;
} cg_needs;

/* Whether the kernel's operation, sums and inputs make it exact. */
bool cg_serves(const cg_kernel *kernel, const cg_needs *needs);
/* Among the kernels of this use that suit: the one that the tuning prefers, else the fastest; or
 * NULL. */
const cg_kernel *cg_find_kernel(const cg_machine *machine, const cg_needs *needs);
int cg_kernel_index(const cg_kernel *kernel);

/* Signs matter only to a kernel that widens. */
CG_INLINE bool cg_reads_type(const cg_kernel *kernel, cg_type type) {
    return cg_widens_b(kernel) ? type == kernel->b.type
                               : cg_signed_of(type) == cg_signed_of(kernel->b.type);
}

/* Whether b is in the panels that the kernel reads. */
CG_INLINE bool cg_is_prepacked(const cg_matrix *b, const cg_kernel *kernel) {
    if (!b->panel_cols || b->panel_phase || b->row_phase)
        return false;
    if (b->quantised)
        return b->quantised->bits == kernel->b.quantised_bits;
    return b->panel_cols == kernel->nr && cg_max(b->row_group, 1) == kernel->b.group &&
           cg_is_plain_format(&kernel->b) && cg_holds(b, b->type) && cg_reads_type(kernel, b->type);
}

#endif
