/* The AVX-512 VNNI kernels that read quantised weights. */
#if defined(__x86_64__)
#define WITH_VNNI
#include "avx512.h"

#include "quads.h"

#define VARIANT "avx512vnni"
#define FEATURES CG_HAS_AVX512_VNNI
#define LIST cg_avx512_vnni_quantised_kernels
#define ONLY_ROUNDED
#include "kernels/templates/weights.inc"
#endif
