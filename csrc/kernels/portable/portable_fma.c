/* The float kernels for any CPU in mode "reproducible", which needs a true FMA at any price. */
#define FUSED true
#define CG_UNROLL /* calls to fma dwarf the loops, so unrolling would only slow the build */
#define REPRODUCIBLE_ONLY
#include "portable.h"

#define VARIANT "portablefma"
#define FEATURES 0
#include "kernels/templates/floats.inc"

const cg_kernel *const cg_portable_fma_kernels[] = {FLOAT_KERNELS, NULL};
