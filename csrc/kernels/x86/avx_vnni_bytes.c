/* The AVX-VNNI kernels with four bytes to a lane. */
#if defined(__x86_64__)
#define WITH_VNNI
#include "avx2.h"

#include "quads.h"

#define VARIANT "avxvnni"
#define FEATURES CG_HAS_AVX_VNNI
#include "kernels/templates/bytes.inc"

const cg_kernel *const cg_avx_vnni_bytes_kernels[] = {BYTE_KERNELS, NULL};
#endif
