/* The AVX-512 kernels that read quantised weights. */
/* Flags: -mavx2 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl */
#if defined(__x86_64__)
#include "avx512.h"

#include "quads.h"

#define VARIANT "avx512"
#define FEATURES CG_HAS_AVX512

#define ARITHMETIC q4
#define BITS 4
#define ROUNDED 0
#include "kernels/templates/quantised.inc"

#define ARITHMETIC q8
#define BITS 8
#define ROUNDED 0
#include "kernels/templates/quantised.inc"

#define ARITHMETIC q4i8
#define BITS 4
#define ROUNDED 1
#include "kernels/templates/quantised.inc"

#define ARITHMETIC q8i8
#define BITS 8
#define ROUNDED 1
#include "kernels/templates/quantised.inc"

const cg_kernel *const cg_avx512_quantised_kernels[] = {&q4_kernel, &q8_kernel, &q4i8_kernel,
                                                        &q8i8_kernel, NULL};
#endif
