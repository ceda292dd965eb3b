/* The kernel with two bfloat16 values to a lane, on Arm's instructions for them. */
#if defined(__aarch64__)
#include "neon.h"

/* These round to odd, which doubles each error but halves their number. The second is defined as
 * two steps of the first, so a row's bits do not depend on the strip that it falls in. */
#define HAS_BFLOAT_PAIRS
CG_INLINE floats add_bfloat_pairs(ints a, ints b, floats sum) {
    return (floats)vbfdotq_f32((float32x4_t)sum, (bfloat16x8_t)b, (bfloat16x8_t)a);
}

CG_INLINE floats add_bfloat_blocks(ints rows, ints columns, floats sums) {
    return (floats)vbfmmlaq_f32((float32x4_t)sums, (bfloat16x8_t)rows, (bfloat16x8_t)columns);
}

#define VARIANT "neonbf16"
#define FEATURES CG_HAS_NEON_BF16
#include "kernels/templates/readers.h"

#define ARITHMETIC bf16
#define READER bf16
#define MATRIX_MADD add_bfloat_blocks
#include "kernels/templates/narrow_tile.inc"

const cg_kernel *const cg_neon_bf16_kernels[] = {&bf16_kernel, NULL};
#endif
