/* The elementwise loops around the kernels for distances, for one type of float. */
#ifndef CG_KERNELS_DISTANCE_LOOPS_H
#define CG_KERNELS_DISTANCE_LOOPS_H

#include "core/base.h"

/* How a sum becomes a distance. */
typedef enum {
    CG_AS_SUMMED,
    CG_BY_ROOT,
    CG_BY_WIDTH,   /* unequal elements, as a share of all */
    CG_BY_LENGTHS, /* one minus the cosine, from a product */
    CG_BY_UNION,   /* unequal bits, as a share of those that either point has */
    CG_FINISH_COUNT
} cg_finish;

/* What is known of the points of some rows of sums, and of the others in their columns. A point's
 * square is its sum with the origin: its squared length, or the number of its bits. */
typedef struct {
    const char *squares, *lengths;
    const char *other_squares, *other_lengths;
    double width;
} cg_point_sizes;

/* What a survey may find: a value below 0, and one that fails its test. */
enum { CG_NEGATIVE = 1 << 24, CG_UNFIT = 1 << 25 };

typedef struct cg_distance_loops {
    /* Both matrices are dense. */
    void (*finish[CG_FINISH_COUNT])(void *restrict to, const void *restrict sums,
                                    const cg_point_sizes *sizes, ptrdiff_t rows, ptrdiff_t cols);
    /* Returns findings, which add up by `|`. In F32 it asks whether each value is moderate: 0, or
     * so near 1 that squares of differences stay in range. In F64 it asks whether each is a whole
     * number below 2^24, and the low bits are those of the magnitudes. */
    uint32_t (*survey)(const void *values, ptrdiff_t count);
    /* F64 only, for `count` rows of `width` values. The first adds each row's values, less its
     * centre, to its total, in an order that a cut at a multiple of CG_REPRODUCIBLE_RUN keeps. */
    void (*add_offsets)(double *totals, const double *centres, const char *rows, ptrdiff_t stride,
                        ptrdiff_t count, ptrdiff_t width);
    void (*subtract_centres)(char *rows, ptrdiff_t stride, const double *centres, ptrdiff_t count,
                             ptrdiff_t width);
} cg_distance_loops;

#endif
