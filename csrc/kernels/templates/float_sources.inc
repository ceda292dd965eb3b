/* The dot forms of f32 that widen a as they load it. */
#define SOURCE f16
#define SOURCE_BYTES 2
#define WIDEN floats_from_f16
#include "dot.inc"

#define SOURCE bf16
#define SOURCE_BYTES 2
#define WIDEN floats_from_bf16
#include "dot.inc"

#define SOURCE i8
#define SOURCE_BYTES 1
#define WIDEN floats_from_i8
#include "dot.inc"

static cg_tiles_fn *const f32_widening_dots[CG_TYPE_COUNT] = {
    [CG_F16] = f32_f16_dot, [CG_BF16] = f32_bf16_dot, [CG_I8] = f32_i8_dot};
