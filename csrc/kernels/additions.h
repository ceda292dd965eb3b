/* The additions of Strassen's method. */
#ifndef CG_KERNELS_ADDITIONS_H
#define CG_KERNELS_ADDITIONS_H

#include "kernels/tiles.h"

/* Three Strassen levels add up to eight blocks into an operand, or a product into eight places. */
enum { CG_MAX_LEVELS = 3, CG_MAX_TERMS = 1 << CG_MAX_LEVELS };

/* Strassen's seven products: for each, the quadrants of a and of b that add up to its factors, and
 * those of the result that it is added to. They are numbered 1 2 over 3 4. A negative one is
 * subtracted, and 0 is none. */
typedef enum { CG_FACTOR_A, CG_FACTOR_B, CG_PRODUCT } cg_role;
static const int CG_SEVEN[7][3][2] = {
    {{1, 4}, {1, 4}, {1, 4}},  {{3, 4}, {1, 0}, {3, -4}}, {{1, 0}, {2, -4}, {2, 4}},
    {{4, 0}, {3, -1}, {1, 3}}, {{1, 2}, {4, 0}, {-1, 2}}, {{3, -1}, {1, 2}, {4, 0}},
    {{2, -4}, {3, 4}, {1, 0}},
};

/* Evenly spaced pieces of rows. In Strassen's additions, each starts on a cache line, and has the
 * whole of its last one. */
typedef struct {
    char *data;
    ptrdiff_t apart;
} cg_pieces;

/* The bytes from the start of a matrix, and of its rows' and columns' factors, to a block's. */
typedef struct {
    ptrdiff_t data, row, col;
} cg_offsets;

/* `count` signed sums of `terms` pieces each, which lie anywhere. Each element is multiplied by a
 * factor for its row and one for its column. */
typedef struct {
    ptrdiff_t count, terms;
    const cg_offsets *places; /* those of the first sum, then of the second... */
    const char *row_factors, *col_factors;
    const cg_update *updates; /* by term; a gather takes its sign from alpha */
    ptrdiff_t ahead; /* the bytes to the pieces that come next, which are fetched meanwhile */
} cg_sums;

/* Sums over each row, or with `down` over each column, in which case both vectors have whole cache
 * lines. They are of squares, or if there are `clips`, of magnitudes that are at most those. */
typedef struct {
    char *totals;
    const char *clips;
    bool down;
} cg_line_sums;

/* Strassen's additions, on pieces of `bytes` each. */
typedef struct cg_additions {
    void (*gather)(cg_pieces to, const char *from, const cg_sums *sums, ptrdiff_t bytes);
    /* Updates every term of each sum from one piece. */
    void (*scatter)(char *to, const cg_sums *sums, cg_pieces from, ptrdiff_t bytes);
    /* With `far`, the stores bypass the caches. */
    void (*split)(cg_pieces seven, cg_pieces four, cg_role role, bool far, ptrdiff_t bytes);
    void (*join)(cg_pieces four, cg_pieces seven, ptrdiff_t bytes, ptrdiff_t ahead);
    /* Makes far stores visible to other threads. */
    void (*end_far_stores)(void);
} cg_additions;

#endif
