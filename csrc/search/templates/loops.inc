/* The table of the search's loops, for the instruction set whose primitives came before. */
#include <math.h>

#include "search/loops.h"

#include "direct.inc"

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

#define SQUARES(name, real, type)                                                                  \
    static void squares_of_##name(void *squares, const char *rows, ptrdiff_t row_stride,           \
                                  ptrdiff_t count, ptrdiff_t d, const char *ahead) {               \
        squares_##real(type, squares, rows, row_stride, count, d, ahead);                          \
    }
SQUARES(f32, f32, CG_F32)
SQUARES(f64, f64, CG_F64)
#ifdef HAS_WIDENING_LOADS
SQUARES(f16, f32, CG_F16)
SQUARES(bf16, f32, CG_BF16)
SQUARES(i8, f32, CG_I8)
#define NARROW_SQUARES                                                                             \
    [CG_F16] = squares_of_f16, [CG_BF16] = squares_of_bf16, [CG_I8] = squares_of_i8
#else
#define NARROW_SQUARES
#endif

#define LOOPS_FOR(real)                                                                            \
    .bound_points = bound_points_##real, .find_hits = find_hits_##real, .assure = assure_##real,   \
    .place = place_##real, .shift = shift_##real,                                                  \
    .score = {                                                                                     \
        [CG_EUCLIDEAN] = euclidean_##real, [CG_COSINE] = cosine_##real, [CG_DOT] = dot_##real}

const cg_search_loops SEARCH_LOOPS[2] = {
    {LOOPS_FOR(f32), .squares = {[CG_F32] = squares_of_f32, NARROW_SQUARES}},
    {LOOPS_FOR(f64), .squares = {[CG_F64] = squares_of_f64}},
};
