/* The AVX-VNNI kernels that read quantised weights. */
/* Flags: -mavx2 -mfma -mf16c -mavxvnni */
#if defined(__x86_64__)
#define WITH_VNNI
#include "avx2.h"

#include "quads.h"

#define VARIANT "avxvnni"
#define FEATURES CG_HAS_AVX_VNNI

#define ARITHMETIC q4i8
#define BITS 4
#define ROUNDED 1
#include "kernels/templates/quantised.inc"

#define ARITHMETIC q8i8
#define BITS 8
#define ROUNDED 1
#include "kernels/templates/quantised.inc"

const cg_kernel *const cg_avx_vnni_quantised_kernels[] = {&q4i8_kernel, &q8i8_kernel, NULL};
#endif
