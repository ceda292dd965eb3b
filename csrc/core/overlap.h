/* Tells whether strided arrays share memory, with each other or with themselves. */
#ifndef CG_CORE_OVERLAP_H
#define CG_CORE_OVERLAP_H

#include "core/base.h"

/* Where an array's elements lie. It has at most CG_MAX_AXES axes, and strides of any sign. */
typedef struct {
    const void *data;
    ptrdiff_t element; /* its size; this and the strides are in bytes */
    int axes;
    const ptrdiff_t *sizes, *strides;
} cg_strided;

/* The addresses from an array's lowest byte to one past its highest; none if it is empty. */
typedef struct {
    uintptr_t low, high;
} cg_span;

CG_INLINE cg_span cg_span_of(cg_strided x) {
    cg_span span = {(uintptr_t)x.data, (uintptr_t)x.data + (uintptr_t)x.element};
#pragma GCC unroll 3
    for (int i = 0; i < x.axes; i++) {
        if (!x.sizes[i])
            return (cg_span){0, 0};
        const ptrdiff_t reach = (x.sizes[i] - 1) * x.strides[i];
        span.low += (uintptr_t)cg_min(reach, 0);
        span.high += (uintptr_t)cg_max(reach, 0);
    }
    return span;
}

/* The quick test. False proves two arrays apart, but blocks of one matrix may give true. */
CG_INLINE bool cg_spans_meet(cg_span x, cg_span y) {
    return x.low < y.high && y.low < x.high;
}

/* The exact tests: whether two elements have a byte in common. Where the strides are so irregular
 * that the search would take longer than a copy of the arrays, they stop and answer true. */
bool cg_overlap(cg_strided x, cg_strided y);
bool cg_search_own_overlap(cg_strided x);

/* Most arrays need no search, since each axis steps over all that the later ones span. */
CG_INLINE bool cg_overlaps_itself(cg_strided x) {
    ptrdiff_t spanned = x.element;
#pragma GCC unroll 3
    for (int i = x.axes - 1; i >= 0; i--) {
        if (x.sizes[i] > 1 && cg_abs(x.strides[i]) < spanned)
            return cg_search_own_overlap(x);
        spanned += (x.sizes[i] - 1) * cg_abs(x.strides[i]);
    }
    return false;
}

#endif
