/* The float and complex kernels of the instruction set whose primitives came before. */
#include "arithmetic.h"

#define ARITHMETIC f32
#ifdef HAS_WIDENING_LOADS
#define NARROW_SOURCES "float_sources.inc"
#endif
#include "real.inc"

#define ARITHMETIC f64
#include "real.inc"

#define ARITHMETIC c64
#include "general.inc"

#define ARITHMETIC c128
#include "general.inc"

#define FLOAT_KERNELS &f32_MAIN_kernel, &f64_MAIN_kernel, &c64_MAIN_kernel, &c128_MAIN_kernel
