/* The AVX-512 kernels for floats. */
/* Flags: -mavx2 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl */
#if defined(__x86_64__)
#include "avx512.h"

#define VARIANT "avx512"
#define FEATURES CG_HAS_AVX512
#include "kernels/templates/floats.inc"

const cg_isa ISA = {VARIANT, FEATURES, VECTOR_BYTES, &LOOPS};
const cg_kernel *const cg_avx512_kernels[] = {FLOAT_KERNELS, NULL};
#endif
