/* The elementwise loops in NEON. */
#if defined(__aarch64__)
#include "neon.h"

#include "kernels/elementwise/loops.inc"
#endif
