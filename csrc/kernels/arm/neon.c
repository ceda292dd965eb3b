/* The NEON kernels. */
#if defined(__aarch64__)
#include "neon.h"

#define VARIANT "neon"
#define FEATURES CG_HAS_NEON
#include "kernels/templates/floats.inc"
#include "kernels/templates/integers.inc"

const cg_isa ISA = {VARIANT, FEATURES, VECTOR_BYTES, &LOOPS};
const cg_kernel *const cg_neon_kernels[] = {FLOAT_KERNELS, INTEGER_KERNELS, NULL};
#endif
