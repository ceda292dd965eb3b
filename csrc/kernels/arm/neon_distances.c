/* The NEON kernels for distances. x86/avx2_distances.c says what each primitive does. */
#if defined(__aarch64__)
#include "neon.h"

#define HAS_ABSOLUTE_DIFFERENCES
CG_INLINE floats apart_floats(floats a, floats b) {
    return (floats)vabdq_f32((float32x4_t)a, (float32x4_t)b);
}

CG_INLINE doubles apart_doubles(doubles a, doubles b) {
    return (doubles)vabdq_f64((float64x2_t)a, (float64x2_t)b);
}

CG_INLINE floats larger_floats(floats x, floats known) {
    return (floats)vmaxnmq_f32((float32x4_t)x, (float32x4_t)known);
}

CG_INLINE doubles larger_doubles(doubles x, doubles known) {
    return (doubles)vmaxnmq_f64((float64x2_t)x, (float64x2_t)known);
}

CG_INLINE floats root_floats(floats x) {
    return (floats)vsqrtq_f32((float32x4_t)x);
}

CG_INLINE doubles root_doubles(doubles x) {
    return (doubles)vsqrtq_f64((float64x2_t)x);
}

CG_INLINE ints count_bits_in_bytes(ints x) {
    return (ints)vcntq_u8((uint8x16_t)x);
}

CG_INLINE ints add_bytes_in_lanes(ints x) {
    return (ints)vpaddlq_u16(vpaddlq_u8((uint8x16_t)x));
}

#define VARIANT "neon"
#define FEATURES CG_HAS_NEON
#include "kernels/templates/distances.inc"

const cg_kernel *const cg_neon_distances_kernels[] = {DISTANCE_KERNELS, NULL};
#endif
