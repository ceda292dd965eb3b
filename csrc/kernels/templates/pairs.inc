/* The kernel on pairs of int16, for the instruction set whose primitives came before. */
#include "arithmetic.h"

#define ARITHMETIC i16
#define NARROW_SOURCES "pair_sources.inc"
#include "general.inc"
