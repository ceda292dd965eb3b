/* The elementwise loops for any CPU. */
/* Flags: -O3 */
#define FUSED false
#include "portable.h"

#include "kernels/elementwise/loops.inc"
