/* The AVX2 kernels of mode "fast" for floats. */
#if defined(__x86_64__)
#include "avx2.h"

#define VARIANT "avx2"
#define FEATURES CG_HAS_AVX2

/* A pair needs four registers for b, and four for a and its sums with b. That leaves eight. */
#define ROWS 4
#define VECTORS 2
/* So small a tile also fills the load ports. On a Zen 3, one, two or three plain steps all run at
 * about 1.22 times the peak from L1, and three lose the least while b comes from L2. */
#define PLAIN_STEPS 3

#define f32_least _mm256_min_ps
#define f32_sqrt _mm256_sqrt_ps
#define f64_least _mm256_min_pd
#define f64_sqrt _mm256_sqrt_pd

#define ARITHMETIC f32
#define COMPLEX c64
#define RANGE CG_FLOAT_RANGE
#define BITS ints
#define SUFFIX "s"
#define LANE_COUNT 8
#include "kernels/templates/winograd.inc"

#define ARITHMETIC f64
#define COMPLEX c128
#define RANGE CG_DOUBLE_RANGE
#define BITS longs
#define SUFFIX "d"
#define LANE_COUNT 4
#include "kernels/templates/winograd.inc"

const cg_kernel *const cg_avx2_winograd_kernels[] = {
    &f32_winograd_kernel, &f64_winograd_kernel, &c64_winograd_kernel, &c128_winograd_kernel, NULL};
#endif
