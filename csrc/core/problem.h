/* The record in which a product travels through the core. cffi reads this file too. */
#ifndef CG_CORE_PROBLEM_H
#define CG_CORE_PROBLEM_H

#include "core/activation.h"
#include "core/quantised.h"
#include "core/types.h"

typedef enum { CG_STANDARD, CG_REPRODUCIBLE, CG_FAST, CG_BATCH_INVARIANT } cg_mode;
typedef enum { CG_WHOLE, CG_UPPER, CG_LOWER } cg_triangle;
enum { CG_MAX_AXES = 64, CG_MAX_THREADS = 1024 };

/* The length of a run in mode "reproducible". It is part of that mode's definition. */
enum { CG_REPRODUCIBLE_RUN = 256 };

/* One of the tensor axes that make up a matrix's rows or columns. Lists of them start with the one
 * that varies fastest, and end with a size of 0. */
typedef struct {
    ptrdiff_t size, stride;
} cg_extent;

/* Element (i, j) is at data + i * row_stride + j * col_stride, at any alignment. */
typedef struct {
    char *data;
    ptrdiff_t row_stride, col_stride; /* bytes, of any sign */
    cg_type type;
    bool swapped;   /* stored in the other byte order */
    bool conjugate; /* to be conjugated when read */
    /* Only b may have panels. Then every `panel_cols` columns form a matrix as above, these lie
     * `panel_stride` bytes apart, and column 0 is column `panel_phase` of the first. If `row_group`
     * is above 1, a column's elements of so many rows are adjacent. `data` is then at the start of
     * a group, and row 0 is its row `row_phase`. */
    unsigned char row_group, row_phase;
    short panel_cols, panel_phase;
    float bound; /* if not 0, what cg_scan would find, or more */
    ptrdiff_t panel_stride;
    /* If not NULL, b has this form and panels, and `data` only marks a place in it. */
    const cg_quantised *quantised;
    /* Where these are not NULL, the matrix is scattered over a tensor's axes: its row i is the
     * (first_row + i)-th combination of `row_axes`, counted from `data`, and its columns likewise.
     * Its two strides are then the least of each list that is not 0. a, b and out may be so. */
    const cg_extent *row_axes, *col_axes;
    ptrdiff_t first_row, first_col;
} cg_matrix;

/* One axis of a stack of products: its length, and each matrix's stride along it. */
typedef struct {
    ptrdiff_t size, a, b, out, bias, alpha;
} cg_axis;

/* out = activation(alpha * a b + beta * out + bias), where a is m by k and b is k by n.
 *
 * The caller vouches for it: out overlaps neither itself nor an input, and the types are these.
 *   float or complex: sum = scale, one of F32, F64, C64 and C128, as wide as a, b and out
 *   integer or bool out: sum = scale, I32 or I64, as wide as out
 *   integer inputs, float or complex out: sum is I64 or U64, scale as in the first line */
typedef struct {
    ptrdiff_t m, n, k;
    cg_matrix a, b, out;
    cg_matrix bias;       /* m by n; data is NULL for none */
    cg_matrix alpha;      /* m by n; if all of its strides are 0, its type is `scale` */
    bool alpha_by_member; /* it has a stride along the stack, or along the one that this is from */
    const void *beta;     /* one value of type `scale` */
    cg_type sum, scale;
    cg_activation activation;
    cg_mode mode;
    int threads; /* at most this many; 0 stands for cachegemm_get_num_threads() */
    int axes;
    const cg_axis *stack;
    struct cg_watch *watch; /* can stop the product; cg_gemm takes NULL for none */

    /* If not NULL, the plain sums go there, and out has no data. There is then no stack, and one
     * thread. */
    struct cg_consumer *consumer;
    ptrdiff_t first_row, first_col; /* where this part starts in the whole product */
    bool cold; /* the operands are parts of larger ones, and so not in the caches */
    /* The part of out that is computed, the whole product's diagonal included. The rest is neither
     * read nor written. A triangle has float or complex sums, and no stack. */
    cg_triangle triangle;
    cg_operation operation; /* what "a b" stands for */
    /* In a mode that promises bits: a CPU without a fused multiply-add need not emulate one. */
    bool may_round_twice;
} cg_problem;

#endif
