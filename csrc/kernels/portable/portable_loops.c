/* The elementwise loops for any CPU. */
#define FUSED false
#include "portable.h"

#include "kernels/elementwise/loops.inc"
