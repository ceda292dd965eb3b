/* Products of four bytes in a lane, on Arm's dot-product instructions. */
#ifndef CG_ARM_QUADS_H
#define CG_ARM_QUADS_H

#include "neon.h"

#define QUAD_SIGNS_DIFFER false

CG_INLINE ints add_signed_quads(ints a, ints b, ints sum) {
    return (ints)vdotq_s32((int32x4_t)sum, (int8x16_t)b, (int8x16_t)a);
}

CG_INLINE ints add_unsigned_quads(ints a, ints b, ints sum) {
    return (ints)vdotq_u32((uint32x4_t)sum, (uint8x16_t)b, (uint8x16_t)a);
}

#endif
