/* Partial loads and stores of 16-byte vectors, for instruction sets that have no masks. */
#ifndef CG_SHORT_PARTS_H
#define CG_SHORT_PARTS_H

#include "vector.h"

CG_INLINE ints load_part(const char *from, ptrdiff_t bytes) {
    const any_u32 *lanes = (const any_u32 *)from;
    if (bytes == VECTOR_BYTES)
        return *(const any_ints *)from;
    return (ints){lanes[0], bytes > 4 ? lanes[1] : 0, bytes > 8 ? lanes[2] : 0, 0};
}

CG_INLINE void store_part(char *to, ints value, ptrdiff_t bytes) {
    any_u32 *lanes = (any_u32 *)to;
    lanes[0] = value[0];
    if (bytes > 4)
        lanes[1] = value[1];
    if (bytes > 8)
        lanes[2] = value[2];
}

CG_INLINE void store_far(char *to, ints value) {
    *(any_ints *)to = value;
}

static inline void end_far_stores(void) {}

#endif
