/* The NEON kernels that read quantised weights. */
#if defined(__aarch64__)
#include "neon.h"

#define VARIANT "neon"
#define FEATURES CG_HAS_NEON

#define ARITHMETIC q4
#define BITS 4
#define ROUNDED 0
#include "kernels/templates/quantised.inc"

#define ARITHMETIC q8
#define BITS 8
#define ROUNDED 0
#include "kernels/templates/quantised.inc"

const cg_kernel *const cg_neon_quantised_kernels[] = {&q4_kernel, &q8_kernel, NULL};
#endif
