/* The integer and boolean kernels of the instruction set whose primitives came before. */
#include "arithmetic.h"

#define ARITHMETIC bits
#include "general.inc"

#define ARITHMETIC i32
#include "general.inc"

#define ARITHMETIC i64
#include "general.inc"

/* Fastest first: the registry takes the first that is exact. */
#ifdef PAIR_PARTS
#include "pairs.inc"

#define ARITHMETIC i32wide
#include "general.inc"

#define INTEGER_KERNELS                                                                            \
    &bits_MAIN_kernel, &i16_MAIN_kernel, &i32_MAIN_kernel, &i32wide_MAIN_kernel, &i64_MAIN_kernel
#else
#define INTEGER_KERNELS &bits_MAIN_kernel, &i32_MAIN_kernel, &i64_MAIN_kernel
#endif
