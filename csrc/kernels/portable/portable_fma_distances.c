/* The kernels for squared distances on any CPU, where their bits have to be those of all others. */
#define FUSED true
#define CG_UNROLL /* as in portable_fma.c */
#define REPRODUCIBLE_ONLY
#include "distances.h"

#define VARIANT "portablefma"
#define FEATURES 0
#include "kernels/templates/distances.inc"

const cg_kernel *const cg_portable_fma_distances_kernels[] = {MULTIPLYING_KERNELS, NULL};
