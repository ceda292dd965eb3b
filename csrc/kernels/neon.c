/* The NEON kernels. */
#include "neon.h"

#define VARIANT "neon"
#define FEATURES CG_HAS_NEON
#include "floats.inc"
#include "integers.inc"

const cg_kernel *const cg_neon_kernels[] = {FLOAT_KERNELS, INTEGER_KERNELS, NULL};
