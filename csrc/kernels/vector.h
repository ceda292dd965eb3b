/* Vector types of VECTOR_BYTES, and what can be done with them on any instruction set. */
#ifndef CG_VECTOR_H
#define CG_VECTOR_H

#include "../kernel.h"

/* Tile loops have constant bounds. Unrolled, their arrays of sums become registers. */
#ifndef CG_UNROLL
#ifdef __clang__
#define CG_UNROLL _Pragma("clang loop unroll(full)")
#else
#define CG_UNROLL _Pragma("GCC unroll 16")
#endif
#endif

#define EACH(i, count)                                                                             \
    CG_UNROLL                                                                                      \
    for (int i = 0; i < (count); i++)

/* Hides the step from the compiler, which would compute every row's address early, and spill it. */
#define NEXT_ROW(pointer, stride) __asm__("" : "=r"(pointer) : "0"((pointer) + (stride)))

#define CG_PASTE_(x, y) x##_##y
#define CG_PASTE(x, y) CG_PASTE_(x, y)
#define CG_STRING_(x) #x
#define CG_STRING(x) CG_STRING_(x)

/* Integer lanes are unsigned, so that they wrap. */
typedef float floats __attribute__((vector_size(VECTOR_BYTES)));
typedef double doubles __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t ints __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t longs __attribute__((vector_size(VECTOR_BYTES)));

/* Views of memory at any address. */
#define CG_ANYWHERE __attribute__((aligned(1), may_alias))
typedef ints any_ints CG_ANYWHERE;
typedef floats any_floats CG_ANYWHERE;
typedef doubles any_doubles CG_ANYWHERE;
typedef longs any_longs CG_ANYWHERE;
typedef float any_f32 CG_ANYWHERE;
typedef double any_f64 CG_ANYWHERE;
typedef int8_t any_i8 CG_ANYWHERE;
typedef uint8_t any_u8 CG_ANYWHERE;
typedef int16_t any_i16 CG_ANYWHERE;
typedef uint16_t any_u16 CG_ANYWHERE;
typedef int32_t any_i32 CG_ANYWHERE;
typedef uint32_t any_u32 CG_ANYWHERE;
typedef int64_t any_i64 CG_ANYWHERE;
typedef uint64_t any_u64 CG_ANYWHERE;

/* All ones in the last `bytes` bytes, zeros before. */
CG_INLINE ints last_bytes_mask(ptrdiff_t bytes) {
    static const int64_t ramp[16] = {0, 0, 0, 0, 0, 0, 0, 0, -1, -1, -1, -1, -1, -1, -1, -1};
    return *(const any_ints *)((const char *)&ramp[8] - VECTOR_BYTES + bytes);
}

#endif
