/* Finds the two best of a few short points, with a query in each lane.
 *
 * Keeping them for each point would take five instructions, which is more than a short product
 * does. So the points form a grid, and each score only lowers the best of its row and of its
 * column. The best row and the best column cross at the best point. The second best point lies in
 * another row or another column, so it is the better of the second best row and the second best
 * column.
 *
 * Scores are compared as integers, since those have units that the products leave idle. */

enum {
    LEADING_VECTORS = MOST_SUMS / CG_GRID_COLS < 4 ? MOST_SUMS / CG_GRID_COLS : 4,
    LEADING_QUERIES = LEADING_VECTORS * FLOAT_LANES,
};
_Static_assert((int)LEADING_QUERIES <= (int)CG_SPARE_LEADERS, "whole vectors are stored");

typedef struct {
    ints best, second, place;
} leading_two;

/* What is known of LEADING_QUERIES queries. */
typedef struct {
    union {
        floats vectors[CG_CLOSEST_WIDTH][LEADING_VECTORS];
        float values[CG_CLOSEST_WIDTH][LEADING_QUERIES];
    };
    floats rises[LEADING_VECTORS];
    leading_two rows[LEADING_VECTORS];
    ints columns[CG_GRID_COLS][LEADING_VECTORS];
} race;

/* Places rise from one call to the next. */
CG_INLINE void challenge(leading_two *two, ints scores, ints place) {
    two->place =
        larger_signed((ints)((signed_ints)scores < (signed_ints)two->best) & place, two->place);
    two->second = smaller_signed(larger_signed(scores, two->best), two->second);
    two->best = smaller_signed(scores, two->best);
}

CG_INLINE void lead_row(race *restrict r, const float *restrict values, ptrdiff_t d,
                        uint32_t first) {
    floats sums[CG_GRID_COLS][LEADING_VECTORS];
    EACH (i, CG_GRID_COLS)
        EACH (v, LEADING_VECTORS)
            sums[i][v] = values[d * CG_GRID_COLS + i] + r->rises[v];
    ptrdiff_t p = 0;
    do
        EACH (i, CG_GRID_COLS) {
            const floats value = values[p * CG_GRID_COLS + i] - (floats){0};
            EACH (v, LEADING_VECTORS)
                sums[i][v] = fma_floats(value, r->vectors[p][v], sums[i][v]);
        }
    while (++p < d);
    EACH (v, LEADING_VECTORS) {
        ints best = (ints)sums[0][v];
        EACH (i, CG_GRID_COLS) {
            r->columns[i][v] = smaller_signed((ints)sums[i][v], r->columns[i][v]);
            best = i ? smaller_signed((ints)sums[i][v], best) : best;
        }
        challenge(&r->rows[v], best, first + (ints){0});
    }
}

CG_NOINLINE void lead_rows(race *r, const cg_grid *grid) {
    const ptrdiff_t d = grid->d, rows = grid->rows;
    const float *values = grid->values;
    for (ptrdiff_t row = 0; row < rows; row++, values += (d + 1) * CG_GRID_COLS) {
        __asm__ volatile("" : "+r"(r) : : "memory"); /* the sums need all registers */
        lead_row(r, values, d, (uint32_t)row * CG_GRID_COLS);
    }
}

/* Centres the queries, and gives each a lane. */
CG_INLINE void line_up(race *r, const double *queries, ptrdiff_t count, const cg_grid *grid) {
    typedef double four __attribute__((vector_size(32), aligned(8), may_alias));
    const ptrdiff_t width = cg_round_up(grid->d, CG_SEARCH_PADDING);
    for (ptrdiff_t p = 0; p < grid->d; p += 4)
        for (ptrdiff_t j = 0; j < LEADING_QUERIES; j += 4) {
            quad x[4], pairs[4];
            EACH (i, 4) {
                const double *row = queries + cg_min(j + i, count - 1) * width;
                x[i] = __builtin_convertvector(
                    *(const four *)(row + p) - *(const four *)(grid->centre + p), quad);
            }
            EACH (i, 2) {
                pairs[i] = __builtin_shufflevector(x[2 * i], x[2 * i + 1], 0, 4, 1, 5);
                pairs[2 + i] = __builtin_shufflevector(x[2 * i], x[2 * i + 1], 2, 6, 3, 7);
            }
            EACH (i, 2) {
                x[2 * i] = __builtin_shufflevector(pairs[2 * i], pairs[2 * i + 1], 0, 1, 4, 5);
                x[2 * i + 1] = __builtin_shufflevector(pairs[2 * i], pairs[2 * i + 1], 2, 3, 6, 7);
            }
            EACH (i, 4)
                memcpy(&r->values[p + i][j], &x[i], sizeof *x);
        }
}

static void find_leaders(const cg_leaders *leaders, const double *queries, ptrdiff_t count,
                         const cg_grid *grid) {
    const ptrdiff_t d = grid->d, width = cg_round_up(d, CG_SEARCH_PADDING);
    const ints none = (ints)(INFINITY - (floats){0});
    race r;
    for (ptrdiff_t first = 0; first < count; first += LEADING_QUERIES) {
        line_up(&r, queries + first * width, count - first, grid);
        EACH (v, LEADING_VECTORS) {
            floats squares = {0};
            for (ptrdiff_t p = 0; p < d; p++)
                squares = fma_floats(r.vectors[p][v], r.vectors[p][v], squares);
            *(any_floats *)(leaders->squares + first + v * FLOAT_LANES) = squares;
            for (int lane = 0; !grid->by_square && lane < FLOAT_LANES; lane++)
                squares[lane] = sqrtf(squares[lane]);
            r.rises[v] = grid->rise * squares;
            r.rows[v] = (leading_two){none, none, {0}};
            EACH (i, CG_GRID_COLS)
                r.columns[i][v] = none;
        }
        lead_rows(&r, grid);
        EACH (v, LEADING_VECTORS) {
            const ptrdiff_t at = first + (ptrdiff_t)v * FLOAT_LANES;
            leading_two column = {none, none, {0}};
            EACH (i, CG_GRID_COLS)
                challenge(&column, r.columns[i][v], (uint32_t)i + (ints){0});
            *(any_ints *)(leaders->best + at) = column.best;
            *(any_ints *)(leaders->second + at) = smaller_signed(r.rows[v].second, column.second);
            *(any_ints *)(leaders->places + at) = r.rows[v].place + column.place;
        }
    }
}

CG_INLINE void score_places(const cg_metric metric, double *sums, const double *queries,
                            const double *points, const int32_t *places, ptrdiff_t count,
                            ptrdiff_t width) {
    for (ptrdiff_t j = 0; j < count; j++) {
        double totals[2];
        score_direct(metric, CG_F64, totals, queries + j * width,
                     (const char *)(points + places[j] * width), width & -CG_SEARCH_PADDING);
        sums[j] = *totals;
    }
}

static void score_leaders(double *sums, cg_metric metric, const double *queries,
                          const double *points, const int32_t *places, ptrdiff_t count,
                          ptrdiff_t width) {
    if (metric == CG_DOT)
        score_places(CG_DOT, sums, queries, points, places, count, width);
    else if (width == CG_SEARCH_PADDING)
        score_places(CG_EUCLIDEAN, sums, queries, points, places, count, CG_SEARCH_PADDING);
    else
        score_places(CG_EUCLIDEAN, sums, queries, points, places, count, width);
}
