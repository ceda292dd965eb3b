/* The ceiling loops for NEON. */
#if defined(__aarch64__)
#include <arm_neon.h>

#define NAME cg_lab_neon
#define VECTOR_BYTES 16
#define CHAINS 24
#define FMA_F32(a, b, c) vfmaq_f32(c, a, b)
#define FMA_F64(a, b, c) vfmaq_f64(c, a, b)
#include "ceilings.inc"
#endif
