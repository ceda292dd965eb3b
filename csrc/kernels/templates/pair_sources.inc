/* The dot forms of i16 that widen a as they load it. */
#define SOURCE i8
#define SOURCE_BYTES 1
#define WIDEN pairs_from_i8
#include "dot.inc"

#define SOURCE u8
#define SOURCE_BYTES 1
#define WIDEN pairs_from_u8
#include "dot.inc"

static cg_tiles_fn *const i16_widening_dots[CG_TYPE_COUNT] = {[CG_I8] = i16_i8_dot,
                                                              [CG_U8] = i16_u8_dot};
