/* The AVX-512 kernel with two bfloat16 values to a lane. */
#if defined(__x86_64__)
#include "avx512.h"

#define HAS_BFLOAT_PAIRS
CG_INLINE floats add_bfloat_pairs(ints a, ints b, floats sum) {
    return (floats)_mm512_dpbf16_ps((__m512)sum, (__m512bh)a, (__m512bh)b);
}

#define VARIANT "avx512bf16"
#define FEATURES CG_HAS_AVX512_BF16
#include "kernels/templates/readers.h"

#define ARITHMETIC bf16
#define READER bf16
#include "kernels/templates/narrow_tile.inc"

const cg_kernel *const cg_avx512_bf16_kernels[] = {&bf16_kernel, NULL};
#endif
