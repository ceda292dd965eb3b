/* The AVX2 kernels that widen b as they load it. */
#if defined(__x86_64__)
#include "avx2.h"

#define VARIANT "avx2"
#define FEATURES CG_HAS_AVX2
#include "kernels/templates/widening.inc"

const cg_kernel *const cg_avx2_widening_kernels[] = {WIDENING_KERNELS, NULL};
#endif
