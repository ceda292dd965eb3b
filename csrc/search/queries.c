/* Prepares a block of queries for the products, and derives their side of the bounds.
 *
 * Let s be the computed product of a query q and a point p, and e the `error` below.
 *
 *   metric     q is taken as  merit                  the score is at least
 *   euclidean  q              s - (1 - e) |p|^2 / 2  (1 - e) |q|^2 - 2 merit
 *   dot        q / |q|        s + e |p|              -|q| merit
 *   cosine     q / |q|        s / |p| + e            1 - merit
 *
 * The score exceeds that by at most 2e times |q|^2 + |p|^2, |q| |p| and 1, in this order.
 *
 * With a unit roundoff u, a sum of d terms in any order is off by d u |q| |p|, and so is a squared
 * length. The direct score has sixteen partial sums, and is off by (d / 16 + 8) u of a value under
 * 2 (|q|^2 + |p|^2). Centring, scaling and the merit round a few times more. */
#include <float.h>

#include "pack/copy.h"
#include "search/selection.h"

static cg_rounding rounding_of(cg_type type, ptrdiff_t d) {
    const double roundings = 2.5 * (double)d + 48;
    return type == CG_F32 ? (cg_rounding){roundings * FLT_EPSILON / 2, 0x1p-90, 0x1p120}
                          : (cg_rounding){roundings * DBL_EPSILON / 2, 0x1p-900, 0x1p900};
}

static ptrdiff_t padded(ptrdiff_t count) {
    return cg_round_up(count, CG_SEARCH_PADDING);
}

static void *carve(char *memory, ptrdiff_t *used, ptrdiff_t count, size_t size) {
    const ptrdiff_t offset = *used;
    *used += cg_round_up(count * (ptrdiff_t)size, CG_LINE);
    return memory ? memory + offset : NULL;
}

ptrdiff_t cg_lay_out_selection(cg_selection *s, char *memory, const cg_search *search,
                               const cg_search_plan *plan, const cg_isa *isa) {
    const ptrdiff_t width = padded(search->d), queries = plan->queries;
    const size_t real = sizeof(double);
    ptrdiff_t used = 0;
    *s = (cg_selection){.consumer = {cg_select, plan->reread, NULL}, .isa = isa};
    s->collector.reranker = cg_make_reranker(search, isa, carve(memory, &used, width, real));
    s->states = carve(memory, &used, queries, sizeof(cg_query_state));
    s->centre = carve(memory, &used, width, real);
    s->repeats.row = carve(memory, &used, width, real);
    s->repeats.table = carve(memory, &used, 1, sizeof(cg_repeat) << CG_REPEAT_BITS);
    s->thresholds = carve(memory, &used, padded(queries) + CG_SEARCH_PADDING, real);
    s->bounds.factors = carve(memory, &used, CG_FILTERED_POINTS, real);
    s->bounds.terms = carve(memory, &used, CG_FILTERED_POINTS, real);
    s->bounds.slacks = carve(memory, &used, CG_FILTERED_POINTS, real);
    if (memory) /* the filter reads past the last point, and leftovers may be slow denormals */
        memset(s->bounds.factors, 0,
               (size_t)((char *)s->bounds.slacks - (char *)s->bounds.factors));
    s->values = carve(memory, &used, cg_max(CG_FILTERED_POINTS, padded(queries)), real);
    s->hits =
        carve(memory, &used, CG_FILTERED_POINTS * cg_ceil_div(queries, 64) + 1, sizeof(cg_hits));
    s->turned = carve(memory, &used, CG_FILTERED_POINTS * cg_min(queries, CG_TURNED_QUERIES), real);
    s->exact = carve(memory, &used, queries * width, real);
    s->queries.data = carve(memory, &used, queries * width, real);
    s->collector.spare = carve(memory, &used, plan->capacity, sizeof(cg_candidate));
    s->candidates = carve(memory, &used, queries * plan->capacity, sizeof(cg_candidate));
    return used;
}

/* The mean of the queries of moderate length, as the selection's type holds it. */
static void find_centre(cg_selection *s, ptrdiff_t d) {
    double count = 0;
    for (ptrdiff_t j = 0; j < s->count; j++) {
        const cg_query *query = &s->states[j].list.query;
        if (!(query->square < s->rounding.huge))
            continue;
        count++;
        for (ptrdiff_t p = 0; p < d; p++)
            s->centre[p] += query->values[p];
    }
    for (ptrdiff_t p = 0; p < d && count; p++)
        s->centre[p] = s->type == CG_F32 ? (float)(s->centre[p] / count) : s->centre[p] / count;
}

static double sum_directly(const cg_selection *s, cg_metric metric, const double *x,
                           const double *y) {
    double sums[2];
    cg_find_search_loops(s->isa, CG_F64)
        ->score[metric](sums, x, (const char *)y, s->collector.reranker.search->d);
    return sums[0];
}

static bool is_blind(const cg_query *query, cg_metric metric, ptrdiff_t d) {
    if (query->square != 0 || metric != CG_DOT)
        return isnan(query->square) || (query->square == 0 && metric == CG_COSINE);
    for (ptrdiff_t p = 0; p < d; p++) /* its square may have underflowed */
        if (query->values[p] != 0)
            return false;
    return true;
}

/* Returns what the query is multiplied by before the products. */
static double derive_bounds(const cg_selection *s, cg_query_state *state, cg_metric metric) {
    const cg_query *query = &state->list.query;
    const cg_rounding *rounding = &s->rounding;
    if (metric == CG_EUCLIDEAN) {
        const double square =
            s->centred ? sum_directly(s, metric, query->values, s->centre) : query->square;
        state->kind = square < rounding->huge ? CG_BOUNDED : CG_UNBOUNDED;
        state->offset = (1 - rounding->error) * square - rounding->tiny;
        state->scale = 2;
        state->slack = 2 * (rounding->error * square + rounding->tiny);
        return 1;
    }
    const cg_rounding wide = rounding_of(CG_F64, 0);
    const double length = sqrt(query->square);
    state->kind =
        query->square > wide.tiny && query->square < wide.huge ? CG_BOUNDED : CG_UNBOUNDED;
    state->offset = metric == CG_COSINE ? 1 : 0;
    state->scale = metric == CG_COSINE ? 1 : length;
    state->slack = 0;
    return 1 / length;
}

static void apply_precision(cg_selection *s) {
    const cg_search *search = s->collector.reranker.search;
    const ptrdiff_t d = search->d;
    s->type = s->precision == CG_CENTRED_F64 ? CG_F64 : cg_filter_type(search);
    s->loops = cg_find_search_loops(s->isa, s->type);
    s->rounding = rounding_of(s->type, d);
    s->centred = s->precision != CG_UNCENTRED && search->metric == CG_EUCLIDEAN;
    s->queries = cg_row_major(s->queries.data, s->type, d * cg_size_of(s->type));
    if (s->precision != CG_UNCENTRED)
        memset(s->repeats.table, 0, sizeof(cg_repeat) << CG_REPEAT_BITS);
    s->spoiled = (cg_repeat){.count = 0};
    s->crowded = true;
    memset(s->centre, 0, (size_t)d * sizeof(double));
    if (s->centred)
        find_centre(s, d);
    for (ptrdiff_t j = 0; j < s->count; j++) {
        cg_query_state *state = &s->states[j];
        char *row = s->queries.data + j * s->queries.row_stride;
        const double factor = derive_bounds(s, state, search->metric);
        if (is_blind(&state->list.query, search->metric, d))
            state->kind = CG_BLIND;
        if (state->kind == CG_BOUNDED)
            s->loops->place(row, state->list.query.values, s->centre, factor, d);
        else
            memset(row, 0, (size_t)s->queries.row_stride);
        cg_set_value(s->type, s->thresholds, j, cg_threshold(search->metric, state));
    }
    for (ptrdiff_t j = s->count; j < s->count + CG_SEARCH_PADDING; j++)
        cg_set_value(s->type, s->thresholds, j, 0);
}

void cg_start_selection(cg_selection *s, ptrdiff_t first, ptrdiff_t count, const cg_range *ranges) {
    const cg_search *search = s->collector.reranker.search;
    const ptrdiff_t width = padded(search->d), row_bytes = width * (ptrdiff_t)sizeof(double);
    s->count = count;
    if (width > search->d)
        memset(s->exact, 0, (size_t)(count * row_bytes));
    cg_copy(s->isa->loops, cg_row_major(s->exact, CG_F64, row_bytes),
            cg_from(search->queries, first, 0), count, search->d);
    for (ptrdiff_t j = 0; j < count; j++) {
        double *values = s->exact + j * width, square = sum_directly(s, CG_DOT, values, values);
        if (search->metric == CG_COSINE && cg_is_out_of_range(square)) {
            cg_rescale(values, search->d, square);
            square = sum_directly(s, CG_DOT, values, values);
        }
        s->states[j].list = (cg_candidates){
            .items = s->candidates + j * s->collector.capacity,
            .limit = ranges[j].limit,
            .floor = ranges[j].floor,
            .query = {values, square},
        };
    }
    apply_precision(s);
}

void cg_raise_precision(cg_selection *s) {
    s->precision++;
    apply_precision(s);
}
