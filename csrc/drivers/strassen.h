/* The driver of Strassen's method. */
#ifndef CG_DRIVERS_STRASSEN_H
#define CG_DRIVERS_STRASSEN_H

#include "drivers/gemm.h"
#include "plan/plan.h"

typedef struct {
    int levels;    /* that pay, and are accurate for these operands; 0 for none */
    double *sizes; /* of each member's rows and columns; the caller frees it */
} cg_strassen;

/* Reads both operands, if any level would pay. */
cg_strassen cg_choose_strassen(const cg_plan *whole, const cg_machine *machine);
/* The plan for one batch of sub-products, whose stack goes to `axis`. */
void cg_plan_strassen_core(cg_plan *core, cg_axis *axis, const cg_plan *whole,
                           const cg_machine *machine, int levels);
cg_status cg_run_strassen(const cg_plan *whole, const cg_machine *machine, cg_strassen chosen);

#endif
