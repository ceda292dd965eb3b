/* The int16 kernel for AVX-512 CPUs that multiply and add pairs in one instruction. */
#if defined(__x86_64__)
#define WITH_VNNI
#include "avx512.h"

#define VARIANT "avx512vnni"
#define FEATURES CG_HAS_AVX512_VNNI
#include "kernels/templates/pairs.inc"

const cg_kernel *const cg_avx512_vnni_kernels[] = {&i16_MAIN_kernel, NULL};
#endif
