/* Vector types of VECTOR_BYTES, and what can be done with them on any instruction set. */
#ifndef CG_VECTOR_H
#define CG_VECTOR_H

#include "kernels/kernel.h"
#include "machine/features.h"

_Static_assert(VECTOR_BYTES == 16 || VECTOR_BYTES == 32 || VECTOR_BYTES == 64,
               "the shuffles and masks are written for these widths");

/* Tile loops have constant bounds. Unrolled, their arrays of sums become registers. */
#ifndef CG_UNROLL
#define SUMS_IN_REGISTERS
#ifdef __clang__
#define CG_UNROLL _Pragma("clang loop unroll(full)")
#else
#define CG_UNROLL _Pragma("GCC unroll 32")
#endif
#endif

#define EACH(i, count)                                                                             \
    CG_UNROLL                                                                                      \
    for (int i = 0; i < (count); i++)

/* Runs a statement with `name` as the constant from 1 to `most` that equals `value`, if one does.
 * Inside a loop over those constants, clang would unroll the statement's own loops too late. */
#define IF_IT_IS(constant, name, value, most, ...)                                                 \
    if ((constant) <= (most) && (value) == (constant)) {                                           \
        enum { name = (constant) };                                                                \
        __VA_ARGS__;                                                                               \
    }
#define WITH_CONSTANT(name, value, most, ...)                                                      \
    do {                                                                                           \
        _Static_assert((most) <= 8, "there are eight cases");                                      \
        IF_IT_IS(1, name, value, most, __VA_ARGS__)                                                \
        IF_IT_IS(2, name, value, most, __VA_ARGS__)                                                \
        IF_IT_IS(3, name, value, most, __VA_ARGS__)                                                \
        IF_IT_IS(4, name, value, most, __VA_ARGS__)                                                \
        IF_IT_IS(5, name, value, most, __VA_ARGS__)                                                \
        IF_IT_IS(6, name, value, most, __VA_ARGS__)                                                \
        IF_IT_IS(7, name, value, most, __VA_ARGS__)                                                \
        IF_IT_IS(8, name, value, most, __VA_ARGS__)                                                \
    } while (0)

/* Hides the step from the compiler, which would compute every row's address early, and spill it. */
#define NEXT_ROW(pointer, stride) __asm__("" : "=r"(pointer) : "0"((pointer) + (stride)))

/* The rows of a that a tile walks along. x86 lacks the registers for the offsets of more than six,
 * so a taller tile has a pointer for every four. `count` must be a constant. */
enum { MOST_WALKED_ROWS = 16 };
typedef struct {
    int count;
    const char *fourth[MOST_WALKED_ROWS / 4];
    ptrdiff_t apart, twice, thrice;
} row_walk;

CG_INLINE row_walk start_rows(const char *first, ptrdiff_t apart, int count) {
    return (row_walk){count,
                      {first, first + 4 * apart, first + 8 * apart, first + 12 * apart},
                      apart,
                      2 * apart,
                      3 * apart};
}

CG_INLINE const char *row_at(const row_walk *rows, int i) {
    if (rows->count <= 6)
        return rows->fourth[0] + i * rows->apart;
    const ptrdiff_t offsets[] = {0, rows->apart, rows->twice, rows->thrice};
    return rows->fourth[i / 4] + offsets[i % 4];
}

/* In an unrolled loop, the compiler would work out every step's offsets early, and spill them. */
CG_INLINE void hide_offsets(row_walk *rows) {
    if (rows->count > 6 && !__builtin_constant_p(rows->apart))
        __asm__ volatile("" : "+r"(rows->apart), "+r"(rows->twice), "+r"(rows->thrice));
}

/* clang learns `count` only once the walk is in registers, which takes a loop of a known length. */
CG_INLINE void advance_rows(row_walk *rows, ptrdiff_t bytes) {
    if (rows->count > 6) {
        EACH (i, MOST_WALKED_ROWS / 4)
            if (4 * i < rows->count)
                NEXT_ROW(rows->fourth[i], bytes);
    } else {
        rows->fourth[0] += bytes;
    }
}

/* Left to itself, gcc for x86 reorders an unrolled loop, moves sums from register to register and
 * spills some, which costs a tenth of the speed. This ties a value to the register that one of the
 * cases names for `slot`. Unrolling repeats all cases for each multiply-add, so they touch only a
 * local copy, which compiles faster. With a switch, gcc would take the loop for a cold one. */
#define HOLD_IN(value, slot, cases)                                                                \
    do {                                                                                           \
        __typeof__(value) copy = (value);                                                          \
        const int wanted = (slot);                                                                 \
        cases;                                                                                     \
        (value) = copy;                                                                            \
    } while (0)
#define ONE_SLOT(slot, name)                                                                       \
    if (wanted == (slot)) {                                                                        \
        register __typeof__(copy) held __asm__(name) = copy;                                       \
        __asm__ volatile("" : "+v"(held));                                                         \
        copy = held;                                                                               \
    }
#define FOUR_SLOTS(first, kind, w, x, y, z)                                                        \
    ONE_SLOT(first, kind #w)                                                                       \
    ONE_SLOT((first) + 1, kind #x)                                                                 \
    ONE_SLOT((first) + 2, kind #y)                                                                 \
    ONE_SLOT((first) + 3, kind #z)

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

CG_INLINE uint32_t add_lanes(ints lanes) {
    typedef uint32_t quad __attribute__((vector_size(16)));
    const union {
        ints whole;
        quad quads[VECTOR_BYTES / 16];
    } split = {lanes};
    quad total = {0};
    EACH (i, VECTOR_BYTES / 16)
        total += split.quads[i];
    return total[0] + total[1] + total[2] + total[3];
}

/* All ones in the last `bytes` bytes, zeros before. */
CG_INLINE ints last_bytes_mask(ptrdiff_t bytes) {
    static const int64_t ramp[16] = {0, 0, 0, 0, 0, 0, 0, 0, -1, -1, -1, -1, -1, -1, -1, -1};
    return *(const any_ints *)((const char *)&ramp[8] - VECTOR_BYTES + bytes);
}

/* clang takes three times as long over HOLD_IN's conditions as over a switch. With 32 registers it
 * needs no named ones at all, only the order. */
#if defined(__clang__) && VECTOR_BYTES == 64
#undef HOLD_IN
#define HOLD_IN(value, slot, cases) __asm__ volatile("" : "+v"(value))
#elif defined(__clang__)
#undef HOLD_IN
#undef ONE_SLOT
#define HOLD_IN(value, slot, cases)                                                                \
    do {                                                                                           \
        __typeof__(value) copy = (value);                                                          \
        switch (slot) {                                                                            \
        default: break; cases;                                                                     \
        }                                                                                          \
        (value) = copy;                                                                            \
    } while (0)
#define ONE_SLOT(slot, name)                                                                       \
    case slot: {                                                                                   \
        register __typeof__(copy) held __asm__(name) = copy;                                       \
        __asm__ volatile("" : "+v"(held));                                                         \
        copy = held;                                                                               \
        break;                                                                                     \
    }
#endif

#endif
