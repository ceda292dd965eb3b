/* The line loops for any CPU. */
#define FUSED false
#include "portable.h"

#include "lines.inc"
