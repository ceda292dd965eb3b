/* The kernels for distances of the instruction set whose primitives came before. */
#include "differences.h"

/* A step of two instructions needs one register beside the sums and the operands. Longer steps need
 * constants too, and hide their latency with fewer chains. */
#if MAIN_ROWS < 6
#define SHORT_STEP_ROWS MAIN_ROWS
#else
#define SHORT_STEP_ROWS 6
#endif
#define SHORT_STEP_VECTORS MAIN_VECTORS
#define LONG_STEP_ROWS 4
#define LONG_STEP_VECTORS MAIN_VECTORS

#define ARITHMETIC f32squares
#define LENGTH f32length
#define ROOT root_floats
#define SHAPE SHORT_STEP
#include "distance_tile.inc"

#define ARITHMETIC f64squares
#define LENGTH f64length
#define ROOT root_doubles
#define SHAPE SHORT_STEP
#include "distance_tile.inc"

#ifndef REPRODUCIBLE_ONLY
/* The others have no multiply-add that could round twice. */
#undef FUSED
#define FUSED true

#define ARITHMETIC f32absolute
#define SHAPE LONG_STEP
#include "distance_tile.inc"

#define ARITHMETIC f64absolute
#define SHAPE LONG_STEP
#include "distance_tile.inc"

#define ARITHMETIC f32largest
#define SHAPE LONG_STEP
#include "distance_tile.inc"

#define ARITHMETIC f64largest
#define SHAPE LONG_STEP
#include "distance_tile.inc"

#define ARITHMETIC f32unequal
#define SHAPE SHORT_STEP
#include "distance_tile.inc"

#define ARITHMETIC f64unequal
#define SHAPE SHORT_STEP
#include "distance_tile.inc"

#define ARITHMETIC bytesunequal
#define SHAPE LONG_STEP
#include "distance_tile.inc"

#define ARITHMETIC bitsunequal
#define SHAPE LONG_STEP
#include "distance_tile.inc"
#endif

#define MULTIPLYING_KERNELS                                                                        \
    &f64squares_kernel, &f32squares_kernel, &f64length_kernel, &f32length_kernel
#define DISTANCE_KERNELS                                                                           \
    MULTIPLYING_KERNELS, &f64absolute_kernel, &f32absolute_kernel, &f64largest_kernel,             \
        &f32largest_kernel, &f64unequal_kernel, &f32unequal_kernel, &bitsunequal_kernel,           \
        &bytesunequal_kernel
