/* The AVX-512 VNNI kernels with four bytes to a lane. */
#if defined(__x86_64__)
#define WITH_VNNI
#include "avx512.h"

#include "quads.h"

#define VARIANT "avx512vnni"
#define FEATURES CG_HAS_AVX512_VNNI
#include "kernels/templates/bytes.inc"

const cg_kernel *const cg_avx512_vnni_bytes_kernels[] = {BYTE_KERNELS, NULL};
#endif
