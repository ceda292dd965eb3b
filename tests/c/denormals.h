/* Instructions on pairs of bfloat16 take denormals for zero, so the core has to avoid them then. */
#ifndef DENORMALS_H
#define DENORMALS_H

#include "drivers/gemm.h"

/* Whether that kernel is used for ordinary values, while tiny ones still give exact results. */
bool keeps_denormals(const cg_machine *machine, int kernel);

#endif
