/* A complex operand times a real one, as a real product over the complex numbers' parts. */
#ifndef CG_PLAN_PARTS_H
#define CG_PLAN_PARTS_H

#include "core/views.h"
#include "machine/machine.h"

/* Room for the axes of the complex operand and of out, should their parts have to be scattered. */
typedef struct {
    cg_extent rows[2][3], cols[2][2];
} cg_part_axes;

/* Rewrites a simplified problem, whose stack is in `axes`, if it is of that kind and gains. */
void cg_view_parts(cg_problem *p, cg_axis *axes, cg_part_axes *room, const cg_machine *machine);

#endif
