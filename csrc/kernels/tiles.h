/* One call of a kernel: the contract between the drivers, which know no types, and the kernels. */
#ifndef CG_KERNELS_TILES_H
#define CG_KERNELS_TILES_H

#include "core/scalars.h"
#include "kernels/lookahead.h"

/* What becomes of sums s: c = fma(alpha, s, beta * c), or with `overwrite`, c = fma(alpha, s, beta)
 * without reading c. */
typedef struct {
    cg_scalar alpha, beta;
    bool overwrite;
} cg_update;

/* The loops that a kernel can offer. They differ in what a call means, and in what the lanes hold.
 */
typedef enum {
    /* `count` strips, each the product of `rows` (at most mr) by k words of a and k by `cols` of b.
     * Each sum is one chain of multiply-adds in order of k, from zero. The columns of b and of c
     * are adjacent, except that those of b jump by `b_panel` at every nr-th. */
    CG_FORM_TILE,
    /* The same for a b that it decodes where it lies, and fetches ahead by itself. */
    CG_FORM_DECODE,
    /* Any number of rows, and `count` slabs with a k of up to CG_SLAB. It goes on with the chains
     * at `carry`, which start as zeros, and take `parts` words for each column up to a whole
     * vector. The descriptor's `end_stream` then updates c from them. */
    CG_FORM_STREAM,
    /* Lanes run along k, which is counted in elements (words, for bits). The rows of a and the
     * columns of b are contiguous, and `b_panel` and `c_col` lie between columns. Where a's
     * elements are narrower than a word, a k short of a vector reads, and ignores, what precedes.
     */
    CG_FORM_DOT,
    /* Up to CG_TALL_ROWS rows, and columns that fill at most one vector. The columns of a follow
     * each other without a gap, as do the rows of b. Each sum is split among several chains. */
    CG_FORM_TALL,
    /* Like a tile, for `count` members of any number of rows, a b without panels, and an update
     * that overwrites. */
    CG_FORM_MEMBERS,
    /* `count` whole members, with a member in each lane. In all three matrices, an element of one
     * member is followed by the same of the next. `b_panel` and `c_col` lie between columns. */
    CG_FORM_ACROSS,
    CG_FORM_COUNT
} cg_form;

/* One call of a form. Strides are in bytes. Nothing outside the three matrices, and the side data
 * that follows the k words of a or b, is read or written. */
typedef struct {
    const char *a, *b;
    char *c;
    ptrdiff_t a_row, a_k, b_k, b_panel, c_row, c_col;
    ptrdiff_t rows, cols, k;
    ptrdiff_t count, a_next, b_next, c_next;
    const cg_update *update;
    bool prefetch_c; /* the dot form fetches a instead, and that for members all of later ones */
    bool b_padded;   /* the last panel of b may be read in its whole width */
    bool lone;       /* a strip is all of a tiny result, and may split its sums among more chains */
    bool b_unsigned;
    bool takes_root; /* of each sum; set by the kernels for distances, for their own use */
    char *carry;
    const struct cg_quantised *quantised; /* what b points into, for a kernel that reads such */
    cg_lookahead ahead;
} cg_tiles;

typedef void cg_tiles_fn(cg_tiles *tiles);

/* Memory delivers most to four to eight streams, and six rows of a block fit in registers. */
enum { CG_DOT_COLS = 4, CG_SLAB = 6, CG_TALL_ROWS = 8 };
/* The most rows, and vectors of sums, in a tile or strip that is `lone`. */
enum { CG_LONE_ROWS = 4, CG_LONE_VECTORS = 4 };
/* The fewest terms that such a tile splits, and the fewest registers of sums in a dot kernel. */
enum { CG_LONE_TERMS = 32, CG_FEWEST_DOT_SUMS = 12 };

/* Whether a dot kernel takes these sums as a list of points, with no lanes to add up. */
enum { CG_POINT_SIDE = 4 };
CG_INLINE bool cg_are_points(cg_type sum, ptrdiff_t cols, ptrdiff_t k) {
    return (sum == CG_F32 || sum == CG_F64) && cols <= CG_POINT_SIDE && k >= 2 &&
           k <= CG_POINT_SIDE;
}

/* The columns and the rows that a dot kernel takes at a time, with so many registers of sums. It
 * reads at most eight streams of a. */
CG_INLINE ptrdiff_t cg_dot_width(ptrdiff_t cols, int parts) {
    const int most = parts == 1 ? CG_DOT_COLS : CG_DOT_COLS - 1;
    return cols <= most ? cols : cg_ceil_div(cols, cg_ceil_div(cols, most));
}

CG_INLINE int cg_dot_rows(ptrdiff_t cols, int parts, int sums) {
    if (cols == 1) /* whose twisted copies need registers too */
        sums -= sums / 3;
    return (int)cg_min(cg_div(sums, cg_dot_width(cols, parts) * parts), 8);
}

#endif
