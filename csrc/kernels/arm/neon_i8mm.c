/* The kernels on bytes whose whole strips use Arm's matrix instructions. */
#if defined(__aarch64__)
#include "quads.h"

#define HAS_BYTE_MATRICES
CG_INLINE ints add_signed_blocks(ints rows, ints columns, ints sums) {
    return (ints)vmmlaq_s32((int32x4_t)sums, (int8x16_t)rows, (int8x16_t)columns);
}

CG_INLINE ints add_unsigned_blocks(ints rows, ints columns, ints sums) {
    return (ints)vmmlaq_u32((uint32x4_t)sums, (uint8x16_t)rows, (uint8x16_t)columns);
}

#define VARIANT "neoni8mm"
#define FEATURES (CG_HAS_NEON_DOT | CG_HAS_NEON_I8MM)
#include "kernels/templates/bytes.inc"

const cg_kernel *const cg_neon_i8mm_kernels[] = {BYTE_KERNELS, NULL};
#endif
