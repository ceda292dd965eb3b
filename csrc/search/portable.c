/* The search's loops for any CPU, NEON too. x86/avx2.c says what each primitive does. */
#define FUSED false
#include "kernels/portable/distances.h"

CG_INLINE unsigned reach_floats(floats x, floats threshold) {
    const ints bits = ~(ints)(x < threshold) & (ints){1, 2, 4, 8};
    const uint64_t pair = ((longs)bits)[0] | ((longs)bits)[1];
    return (unsigned)(pair | pair >> 32);
}

CG_INLINE unsigned reach_doubles(doubles x, doubles threshold) {
    const longs bits = ~(longs)(x < threshold) & (longs){1, 2};
    return (unsigned)(bits[0] | bits[1]);
}

CG_INLINE doubles doubles_from_f32(const char *from) {
    return (doubles){((const any_f32 *)from)[0], ((const any_f32 *)from)[1]};
}

#include "search/templates/low_bytes.h"

#define SHORT_SUMS NULL
#define SEARCH_LOOPS cg_portable_search_loops
#include "search/templates/loops.inc"
