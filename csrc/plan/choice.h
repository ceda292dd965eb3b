/* The choice of a product's kernel. */
#ifndef CG_PLAN_CHOICE_H
#define CG_PLAN_CHOICE_H

#include "core/views.h"
#include "plan/sizes.h"

/* All values of an integer operand lie in [-bound, bound). Those of a bfloat16 one are zero, or at
 * least 1 / bound in magnitude. */
typedef struct {
    double a, b;
} cg_bounds;

/* What the operands' types prove, and what was noted when b was stored. */
cg_bounds cg_bounds_of_types(const cg_problem *p);
/* The bound under which a faster kernel would be exact, if a scan for it pays; else 0. */
double cg_useful_bound(const cg_problem *p, const cg_machine *machine);

/* The fastest kernel that is exact. A `small` product is not worth grouping. */
const cg_kernel *cg_choose_kernel(const cg_problem *p, cg_bounds bounds, bool small,
                                  const cg_machine *machine);
/* The kernel that spares the imaginary zeros of a real b in a complex product; or NULL. */
const cg_kernel *cg_kernel_for_real_b(const cg_problem *p, const cg_machine *machine);
/* The kernel in whose panels a Packed of this type is stored; NULL if there is none. */
const cg_kernel *cg_storing_kernel(const cg_machine *machine, cg_type type);
/* The kernel's other tile if that suits the result's width better, else the kernel itself. */
const cg_kernel *cg_reshape_tile(const cg_problem *p, const cg_kernel *kernel,
                                 const cg_machine *machine);

#endif
