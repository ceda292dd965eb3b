/* Vector primitives in the compiler's own 16-byte vectors, which it maps to whatever the CPU has.
 * The including file says with FUSED whether a multiply-add must round once. */
#ifndef CG_PORTABLE_H
#define CG_PORTABLE_H

#define VECTOR_BYTES 16
#include "kernels/templates/short_parts.h"
#include "system/fma.h"

#define ISA cg_portable
#define LOOPS cg_portable_loops
#define PORTABLE true
#define MOST_SUMS 8
#define MAIN_ROWS 4
#define MAIN_VECTORS 2
#define LONE_ROW_VECTORS 4

CG_INLINE floats fma_floats(floats a, floats b, floats c) {
    if (!FUSED)
        return a * b + c;
    for (int lane = 0; lane < 4; lane++)
        c[lane] = cg_fmaf(a[lane], b[lane], c[lane]);
    return c;
}

CG_INLINE doubles fma_doubles(doubles a, doubles b, doubles c) {
    if (!FUSED)
        return a * b + c;
    return (doubles){cg_fma(a[0], b[0], c[0]), cg_fma(a[1], b[1], c[1])};
}

CG_INLINE longs unsigned_low_products(longs a, longs b) {
    return (a & UINT32_MAX) * (b & UINT32_MAX);
}

#endif
