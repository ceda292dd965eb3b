/* The elementwise loops in NEON. */
/* Flags: -O3 */
#if defined(__aarch64__)
#include "neon.h"

#include "kernels/elementwise/loops.inc"
#endif
