/* The kernels with four bytes to a lane, on Arm's dot-product instructions. */
#if defined(__aarch64__)
#include "quads.h"

#define VARIANT "neondot"
#define FEATURES CG_HAS_NEON_DOT
#include "kernels/templates/bytes.inc"

const cg_kernel *const cg_neon_dot_kernels[] = {BYTE_KERNELS, NULL};
#endif
