/* The integer and boolean kernels of the instruction set whose primitives came before. */
#include "arithmetic.h"

#define ARITHMETIC bits
#include "dot.inc"
#include "stream.inc"
static cg_tiles_fn *const bits_dots[CG_TYPE_COUNT] = {[CG_BOOL] = bits_own_dot};
#define SHAPE MAIN
#include "tile.inc"
#undef ARITHMETIC

#define ARITHMETIC i32
#include "dot.inc"
#include "stream.inc"
static cg_tiles_fn *const i32_dots[CG_TYPE_COUNT] = {[CG_I32] = i32_own_dot};
#define SHAPE MAIN
#include "tile.inc"
#undef ARITHMETIC

#define ARITHMETIC i64
#include "dot.inc"
#include "stream.inc"
static cg_tiles_fn *const i64_dots[CG_TYPE_COUNT] = {[CG_I64] = i64_own_dot};
#define SHAPE MAIN
#include "tile.inc"
#undef ARITHMETIC

/* Fastest first: the registry takes the first that is exact. */
#ifdef PAIR_PARTS
#include "pairs.inc"

#define ARITHMETIC i32wide
#include "dot.inc"
#include "stream.inc"
static cg_tiles_fn *const i32wide_dots[CG_TYPE_COUNT] = {[CG_I64] = i32wide_own_dot};
#define SHAPE MAIN
#include "tile.inc"
#undef ARITHMETIC

#define INTEGER_KERNELS                                                                            \
    &bits_MAIN_kernel, &i16_MAIN_kernel, &i32_MAIN_kernel, &i32wide_MAIN_kernel, &i64_MAIN_kernel
#else
#define INTEGER_KERNELS &bits_MAIN_kernel, &i32_MAIN_kernel, &i64_MAIN_kernel
#endif
