/* The AVX-512 kernels for float64. */
#if defined(__x86_64__)
#include "avx512.h"

#define VARIANT "avx512"
#define FEATURES CG_HAS_AVX512
#include "kernels/templates/arithmetic.h"

#define ARITHMETIC f64
#include "kernels/templates/real.inc"

const cg_kernel *const cg_avx512_double_kernels[] = {&f64_MAIN_kernel, &f64_OTHER_kernel, NULL};
#endif
