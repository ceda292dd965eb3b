/* The elementwise loops that packing and the epilogue are made of. */
#ifndef CG_KERNELS_LOOPS_H
#define CG_KERNELS_LOOPS_H

#include "core/activation.h"
#include "core/base.h"
#include "core/quantised.h"
#include "kernels/additions.h"

typedef void cg_convert_fn(void *restrict to, const void *restrict from, ptrdiff_t count);
/* Reads rows by cols elements, whose rows are contiguous. */
typedef void cg_rows_fn(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                        ptrdiff_t rows, ptrdiff_t cols);

/* The same, but it returns false, with nothing done, for a shape that is too small for vectors. */
typedef bool cg_transpose_fn(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                             ptrdiff_t rows, ptrdiff_t cols);

enum { CG_LARGEST_ELEMENT = 16 };

/* One instruction set's loops over `count` contiguous elements. Tables are indexed by type. */
typedef struct cg_loops {
    cg_convert_fn
        *convert[CG_TYPE_COUNT][CG_TYPE_COUNT]; /* [from][to]: real types; `to` is never unsigned */
    void (*conjugate[CG_TYPE_COUNT])(void *to, const void *from,
                                     ptrdiff_t count);  /* by a part's type; may be in place */
    cg_transpose_fn *transpose[CG_LARGEST_ELEMENT + 1]; /* by element size, from 4 on */
    cg_convert_fn *alternate4, *alternate8;             /* copy every second element */
    cg_convert_fn *as_complex[CG_TYPE_COUNT];           /* follow each real with a zero */
    /* Words for the grouped kernels. The first takes a 4-byte word's worth of rows, `apart` bytes
     * from each other, by the size of their elements. The others take rows of bools that run along
     * k or across it. */
    void (*interleave[3])(void *restrict to, const char *rows, ptrdiff_t apart, ptrdiff_t count);
    cg_rows_fn *bits_along, *bits_across;
    /* Makes dense rows of `lines` of `cols` groups each. By the elements' size, and the group's. */
    void (*ungroup[3][5])(void *restrict to, const char *from, ptrdiff_t from_stride,
                          ptrdiff_t lines, ptrdiff_t cols);
    /* Whole blocks of a quantised panel as rows of floats, from the block at `place` on. */
    void (*expand)(char *to, ptrdiff_t to_stride, const cg_quantised *from, const char *place,
                   ptrdiff_t blocks);
    /* Whether 64 bits, in two halves, share a bit with each of `count` others. */
    bool (*all_meet)(uint32_t low, uint32_t high, const uint32_t *lows, const uint32_t *highs,
                     ptrdiff_t count);
    /* total *= *factor;  total = fma(alpha, x, total), with one alpha or one `each`, except
     * where that is 0;  total += x. The first two are indexed by whether the mode is
     * "reproducible". */
    void (*scale[2][CG_TYPE_COUNT])(void *restrict total, const void *factor, ptrdiff_t count);
    void (*fold[2][CG_TYPE_COUNT])(void *restrict total, const void *x, const void *alpha,
                                   bool each, ptrdiff_t count);
    void (*add[CG_TYPE_COUNT])(void *restrict total, const void *x, ptrdiff_t count);
    const cg_additions *additions[CG_TYPE_COUNT];
    void (*tally[CG_TYPE_COUNT])(cg_line_sums sums, cg_pieces rows, ptrdiff_t count,
                                 ptrdiff_t bytes);
    const struct cg_distance_loops *distances[CG_TYPE_COUNT];
    void (*activate[CG_ACTIVATION_COUNT][CG_TYPE_COUNT])(void *total, ptrdiff_t count);
    /* A bound on |x| that is at most twice too large; infinity where there is a NaN. For
     * bfloat16 it is one on 1 / |x| over all but the zeros, and infinity where there is a denormal.
     */
    double (*magnitude[CG_TYPE_COUNT])(const void *x, ptrdiff_t count);
} cg_loops;

#endif
