/* Searches among small whole numbers, whose scores are exact in any order and often tie. */
#include "search.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/matrix.h"
#include "runtime/pool.h"
#include "search/nearest.h"

static float *draw_values(uint64_t *seed, ptrdiff_t count, float offset) {
    float *values = calloc((size_t)count, sizeof *values);
    for (ptrdiff_t i = 0; i < count; i++)
        values[i] = offset + (float)draw(seed, 9);
    return values;
}

static double score(const cg_search *s, ptrdiff_t query, ptrdiff_t point) {
    const float *q = (const float *)s->queries.data + query * s->d;
    const char *column = s->points.data + point * s->points.col_stride;
    double sum = 0;
    for (ptrdiff_t i = 0; i < s->d; i++) {
        const double p = *(const float *)(column + i * s->points.row_stride);
        sum += s->metric == CG_DOT ? -p * q[i] : (p - q[i]) * (p - q[i]);
    }
    return sum;
}

static bool precedes(const cg_search *s, ptrdiff_t query, ptrdiff_t x, ptrdiff_t y) {
    const double left = score(s, query, x), right = score(s, query, y);
    return left < right || (left == right && x < y);
}

/* The neighbours are in order, and no other point comes before the last. */
static bool is_right(const cg_search *s, ptrdiff_t query) {
    const int64_t *found = s->indices + query * s->k;
    ptrdiff_t ordered = 0, earlier = 0;
    for (ptrdiff_t i = 1; i < s->k; i++)
        ordered += precedes(s, query, found[i - 1], found[i]);
    for (ptrdiff_t point = 0; point < s->n; point++)
        earlier += precedes(s, query, point, found[s->k - 1]);
    return ordered == s->k - 1 && earlier == s->k - 1;
}

bool run_search(uint64_t *seed, const cg_machine *machine, int threads) {
    const bool many_queries = draw(seed, 2);
    const ptrdiff_t m = 1 + (ptrdiff_t)draw(seed, many_queries ? 150 : 4);
    const ptrdiff_t n = 1 + (ptrdiff_t)draw(seed, many_queries ? 100 : 4000);
    const ptrdiff_t d = 1 + (ptrdiff_t)draw(seed, 20), size = sizeof(float);
    const ptrdiff_t k = 1 + (ptrdiff_t)draw(seed, (uint64_t)cg_min(n, draw(seed, 2) ? 3 : 120));
    const float offset = draw(seed, 2) ? 0 : 1e5F;
    float *queries = draw_values(seed, m * d, offset), *points = draw_values(seed, n * d, offset);
    cg_watch watch = {0};
    const cg_search s = {
        .m = m,
        .n = n,
        .d = d,
        .k = k,
        .queries = cg_row_major(queries, CG_F32, d * size),
        .points = draw(seed, 3) ? cg_transposed(cg_row_major(points, CG_F32, d * size))
                                : cg_row_major(points, CG_F32, n * size),
        .metric = draw(seed, 2) ? CG_EUCLIDEAN : CG_DOT,
        .indices = calloc((size_t)(m * k), sizeof(int64_t)),
        .distances = calloc((size_t)(m * k), sizeof(float)),
        .distance_type = CG_F32,
        .squares = draw(seed, 2) ? calloc((size_t)n, sizeof(float)) : NULL,
        .memory = draw(seed, 4) ? 0 : 4000,
        .threads = threads,
        .watch = &watch,
    };
    bool right = cg_nearest(&s, machine) == CG_OK;
    for (ptrdiff_t query = 0; right && query < m; query++)
        right = is_right(&s, query);
    if (!right)
        printf("search %td x %td x %td, k = %td, metric %d, %d threads\n", m, n, d, k, s.metric,
               threads);
    free(queries), free(points), free(s.indices), free(s.distances), free(s.squares);
    return right;
}
