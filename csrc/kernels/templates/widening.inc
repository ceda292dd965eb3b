/* The kernels that widen b as they load it, for the instruction set whose primitives came
 * before. */
#include "readers.h"

#define ARITHMETIC f32
#define READER f32f16
#include "narrow_tile.inc"

#define ARITHMETIC f32
#define READER f32bf16
#include "narrow_tile.inc"

#define ARITHMETIC f32
#define READER f32i8
#include "narrow_tile.inc"

#define ARITHMETIC i16
#define READER i16i8
#include "narrow_tile.inc"

#define ARITHMETIC i16
#define READER i16u8
#include "narrow_tile.inc"

#define ARITHMETIC i32wide
#define READER i32widei16
#include "narrow_tile.inc"

#define ARITHMETIC i32wide
#define READER i32wideu16
#include "narrow_tile.inc"

#define ARITHMETIC c64real
#define READER c64f32
#include "narrow_tile.inc"

#define ARITHMETIC c128real
#define READER c128f64
#include "narrow_tile.inc"

#define WIDENING_KERNELS                                                                           \
    &f32f16_kernel, &f32bf16_kernel, &f32i8_kernel, &i16i8_kernel, &i16u8_kernel,                  \
        &i32widei16_kernel, &i32wideu16_kernel, &c64f32_kernel, &c128f64_kernel
