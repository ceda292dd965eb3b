/* The AVX-512 VNNI kernels with four bytes to a lane. */
/* Flags: -mavx2 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni */
#if defined(__x86_64__)
#define WITH_VNNI
#include "avx512.h"

#include "quads.h"

#define VARIANT "avx512vnni"
#define FEATURES CG_HAS_AVX512_VNNI
#include "kernels/templates/bytes.inc"

const cg_kernel *const cg_avx512_vnni_bytes_kernels[] = {BYTE_KERNELS, NULL};
#endif
