/* The vector loops of a search: those that dismiss sums, round vectors to bytes, and score a pair.
 *
 * A sum s of a point and a query has the merit `s * factor + term`, where both numbers are the
 * point's. For bytes and bits the merit is `s * factor + term * weight + margin`, with a weight
 * that is the query's. The pair is dismissed if its merit is below the query's threshold. */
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
    /* For merits with weights. rounding.c says what a slack is there. */
    float *margins, *errors, *lengths;
} cg_point_bounds;

/* What rounding can do in the filter's type. */
typedef struct {
    double error;      /* to a sum, as a share of the product of two lengths */
    double tiny, huge; /* squared lengths between these neither underflow nor overflow */
} cg_rounding;

/* Sums, with a row for each point and a contiguous column for each query. */
typedef struct {
    const char *data;
    ptrdiff_t row_stride, rows, cols;
    bool whole; /* they are I32, and not of the filter's type */
} cg_products_tile;

/* Bit i stands for the sum in this row, and column `col + i`. */
typedef struct {
    uint64_t bits;
    int row, col;
} cg_hits;

/* Lists the sums that are not dismissed, and returns the length of the list. It has room for one
 * entry more than can be needed. Only F32 has `weights`, and I32 sums need them. */
typedef ptrdiff_t cg_find_hits_fn(cg_hits *hits, const cg_products_tile *tile,
                                  const cg_point_bounds *bounds, const void *thresholds,
                                  const void *weights);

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
    cg_find_hits_fn *find_hits;
    /* For each column, a merit that `k` rows truly reach. There are at least k rows. */
    void (*assure)(void *merits, const cg_products_tile *tile, const cg_point_bounds *bounds,
                   ptrdiff_t k);
    /* to = (from - centre) * factor, rounded once to the filter's type. */
    void (*place)(void *to, const double *from, const double *centre, double factor, ptrdiff_t d);
    /* Subtracts the centre, which the filter's type holds exactly, from each row. */
    void (*shift)(char *rows, ptrdiff_t row_stride, ptrdiff_t count, const double *centre,
                  ptrdiff_t d);
    /* In F64, for a padded query and a point of the filter's type: the sum that the metric needs,
     * and for CG_COSINE the point's squared length. The bits are the same on any CPU. */
    void (*score[CG_DOT + 1])(double sums[2], const double *query, const char *point, ptrdiff_t d);
} cg_typed_loops;

/* What is known of vectors p that have been rounded, one value for each. With x = p - centre, the
 * bytes times the scale are about x. */
typedef struct {
    float *scales;
    float *errors, *lengths; /* bounds on how far they are from x, and on the length of x */
    float *norms, *products; /* the length of p, and its product with the centre */
} cg_sides;

/* The limits of the kernel with short sums. It adds the products of a run of values in two 16-bit
 * sums: one for the first two of every four, and one for the others. */
enum {
    CG_SHORT_RUN = 128,
    CG_SHORT_RUNS = 16, /* in one call */
    CG_SHORT_OFFSET = 96,
    CG_SHORT_QUERY = CG_SHORT_OFFSET - 1, /* the magnitude of a byte */
    CG_SHORT_POINT = 85,
    CG_SHORT_LENGTH = 181, /* of the bytes that share a sum */
};
_Static_assert(2 * (CG_SHORT_OFFSET + CG_SHORT_QUERY) * CG_SHORT_POINT <= INT16_MAX,
               "no saturation");
_Static_assert(CG_SHORT_LENGTH *CG_SHORT_LENGTH <= INT16_MAX, "no overflow");

/* How to round vectors of d values. Each gets the least scale that keeps to the limits. */
typedef struct {
    ptrdiff_t d;
    const float *centre; /* NULL for none */
    float centre_length;
    float most;    /* for a byte's magnitude */
    float longest; /* for the length of the values that share a short sum */
    float least_scale;
    float doubt;    /* how far p may be from the vector that it stands for */
    uint8_t offset; /* is added to each byte */
    cg_rounding rounding;
} cg_rounder;

/* The largest weights that the queries of a block give to a point's error, length and slack. */
typedef struct {
    float error, length, slack;
} cg_byte_weights;

/* A few short points, as closest.c lays them out: each is d values and a term, and they are padded
 * to whole rows of CG_GRID_COLS. A query's score is its product with the values, plus the term,
 * plus `rise` times its squared length or its length. That makes every score about 0 or more. */
enum { CG_GRID_COLS = 4, CG_CLOSEST_WIDTH = 64 };
typedef struct {
    float *values;
    ptrdiff_t rows, d;
    double centre[CG_CLOSEST_WIDTH]; /* is taken from the queries */
    float rise;
    bool by_square;
} cg_grid;

/* For each of some queries, and a few more: its lowest score and its second lowest. Negative scores
 * may come in any order among themselves. */
typedef struct {
    float *best, *second;
    float *squares;  /* of the centred query's length */
    int32_t *places; /* of the best in the grid, if it beats the second */
} cg_leaders;
enum { CG_SPARE_LEADERS = 64 };

typedef struct {
    cg_typed_loops f32, f64;

    /* Copies rows of so many bytes, which lie as far from the first as the `indices` do. */
    void (*gather)(char *to, ptrdiff_t to_stride, const char *rows, ptrdiff_t row_stride,
                   const int64_t *indices, ptrdiff_t count, ptrdiff_t bytes);
    /* Rounds rows of F32, and fills their last words with zeros. `indices` may be NULL. */
    void (*round)(char *to, ptrdiff_t to_stride, const cg_sides *sides, const char *rows,
                  ptrdiff_t row_stride, const int64_t *indices, ptrdiff_t count,
                  const cg_rounder *rounder);
    /* The sides of points that need no rounding, from their squared lengths. */
    void (*describe_stored)(const cg_sides *sides, const float *squares, ptrdiff_t count,
                            const cg_rounder *rounder);
    void (*bound_rounded)(const cg_point_bounds *bounds, const cg_sides *sides, ptrdiff_t count,
                          cg_metric metric, const cg_byte_weights *weights,
                          const cg_rounder *rounder);
    /* Multiplies words of four bytes in 16-bit sums; may be NULL. x86/short_sums.inc has its terms.
     */
    const cg_kernel *short_sums;

    /* The bits in which each of `count` rows of words differs from the query. */
    void (*count_bits)(char *counts, ptrdiff_t stride, const char *query, const char *rows,
                       ptrdiff_t row_stride, ptrdiff_t count, ptrdiff_t words);

    /* The queries are padded rows. */
    void (*find_leaders)(const cg_leaders *leaders, const double *queries, ptrdiff_t count,
                         const cg_grid *grid);
    /* Scores each directly against the padded row of F64 at its place. For CG_EUCLIDEAN or CG_DOT.
     */
    void (*score_leaders)(double *sums, cg_metric metric, const double *queries,
                          const double *points, const int32_t *places, ptrdiff_t count,
                          ptrdiff_t width);
} cg_search_loops;

const cg_search_loops *cg_find_search_loops(const cg_isa *isa);

CG_INLINE const cg_typed_loops *cg_loops_in(const cg_search_loops *loops, cg_type type) {
    return type == CG_F64 ? &loops->f64 : &loops->f32;
}

CG_INLINE cg_rounding cg_rounding_of(cg_type type, ptrdiff_t d) {
    const double roundings = 2.5 * (double)d + 48; /* queries.c counts them */
    return type == CG_F64 ? (cg_rounding){roundings * 0x1p-53, 0x1p-900, 0x1p900}
                          : (cg_rounding){roundings * 0x1p-24, 0x1p-90, 0x1p120};
}

#endif
