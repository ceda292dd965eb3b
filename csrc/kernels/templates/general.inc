/* The general kernel for ARITHMETIC: its dot and streaming forms, and its tiles. NARROW_SOURCES, if
 * it is defined, names a file that adds dot forms for narrower types of a. */
#ifndef REPRODUCIBLE_ONLY
#include "dot.inc"
#endif
#ifdef NARROW_SOURCES
#include NARROW_SOURCES
#endif
#include "stream.inc"

#if defined(HAS_REAL_BODIES) && defined(OTHER_ROWS)
#define SHAPE OTHER
#include "tile.inc"
#define OTHER_TILE X(OTHER_kernel)
#endif
#define SHAPE MAIN
#include "tile.inc"

#undef NARROW_SOURCES
#undef ARITHMETIC
