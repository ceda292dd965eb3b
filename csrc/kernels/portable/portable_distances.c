/* The kernels for distances on any CPU. */
#define FUSED false
#include "distances.h"

#define VARIANT "portable"
#define FEATURES 0
#include "kernels/templates/distances.inc"

const cg_kernel *const cg_portable_distances_kernels[] = {DISTANCE_KERNELS, NULL};
