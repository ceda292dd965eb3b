/* The AVX-512 kernels for complex numbers. */
#if defined(__x86_64__)
#include "avx512.h"

#define VARIANT "avx512"
#define FEATURES CG_HAS_AVX512
#include "kernels/templates/arithmetic.h"

#define ARITHMETIC c64
#include "kernels/templates/general.inc"

#define ARITHMETIC c128
#include "kernels/templates/general.inc"

const cg_kernel *const cg_avx512_complex_kernels[] = {&c64_MAIN_kernel, &c128_MAIN_kernel, NULL};
#endif
