/* The driver of mode "fast". */
#ifndef CG_DRIVERS_STRASSEN_H
#define CG_DRIVERS_STRASSEN_H

#include "drivers/gemm.h"
#include "plan/plan.h"

/* How many levels pay and are safe for these operands; 0 for none. */
int cg_strassen_levels(const cg_plan *whole, const cg_machine *machine);
/* The plan for one batch of sub-products, whose stack goes to `axis`. */
void cg_plan_strassen_core(cg_plan *core, cg_axis *axis, const cg_plan *whole,
                           const cg_machine *machine, int levels);
cg_status cg_run_strassen(const cg_plan *whole, const cg_machine *machine, int levels);

#endif
