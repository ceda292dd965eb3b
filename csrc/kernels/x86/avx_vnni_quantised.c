/* The AVX-VNNI kernels that read quantised weights. */
#if defined(__x86_64__)
#define WITH_VNNI
#include "avx2.h"

#include "quads.h"

#define VARIANT "avxvnni"
#define FEATURES CG_HAS_AVX_VNNI
#define LIST cg_avx_vnni_quantised_kernels
#define ONLY_ROUNDED
#include "kernels/templates/weights.inc"
#endif
