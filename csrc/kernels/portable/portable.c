/* The kernels for any CPU. A multiply-add rounds twice, since an FMA may have to be emulated. */
#define FUSED false
#include "portable.h"

#define VARIANT "portable"
#define FEATURES 0
#include "kernels/templates/floats.inc"
#include "kernels/templates/integers.inc"

const cg_isa ISA = {VARIANT, FEATURES, VECTOR_BYTES, &LOOPS};
const cg_kernel *const cg_portable_kernels[] = {FLOAT_KERNELS, INTEGER_KERNELS, NULL};
