/* The vector loops of a search: those that dismiss products, and those that score a pair directly.
 *
 * A product s of a point and a query has the merit `s * factor + term`, where both numbers are the
 * point's. It is dismissed if that is below the query's threshold. */
#ifndef CG_SEARCH_LOOPS_H
#define CG_SEARCH_LOOPS_H

#include "kernels/kernel.h"
#include "search/search.h"

/* A query's values and thresholds are padded to a multiple of this many; the values with zeros. */
enum { CG_SEARCH_PADDING = 16 };

/* One value for each of some points. */
typedef struct {
    void *factors, *terms;
    void *slacks; /* the true merit lies at most so far below the computed one */
} cg_point_bounds;

/* What rounding can do in the filter's type. */
typedef struct {
    double error;      /* to a sum, as a share of the product of two lengths */
    double tiny, huge; /* squared lengths between these neither underflow nor overflow */
} cg_rounding;

/* Products, with a row for each point and a contiguous column for each query. */
typedef struct {
    const char *data;
    ptrdiff_t row_stride, rows, cols;
} cg_products_tile;

/* Bit i stands for the product in this row, and column `col + i`. */
typedef struct {
    uint64_t bits;
    int row, col;
} cg_hits;

/* Meanwhile it fetches half as many bytes as it reads, from `ahead` on, unless that is NULL. */
typedef void cg_squares_fn(void *squares, const char *rows, ptrdiff_t row_stride, ptrdiff_t count,
                           ptrdiff_t d, const char *ahead);

/* The loops for one type, F32 or F64. */
typedef struct {
    /* Squared lengths, by the type of the rows; may be NULL. Rows of a narrower type than the
     * filter's have at least CG_SEARCH_PADDING elements. */
    cg_squares_fn *squares[CG_TYPE_COUNT];
    /* Where no bound holds, the factor is NaN, so that no product is dismissed. */
    void (*bound_points)(const cg_point_bounds *bounds, const void *squares, ptrdiff_t count,
                         cg_metric metric, const cg_rounding *rounding);
    /* Lists the products that are not dismissed, and returns the length of the list. It has room
     * for one entry more than can be needed. */
    ptrdiff_t (*find_hits)(cg_hits *hits, const cg_products_tile *tile,
                           const cg_point_bounds *bounds, const void *thresholds);
    /* For each column, a merit that `k` rows truly reach. There are at least k rows. */
    void (*assure)(void *merits, const cg_products_tile *tile, const cg_point_bounds *bounds,
                   ptrdiff_t k);
    /* to = (from - centre) * factor, rounded once to the filter's type. */
    void (*place)(void *to, const double *from, const double *centre, double factor, ptrdiff_t d);
    /* Subtracts the centre, which the filter's type holds exactly, from each row. */
    void (*shift)(char *rows, ptrdiff_t row_stride, ptrdiff_t count, const double *centre,
                  ptrdiff_t d);
    /* In F64, for a padded query and a point of the filter's type: the squared distance, or the
     * product and for CG_COSINE the point's squared length. The bits are the same on any CPU. */
    void (*score[CG_DOT + 1])(double sums[2], const double *query, const char *point, ptrdiff_t d);
} cg_search_loops;

const cg_search_loops *cg_find_search_loops(const cg_isa *isa, cg_type type);

#endif
