/* Finds each query's best and second best score in F32. If they differ by more than rounding can
 * explain, the best point is the answer, and only its distance is left to compute.
 *
 * With x for a point and y for a query, and X for the longest x, the scores are these.
 *
 *   euclidean  (|x|^2 - 2 x.y + |y|^2) / 2   both are measured from the points' centre
 *   dot        X |y| - x.y
 *   cosine     the same, with x of length 1
 *
 * queries.c says how far rounding moves them. An error in the part that is the query's alone moves
 * all alike. */
#include "search/closest.h"

enum { DOUBTFUL_SHARE = 8 }; /* from one query in so many, the usual way is faster */

static ptrdiff_t row_values(const cg_grid *grid) {
    return (grid->d + 1) * CG_GRID_COLS;
}

/* The first value of a point. Its others follow at every CG_GRID_COLS-th place, and then its term.
 */
static float *point_in(const cg_grid *grid, ptrdiff_t place) {
    return grid->values + place / CG_GRID_COLS * row_values(grid) + place % CG_GRID_COLS;
}

static ptrdiff_t width_of(const cg_grid *grid) {
    return cg_round_up(grid->d, CG_SEARCH_PADDING);
}

ptrdiff_t cg_lay_out_table(cg_table *table, char *memory, const cg_search *search,
                           const cg_search_plan *plan) {
    const ptrdiff_t n = plan->kept;
    ptrdiff_t used = 0;
    *table = (cg_table){.grid = {.rows = cg_ceil_div(n, CG_GRID_COLS), .d = search->d}};
    const ptrdiff_t row_bytes = width_of(&table->grid) * (ptrdiff_t)sizeof(double);
    table->grid.values =
        cg_carve(memory, &used, table->grid.rows * row_values(&table->grid), sizeof(float));
    table->indices = cg_carve(memory, &used, n, sizeof(int64_t));
    char *rows = cg_carve(memory, &used, n, (size_t)row_bytes);
    table->exact =
        (cg_part){.points = cg_transposed(cg_row_major(rows, CG_F64, row_bytes)), .n = n};
    if (memory)
        memset(memory, 0, (size_t)used);
    return used;
}

static void place_point(cg_table *table, cg_metric metric, ptrdiff_t place) {
    const cg_grid *grid = &table->grid;
    const cg_rounding rounding = cg_rounding_of(CG_F32, grid->d);
    const double *row = (const double *)cg_row_of(&table->exact, place);
    double square = 0;
    for (ptrdiff_t p = 0; p < grid->d; p++)
        square += (row[p] - grid->centre[p]) * (row[p] - grid->centre[p]);
    const double factor = metric == CG_COSINE ? 1 / sqrt(square) : 1;
    float *point = point_in(grid, place);
    for (ptrdiff_t p = 0; p < grid->d; p++)
        point[p * CG_GRID_COLS] = (float)((grid->centre[p] - row[p]) * factor);
    point[grid->d * CG_GRID_COLS] = metric == CG_EUCLIDEAN ? (float)(square / 2) : 0;
    if (!(square < rounding.huge) || (metric == CG_COSINE && square < rounding.tiny))
        table->longest = NAN;
    else if (square * factor * factor > table->longest)
        table->longest = square * factor * factor;
}

void cg_fill_table(cg_table *table, const cg_selection *s) {
    cg_grid *grid = &table->grid;
    const cg_metric metric = s->plan->metric;
    const ptrdiff_t n = table->exact.n;
    ptrdiff_t first = 0;
    cg_list_kept(s->search, table->indices, n, 1, &first, s->search->n);
    for (ptrdiff_t i = 0; i < n; i++) {
        double *row = (double *)cg_row_of(&table->exact, i);
        cg_read_points(&s->collector.reranker.reader, cg_row_major(row, CG_F64, 0),
                       table->indices[i], 1);
        for (ptrdiff_t p = 0; metric == CG_EUCLIDEAN && p < grid->d; p++)
            grid->centre[p] += row[p] / (double)n;
    }
    for (ptrdiff_t i = 0; i < grid->rows * CG_GRID_COLS; i++)
        if (i < n)
            place_point(table, metric, i);
        else
            point_in(grid, i)[grid->d * CG_GRID_COLS] = INFINITY;
    grid->by_square = metric == CG_EUCLIDEAN;
    grid->rise = grid->by_square ? 0.5F : (float)sqrt(table->longest);
}

/* How far two scores of a query may be apart in the wrong order; NaN if nothing is known. */
CG_INLINE float margin_of(const cg_table *table, const cg_rounding *rounding, float square) {
    const float error = (float)rounding->error, tiny = (float)rounding->tiny;
    const float longest = (float)table->longest + tiny;
    const float known = square < (float)rounding->huge ? square + tiny : NAN;
    return table->grid.by_square ? error * (known + longest)
                                 : 2 * error * sqrtf(known) * sqrtf(longest);
}

/* Scores directly each point that comes within the margin of the best. */
static cg_place settle_doubt(const cg_table *table, cg_reranker *reranker, const cg_query *query,
                             float margin, float *scores) {
    const cg_grid *grid = &table->grid;
    float y[CG_CLOSEST_WIDTH], least[CG_GRID_COLS];
    for (int i = 0; i < CG_GRID_COLS; i++)
        least[i] = INFINITY;
    for (ptrdiff_t p = 0; p < grid->d; p++)
        y[p] = (float)(query->values[p] - grid->centre[p]);
    for (ptrdiff_t row = 0; row < grid->rows; row++) {
        const float *values = point_in(grid, row * CG_GRID_COLS);
        float sums[CG_GRID_COLS];
        memcpy(sums, values + grid->d * CG_GRID_COLS, sizeof sums);
        for (ptrdiff_t p = 0; p < grid->d; p++)
            for (int i = 0; i < CG_GRID_COLS; i++)
                sums[i] += y[p] * values[p * CG_GRID_COLS + i];
        for (int i = 0; i < CG_GRID_COLS; i++)
            least[i] = sums[i] < least[i] ? sums[i] : least[i];
        memcpy(scores + row * CG_GRID_COLS, sums, sizeof sums);
    }
    float limit = INFINITY;
    for (int i = 0; i < CG_GRID_COLS; i++)
        limit = least[i] < limit ? least[i] : limit;
    cg_place best = CG_LAST_PLACE;
    for (ptrdiff_t i = 0; i < table->exact.n; i++)
        if (!(scores[i] > limit + margin)) {
            const cg_place place = {cg_score(reranker, query, i), i};
            best = cg_precedes(place, best) ? place : best;
        }
    return best;
}

/* Leaves the margins in place of the squares, and NaN as the best score where that is in doubt.
 * Returns how many are. */
static ptrdiff_t mark_doubts(const cg_table *table, const cg_leaders *leaders, ptrdiff_t count) {
    const cg_rounding rounding = cg_rounding_of(CG_F32, table->grid.d);
    ptrdiff_t doubtful = 0;
    for (ptrdiff_t j = 0; j < count; j++) {
        const float margin = margin_of(table, &rounding, leaders->squares[j]);
        const bool sure = leaders->second[j] > fabsf(leaders->best[j]) + margin;
        leaders->squares[j] = margin;
        leaders->best[j] = sure ? 0 : NAN;
        leaders->places[j] = sure ? leaders->places[j] : 0;
        doubtful += !sure;
    }
    return doubtful;
}

/* Whether `cg_score` would rank this sum as it is. */
CG_INLINE bool is_plain(cg_metric metric, double sum, bool wide) {
    return metric == CG_DOT || !cg_is_out_of_range(sum) || (sum == 0 && !wide);
}

bool cg_find_closest(const cg_table *table, cg_selection *s, ptrdiff_t first, ptrdiff_t count,
                     int64_t last_rank, char *scratch) {
    const cg_search *search = s->search;
    const cg_metric metric = s->plan->metric;
    const ptrdiff_t width = width_of(&table->grid), room = count + CG_SPARE_LEADERS;
    if (isnan(table->longest))
        return false;
    ptrdiff_t used = 0;
    cg_leaders leaders;
    leaders.best = cg_carve(scratch, &used, room, sizeof(float));
    leaders.second = cg_carve(scratch, &used, room, sizeof(float));
    leaders.squares = cg_carve(scratch, &used, room, sizeof(float));
    leaders.places = cg_carve(scratch, &used, room, sizeof(int32_t));
    double *sums = cg_carve(scratch, &used, count, sizeof(double));
    cg_reranker reranker = s->collector.reranker;
    cg_load_queries(s, first, count);
    reranker.loops->find_leaders(&leaders, s->exact, count, &table->grid);
    if (mark_doubts(table, &leaders, count) > count / DOUBTFUL_SHARE + 1)
        return false;

    cg_search within = *search;
    within.parts = &table->exact;
    within.part_count = 1;
    within.d = width; /* whole vectors are the fastest to score */
    reranker.reader.search = &within;
    const bool summed = metric != CG_COSINE && !search->has_radius;
    const bool wide = s->plan->wide_queries || s->plan->type == CG_F64;
    if (summed)
        reranker.loops->score_leaders(sums, metric, s->exact, (double *)table->exact.points.data,
                                      leaders.places, count, width);
    for (ptrdiff_t j = 0, at = first * search->k; j < count; j++, at += search->k) {
        const bool sure = leaders.best[j] == 0;
        cg_place best = {0, leaders.places[j]};
        if (summed && sure && is_plain(metric, sums[j], wide)) {
            cg_store_neighbour(search, at, search->metric == CG_EUCLIDEAN ? sqrt(sums[j]) : sums[j],
                               table->indices[best.index]);
            continue;
        }
        const cg_query query = cg_query_at(s, j);
        /* A cosine's tiny query has just been scaled up, and so its margin no longer holds. */
        const bool scaled = metric == CG_COSINE && leaders.squares[j] < 0x1p-40F;
        if (sure)
            best.rank = cg_score(&reranker, &query, best.index);
        else
            best = settle_doubt(table, &reranker, &query, scaled ? NAN : leaders.squares[j],
                                (float *)(scratch + used));
        if (best.rank <= last_rank)
            cg_report_neighbour(search, at, best.rank, table->indices[best.index]);
    }
    return true;
}
