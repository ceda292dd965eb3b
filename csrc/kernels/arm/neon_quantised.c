/* The NEON kernels that read quantised weights. */
#if defined(__aarch64__)
#include "neon.h"

#define VARIANT "neon"
#define FEATURES CG_HAS_NEON
#define LIST cg_neon_quantised_kernels
#include "kernels/templates/weights.inc"
#endif
