/* The AVX-512 kernels that widen b as they load it. */
#if defined(__x86_64__)
#include "avx512.h"

#define VARIANT "avx512"
#define FEATURES CG_HAS_AVX512
#include "kernels/templates/widening.inc"

const cg_kernel *const cg_avx512_widening_kernels[] = {WIDENING_KERNELS, NULL};
#endif
