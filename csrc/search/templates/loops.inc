/* The table of the search's loops, for the instruction set whose primitives came before. */
#include <math.h>

#include "search/loops.h"

typedef int32_t signed_ints __attribute__((vector_size(VECTOR_BYTES)));
typedef float quad __attribute__((vector_size(16)));
enum { FLOAT_LANES = VECTOR_BYTES / sizeof(float) };
typedef enum { UNWEIGHTED, WEIGHTED, WEIGHTED_WHOLE } merit_form;

#define NAMED(name) CG_PASTE(name, SUFFIX)

#define SUFFIX f32
#define REAL float
#define VECTOR floats
#define SQRT sqrtf
#define EVENS 0, 2, 4, 6
#define ODDS 1, 3, 5, 7
#include "filter.inc"

#define SUFFIX f64
#define REAL double
#define VECTOR doubles
#define SQRT sqrt
#define EVENS 0, 2
#define ODDS 1, 3
#include "filter.inc"

#include "direct.inc"

#include "closest.inc"
#include "gather.inc"
#include "rounding.inc"

#define SQUARES(name, real, type)                                                                  \
    static void squares_of_##name(void *squares, const char *rows, ptrdiff_t row_stride,           \
                                  ptrdiff_t count, ptrdiff_t d, const char *ahead) {               \
        squares_##real(type, squares, rows, row_stride, count, d, ahead);                          \
    }
SQUARES(f32, f32, CG_F32)
SQUARES(f64, f64, CG_F64)
SQUARES(i8, bytes, CG_I8)
SQUARES(u8, bytes, CG_U8)
#ifdef HAS_WIDENING_LOADS
SQUARES(f16, f32, CG_F16)
SQUARES(bf16, f32, CG_BF16)
#define HALF_SQUARES [CG_F16] = squares_of_f16, [CG_BF16] = squares_of_bf16
#else
#define HALF_SQUARES
#endif

#define LOOPS_FOR(real)                                                                            \
    .bound_points = bound_points_##real, .find_hits = find_hits_##real, .assure = assure_##real,   \
    .place = place_##real, .shift = shift_##real,                                                  \
    .score = {[CG_EUCLIDEAN] = euclidean_##real, [CG_CITYBLOCK] = cityblock_##real,                \
              [CG_CHEBYSHEV] = chebyshev_##real, [CG_COSINE] = cosine_##real,                      \
              [CG_HAMMING] = hamming_##real,     [CG_DOT] = dot_##real}

const cg_search_loops SEARCH_LOOPS = {
    .f32 = {LOOPS_FOR(f32), .squares = {[CG_F32] = squares_of_f32,
                                        [CG_I8] = squares_of_i8,
                                        [CG_U8] = squares_of_u8,
                                        HALF_SQUARES}},
    .f64 = {LOOPS_FOR(f64), .squares = {[CG_F64] = squares_of_f64}},
    .gather = gather,
    .round = round_rows,
    .describe_stored = describe_stored,
    .bound_rounded = bound_rounded,
    .short_sums = SHORT_SUMS,
    .count_bits = count_bits,
    .find_leaders = find_leaders,
    .score_leaders = score_leaders,
};
