/* The kernel on pairs of int16, for the instruction set whose primitives came before. */
#include "arithmetic.h"

#define ARITHMETIC i16
#include "dot.inc"
#include "stream.inc"
#define SOURCE i8
#define SOURCE_BYTES 1
#define WIDEN pairs_from_i8
#include "dot.inc"
#define SOURCE u8
#define SOURCE_BYTES 1
#define WIDEN pairs_from_u8
#include "dot.inc"
static cg_tiles_fn *const i16_dots[CG_TYPE_COUNT] = {
    [CG_I16] = i16_own_dot, [CG_I8] = i16_i8_dot, [CG_U8] = i16_u8_dot};
#define SHAPE MAIN
#include "tile.inc"
#undef ARITHMETIC
