/* The range of addresses that an array's elements lie in. */
#ifndef CG_PYTHON_SPANS_H
#define CG_PYTHON_SPANS_H

#include "python/bridge.h"

typedef struct {
    uintptr_t low, high;
} span;

CG_INLINE span span_of(PyArrayObject *array, ptrdiff_t itemsize) {
    span bytes = {(uintptr_t)PyArray_DATA(array), (uintptr_t)PyArray_DATA(array)};
    for (int i = 0; i < PyArray_NDIM(array); i++) {
        const ptrdiff_t reach = (PyArray_DIMS(array)[i] - 1) * PyArray_STRIDES(array)[i];
        bytes.low += (uintptr_t)cg_min(reach, 0);
        bytes.high += (uintptr_t)cg_max(reach, 0);
    }
    bytes.high += (uintptr_t)itemsize;
    return bytes;
}

CG_INLINE bool are_apart(span x, span y) {
    return x.high <= y.low || y.high <= x.low;
}

#endif
