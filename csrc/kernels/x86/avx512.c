/* The AVX-512 kernels for float32. Each type has a file, so that they compile side by side. */
#if defined(__x86_64__)
#include "avx512.h"

#define VARIANT "avx512"
#define FEATURES CG_HAS_AVX512
#include "kernels/templates/arithmetic.h"

#define ARITHMETIC f32
#define NARROW_SOURCES "float_sources.inc"
#include "kernels/templates/real.inc"

const cg_isa ISA = {VARIANT, FEATURES, VECTOR_BYTES, &LOOPS};
const cg_kernel *const cg_avx512_kernels[] = {&f32_MAIN_kernel, &f32_OTHER_kernel, NULL};
#endif
