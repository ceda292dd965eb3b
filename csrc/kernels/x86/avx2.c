/* The AVX2 kernels for floats. */
#if defined(__x86_64__)
#include "avx2.h"

#define VARIANT "avx2"
#define FEATURES CG_HAS_AVX2
#include "kernels/templates/floats.inc"

const cg_isa ISA = {VARIANT, FEATURES, VECTOR_BYTES, &LOOPS};
const cg_kernel *const cg_avx2_kernels[] = {FLOAT_KERNELS, NULL};
#endif
