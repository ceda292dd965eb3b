/* The float and complex kernels of the instruction set whose primitives came before. */
#include "arithmetic.h"

#define HAS_REAL_KERNELS
#define ARITHMETIC f32
#include "points.inc"

#include "dot.inc"
#include "members.inc"
#include "stream.inc"
#ifdef HAS_LANE_PICKS
#include "tall.inc"
#endif
#ifdef HAS_WIDENING_LOADS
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
static cg_tiles_fn *const f32_dots[CG_TYPE_COUNT] = {
    [CG_F32] = f32_own_dot, [CG_F16] = f32_f16_dot, [CG_BF16] = f32_bf16_dot, [CG_I8] = f32_i8_dot};
#else
static cg_tiles_fn *const f32_dots[CG_TYPE_COUNT] = {[CG_F32] = f32_own_dot};
#endif
#ifdef OTHER_ROWS
#define SHAPE OTHER
#include "tile.inc"
#define OTHER_TILE X(OTHER_kernel)
#endif
#define SHAPE MAIN
#include "tile.inc"
#undef ARITHMETIC

#define ARITHMETIC f64
#include "points.inc"

#include "dot.inc"
#include "members.inc"
#include "stream.inc"
#ifdef HAS_LANE_PICKS
#include "tall.inc"
#endif
static cg_tiles_fn *const f64_dots[CG_TYPE_COUNT] = {[CG_F64] = f64_own_dot};
#ifdef OTHER_ROWS
#define SHAPE OTHER
#include "tile.inc"
#define OTHER_TILE X(OTHER_kernel)
#endif
#define SHAPE MAIN
#include "tile.inc"
#undef ARITHMETIC

#undef HAS_REAL_KERNELS

#define ARITHMETIC c64
#include "dot.inc"
#include "stream.inc"
static cg_tiles_fn *const c64_dots[CG_TYPE_COUNT] = {[CG_C64] = c64_own_dot};
#define SHAPE MAIN
#include "tile.inc"
#undef ARITHMETIC

#define ARITHMETIC c128
#include "dot.inc"
#include "stream.inc"
static cg_tiles_fn *const c128_dots[CG_TYPE_COUNT] = {[CG_C128] = c128_own_dot};
#define SHAPE MAIN
#include "tile.inc"
#undef ARITHMETIC

#ifdef OTHER_ROWS
#define OTHER_SHAPES &f32_OTHER_kernel, &f64_OTHER_kernel,
#else
#define OTHER_SHAPES
#endif
#define FLOAT_KERNELS                                                                              \
    &f32_MAIN_kernel, &f64_MAIN_kernel, OTHER_SHAPES &c64_MAIN_kernel, &c128_MAIN_kernel
