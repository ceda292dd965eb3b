/* The kernels for the real ARITHMETIC, of the instruction set whose primitives came before. With
 * REPRODUCIBLE_ONLY they lack the forms that mode "reproducible" never takes, or gains nothing by.
 */
#ifndef REPRODUCIBLE_ONLY
#define HAS_REAL_BODIES
#include "points.inc"

#include "members.inc"
#ifdef HAS_LANE_PICKS
#include "tall.inc"
#endif
#endif

#include "general.inc"
#undef HAS_REAL_BODIES
