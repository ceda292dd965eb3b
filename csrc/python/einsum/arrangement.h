/* Arranges the axes of two tensors as the stack, rows, columns and terms of a matrix product. */
#ifndef CG_EINSUM_ARRANGEMENT_H
#define CG_EINSUM_ARRANGEMENT_H

#include "core/views.h"
#include "machine/machine.h"

/* Its strides are in bytes, in a, b and out; 0 where one lacks it. It has at least two elements. */
typedef struct {
    ptrdiff_t size, strides[3];
} cg_tensor_axis;

typedef struct {
    int count;
    cg_tensor_axis axes[CG_MAX_AXES];
} cg_tensor_axes;

/* It is too large for a small call stack, and cannot be copied, since the problem points into it.
 */
typedef struct {
    /* The caller fills in these two, and all of the problem but its sizes, strides and stack.
     * `summed` is in the order of mode "reproducible", in which the last axis varies fastest. */
    cg_tensor_axes kept, summed;
    cg_problem problem;

    cg_tensor_axes rows, cols, terms, spare; /* each starts with the axis that varies fastest */
    cg_axis stack[CG_MAX_AXES];
    cg_extent extents[3][2][CG_MAX_AXES + 1];
} cg_pair;

/* Completes the problem, in the arrangement that the planner expects to be fastest. */
void cg_arrange(cg_pair *pair, const cg_machine *machine);
/* Takes a product in which no axis of the stack is in both a and b, as dot's is beyond two axes.
 * Returns a pair to be freed; or NULL if b is one matrix, or if there is no memory. */
cg_pair *cg_new_rearranged(const cg_problem *p, const cg_machine *machine);

#endif
