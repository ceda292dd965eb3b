/* The AVX-512 kernels of mode "fast" for floats. */
#if defined(__x86_64__)
#include "avx512.h"

#define VARIANT "avx512"
#define FEATURES CG_HAS_AVX512

/* A pair needs eight registers for b, and four for a and its sums with b. That leaves twenty. */
#define ROWS 5
#define VECTORS 4
#define PLAIN_STEPS 1 /* which fills all four units */

#define f32_least _mm512_min_ps
#define f32_sqrt _mm512_sqrt_ps
#define f64_least _mm512_min_pd
#define f64_sqrt _mm512_sqrt_pd

#define ARITHMETIC f32
#define COMPLEX c64
#define RANGE CG_FLOAT_RANGE
#define BITS ints
#define SUFFIX "s"
#define LANE_COUNT 16
#include "kernels/templates/winograd.inc"

#define ARITHMETIC f64
#define COMPLEX c128
#define RANGE CG_DOUBLE_RANGE
#define BITS longs
#define SUFFIX "d"
#define LANE_COUNT 8
#include "kernels/templates/winograd.inc"

const cg_kernel *const cg_avx512_winograd_kernels[] = {
    &f32_winograd_kernel, &f64_winograd_kernel, &c64_winograd_kernel, &c128_winograd_kernel, NULL};
#endif
