/* The NEON kernels that widen b as they load it. */
#if defined(__aarch64__)
#include "neon.h"

#define VARIANT "neon"
#define FEATURES CG_HAS_NEON
#include "kernels/templates/widening.inc"

const cg_kernel *const cg_neon_widening_kernels[] = {WIDENING_KERNELS, NULL};
#endif
