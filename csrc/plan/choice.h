/* The choice of a product's kernel. */
#ifndef CG_PLAN_CHOICE_H
#define CG_PLAN_CHOICE_H

#include "core/views.h"
#include "kernels/registry.h"
#include "plan/sizes.h"

/* A scan of the operands, read as these types, which may stop once it finds more than `limit`. */
typedef struct {
    double limit; /* 0 if no scan would pay */
    cg_type a, b;
} cg_scan_request;

/* What the operands' types prove, and what was noted when b was stored. */
cg_bounds cg_bounds_of_types(const cg_problem *p);
/* The scan whose bounds could allow a faster kernel. */
cg_scan_request cg_useful_scan(const cg_problem *p, const cg_machine *machine);

/* The fastest kernel that is exact. A `small` product is not worth grouping. */
const cg_kernel *cg_choose_kernel(const cg_problem *p, cg_bounds bounds, bool small,
                                  const cg_machine *machine);
/* A kernel whose route is worth weighing against the chosen one's; or NULL. */
const cg_kernel *cg_rival_kernel(const cg_problem *p, const cg_machine *machine);
/* The kernel in whose panels a Packed of this type is stored; NULL if there is none. */
const cg_kernel *cg_storing_kernel(const cg_machine *machine, cg_type type);
/* The kernel's other tile if that suits the result's width better, else the kernel itself. */
const cg_kernel *cg_reshape_tile(const cg_problem *p, const cg_kernel *kernel,
                                 const cg_machine *machine);
/* The most terms that the kernel's sums can hold, if they are narrower than the problem's; else 0.
 */
ptrdiff_t cg_most_terms(const cg_problem *p, const cg_kernel *kernel, cg_bounds bounds);

#endif
