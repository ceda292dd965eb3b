/* The table of elementwise loops for the instruction set whose primitives came before. */
#include "kernels/loops.h"

#include "bits.inc"

#include "arithmetic.inc"
#include "convert.inc"
#include "distances.inc"
#include "expand.inc"
#include "transpose.inc"

#define REAL f32
#define VECTOR floats
#define BITS ints
#include "tally.inc"

#include "logistic.inc"

#include "additions.inc"
#define REAL f64
#define VECTOR doubles
#define BITS longs
#include "tally.inc"

#include "logistic.inc"

#include "additions.inc"

_Static_assert(VECTOR_BYTES <= 32,
               "transposition and conjugation are written for no wider vectors");

CG_INLINE void flip_signs(char *to, const char *from, ptrdiff_t bytes, uint64_t even,
                          uint64_t odd) {
    const uint64_t signs[] = {even, odd, even, odd};
    const ints mask = *(const any_ints *)signs;
    for (; bytes >= VECTOR_BYTES; bytes -= VECTOR_BYTES, to += VECTOR_BYTES, from += VECTOR_BYTES)
        *(any_ints *)to = *(const any_ints *)from ^ mask;
    if (bytes)
        store_part(to, load_part(from, bytes) ^ mask, bytes);
}

static void conjugate_f32(void *to, const void *from, ptrdiff_t count) {
    flip_signs(to, from, 8 * count, (uint64_t)1 << 63, (uint64_t)1 << 63);
}

static void conjugate_f64(void *to, const void *from, ptrdiff_t count) {
    flip_signs(to, from, 16 * count, 0, (uint64_t)1 << 63);
}

#define AS_COMPLEX(name, type)                                                                     \
    static void name(void *restrict to, const void *restrict from, ptrdiff_t count) {              \
        for (ptrdiff_t i = 0; i < count; i++) {                                                    \
            ((type *)to)[2 * i] = ((const type *)from)[i];                                         \
            ((type *)to)[2 * i + 1] = 0;                                                           \
        }                                                                                          \
    }
AS_COMPLEX(as_complex_f32, any_u32)
AS_COMPLEX(as_complex_f64, any_u64)

#define INTERLEAVE(name, type)                                                                     \
    static void name(void *restrict to, const char *rows, ptrdiff_t apart, ptrdiff_t count) {      \
        enum { GROUP = 4 / sizeof(type) };                                                         \
        for (ptrdiff_t i = 0; i < count; i++)                                                      \
            EACH (p, GROUP)                                                                        \
                ((type *)to)[GROUP * i + p] = ((const type *)(rows + p * apart))[i];               \
    }
INTERLEAVE(interleave_bytes, any_u8)
INTERLEAVE(interleave_halves, any_u16)

#define UNGROUP(name, type, group)                                                                 \
    static void name(void *restrict to, const char *from, ptrdiff_t from_stride, ptrdiff_t lines,  \
                     ptrdiff_t cols) {                                                             \
        for (type *rows = to; lines > 0; lines--, from += from_stride, rows += (group) * cols)     \
            for (ptrdiff_t j = 0; j < cols; j++)                                                   \
                EACH (p, group)                                                                    \
                    rows[p * cols + j] = ((const type *)from)[(group) * j + p];                    \
    }
UNGROUP(ungroup_byte_pairs, any_u8, 2)
UNGROUP(ungroup_byte_quads, any_u8, 4)
UNGROUP(ungroup_half_pairs, any_u16, 2)

/* Less one, a zero's magnitude wraps round to the largest. */
static double fineness_bf16(const void *values, ptrdiff_t count) {
    enum { FRACTION_BITS = 7, BIAS = 127, LARGEST = 0x7f7e };
    uint16_t least = LARGEST;
    for (const any_u16 *x = values; count > 0; count--, x++) {
        const uint16_t below = (uint16_t)((*x & 0x7fff) - 1);
        least = below < least ? below : least;
    }
    const int exponent = (least + 1) >> FRACTION_BITS;
    return exponent ? ldexp(1, BIAS - exponent) : INFINITY;
}

#define FLOATS(f) {[CG_F32] = f##_f32, [CG_F64] = f##_f64}
#define REAL_SUMS(f) [CG_I32] = f##_i32, [CG_I64] = f##_i64, [CG_F32] = f##_f32, [CG_F64] = f##_f64
#define ALL_SUMS(f, complex) {REAL_SUMS(f), [CG_C64] = complex##_c64, [CG_C128] = complex##_c128}

const cg_loops LOOPS = {
    .convert = CONVERTERS,
    .conjugate = {[CG_F32] = conjugate_f32, [CG_F64] = conjugate_f64},
    .transpose = {[4] = transpose4, [8] = transpose8, [16] = transpose16},
    .alternate4 = alternate4,
    .alternate8 = alternate8,
    .as_complex = FLOATS(as_complex),
    .interleave = {[1] = interleave_bytes, [2] = interleave_halves},
    .ungroup = {[1] = {[2] = ungroup_byte_pairs, [4] = ungroup_byte_quads},
                [2] = {[2] = ungroup_half_pairs}},
    .bits_along = bits_along,
    .bits_across = bits_across,
    .expand = expand,
    .all_meet = all_meet,
    .scale = {ALL_SUMS(scale, scale), ALL_SUMS(scale, scale_fused)},
    .fold = {ALL_SUMS(fold, fold), ALL_SUMS(fold, fold_fused)},
    .add = {REAL_SUMS(add)},
    .additions = {[CG_F32] = &additions_f32, [CG_F64] = &additions_f64},
    .tally = FLOATS(tally),
    .distances = {[CG_F32] = &distances_f32, [CG_F64] = &distances_f64},
    .activate = {[CG_RELU] = FLOATS(relu),
                 [CG_GELU] = FLOATS(gelu),
                 [CG_GELU_TANH] = FLOATS(gelu_tanh),
                 [CG_SILU] = FLOATS(silu),
                 [CG_SIGMOID] = FLOATS(sigmoid),
                 [CG_TANH] = FLOATS(tanh)},
    .magnitude = {REAL_SUMS(magnitude), [CG_I8] = magnitude_i8, [CG_U8] = magnitude_u8,
                  [CG_I16] = magnitude_i16, [CG_U16] = magnitude_u16, [CG_U32] = magnitude_u32,
                  [CG_U64] = magnitude_u64, [CG_BF16] = fineness_bf16},
};
