/* The int16 kernel for AVX2 CPUs that multiply and add pairs in one instruction. */
#if defined(__x86_64__)
#include "avx2.h"

#define VARIANT "avxvnni"
#define FEATURES CG_HAS_AVX_VNNI
#include "kernels/templates/pairs.inc"

const cg_kernel *const cg_avx_vnni_kernels[] = {&i16_MAIN_kernel, NULL};
#endif
