/* The line loops in NEON. */
#include "neon.h"

#include "lines.inc"
