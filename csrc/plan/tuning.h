/* What callers may ask the planner about a machine. cffi reads this file too. */
#ifndef CG_PLAN_TUNING_H
#define CG_PLAN_TUNING_H

#include "machine/machine.h"

/* The values that the planner uses for a large product, once `machine`'s tuning is applied. */
cg_tuning cg_effective_tuning(const cg_machine *machine, cg_type sum);

/* The padding rule: how many bytes apart to put rows of this many bytes. */
ptrdiff_t cg_padded_bytes(const cg_machine *machine, ptrdiff_t bytes);

#endif
