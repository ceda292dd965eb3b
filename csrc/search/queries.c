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
 * 2 (|q|^2 + |p|^2). Centring, scaling and the merit round a few times more.
 *
 * A sum of absolute differences has no negative terms, so it is off by a share of itself: under e.
 * Counts are exact. rounding.c has the bounds for bytes. */
#include "pack/copy.h"
#include "search/rounding.h"
#include "search/selection.h"

static ptrdiff_t padded(ptrdiff_t count) {
    return cg_round_up(count, CG_SEARCH_PADDING);
}

ptrdiff_t cg_lay_out_selection(cg_selection *s, char *memory, const cg_search *search,
                               const cg_search_plan *plan, const cg_machine *machine) {
    const ptrdiff_t width = padded(cg_compared_width(search)), queries = plan->queries;
    const ptrdiff_t points = CG_FILTERED_POINTS;
    const size_t real = sizeof(double);
    ptrdiff_t used = 0;
    *s = (cg_selection){.consumer = {.take = cg_select, .reread_bytes = plan->reread},
                        .search = search,
                        .plan = plan,
                        .machine = machine};
    s->collector.reranker = cg_make_reranker(
        (cg_reader){search, machine->isa, cg_carve(memory, &used, width, real)}, plan);
    s->states = cg_carve(memory, &used, queries, sizeof(cg_query_state));
    s->centre = cg_carve(memory, &used, width, real);
    s->repeats.row = cg_carve(memory, &used, width, real);
    s->repeats.table = cg_carve(memory, &used, 1, sizeof(cg_repeat) << CG_REPEAT_BITS);

    /* The filter reads past the ends of these, and leftovers may be slow denormals. */
    const ptrdiff_t overread = used;
    s->thresholds = cg_carve(memory, &used, padded(queries) + CG_SEARCH_PADDING, real);
    s->weights = cg_carve(memory, &used, padded(queries) + CG_SEARCH_PADDING, sizeof(float));
    s->bounds.factors = cg_carve(memory, &used, points, real);
    s->bounds.terms = cg_carve(memory, &used, points, real);
    s->bounds.margins = cg_carve(memory, &used, points, sizeof(float));
    if (memory)
        memset(memory + overread, 0, (size_t)(used - overread));

    s->bounds.slacks = cg_carve(memory, &used, points, real);
    s->bounds.errors = cg_carve(memory, &used, points, sizeof(float));
    s->bounds.lengths = cg_carve(memory, &used, points, sizeof(float));
    s->sides = cg_carve_sides(memory, &used, points);
    s->values = cg_carve(memory, &used, cg_max(points, padded(queries)), real);
    s->hits = cg_carve(memory, &used, points * cg_ceil_div(queries, 64) + 1, sizeof(cg_hits));
    s->turned = cg_carve(memory, &used, points * cg_min(queries, CG_TURNED_QUERIES), real);
    s->exact = cg_carve(memory, &used, queries * width, real);
    s->rows = cg_carve(memory, &used, queries * width, real);
    s->panels = cg_carve(memory, &used, cg_query_panel_bytes(search, plan, machine), 1);
    s->collector.spare = cg_carve(memory, &used, plan->capacity, sizeof(cg_candidate));
    s->candidates = cg_carve(memory, &used, queries * plan->capacity, sizeof(cg_candidate));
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
            s->centred ? cg_sum_directly(s, metric, query->values, s->centre) : query->square;
        state->kind = square < rounding->huge ? CG_BOUNDED : CG_UNBOUNDED;
        state->offset = (1 - rounding->error) * square - rounding->tiny;
        state->scale = 2;
        state->slack = 2 * (rounding->error * square + rounding->tiny);
        return 1;
    }
    const cg_rounding wide = cg_rounding_of(CG_F64, 0);
    const double length = sqrt(query->square);
    state->kind =
        query->square > wide.tiny && query->square < wide.huge ? CG_BOUNDED : CG_UNBOUNDED;
    state->offset = metric == CG_COSINE ? 1 : 0;
    state->scale = metric == CG_COSINE ? 1 : length;
    state->slack = 0;
    return 1 / length;
}

static void prepare_products(cg_selection *s) {
    const ptrdiff_t d = s->search->d;
    s->centred = s->filter.precision >= CG_CENTRED && s->plan->metric == CG_EUCLIDEAN;
    if (s->centred)
        find_centre(s, d);
    for (ptrdiff_t j = 0; j < s->count; j++) {
        cg_query_state *state = &s->states[j];
        char *row = s->rows + j * s->queries.col_stride;
        const double factor =
            state->kind == CG_BLIND ? 0 : derive_bounds(s, state, s->plan->metric);
        if (state->kind == CG_BOUNDED)
            s->loops->place(row, state->list.query.values, s->centre, factor, d);
        else
            memset(row, 0, (size_t)s->queries.col_stride);
    }
}

/* The filter's type holds the queries exactly. */
static void prepare_distances(cg_selection *s) {
    const cg_metric metric = s->plan->metric;
    const ptrdiff_t row_bytes = padded(cg_compared_width(s->search)) * (ptrdiff_t)sizeof(double);
    if (metric != CG_CITYBLOCK && metric != CG_CHEBYSHEV)
        s->rounding.error = 0;
    else if (metric == CG_CHEBYSHEV)
        s->rounding.error = cg_rounding_of(s->type, 0).error;
    if (s->plan->operation == CG_UNEQUAL_BITS)
        s->queries = cg_transposed(cg_row_major(s->exact, CG_I32, row_bytes));
    else
        cg_copy(s->machine->isa->loops, cg_transposed(s->queries),
                cg_row_major(s->exact, CG_F64, row_bytes), s->count, s->search->d);
    for (ptrdiff_t j = 0; j < s->count; j++) {
        s->states[j].offset = 0;
        s->states[j].scale = 1 - s->rounding.error;
        s->weights[j] = 0;
    }
}

void cg_use_filter(cg_selection *s, cg_filter filter) {
    const ptrdiff_t d = s->search->d;
    if (s->prepared && filter.precision == s->filter.precision &&
        filter.centre == s->filter.centre && filter.kernel == s->filter.kernel &&
        filter.across == s->filter.across)
        return;
    s->prepared = true;
    s->filter = filter;
    s->consumer.kernel = filter.kernel;
    s->type = filter.precision == CG_CENTRED_F64 ||
                      (filter.precision != CG_IN_BYTES && s->plan->type == CG_F64)
                  ? CG_F64
                  : CG_F32;
    s->loops = cg_loops_in(s->collector.reranker.loops, s->type);
    s->rounding = cg_rounding_of(s->type, d);
    s->queries = cg_transposed(cg_row_major(s->rows, s->type, d * cg_size_of(s->type)));
    s->centred = false;
    memset(s->centre, 0, (size_t)padded(cg_compared_width(s->search)) * sizeof(double));
    if (filter.precision >= CG_CENTRED)
        memset(s->repeats.table, 0, sizeof(cg_repeat) << CG_REPEAT_BITS);
    s->spoiled = (cg_repeat){.count = 0};
    s->crowded = true;
    s->alike = false;
    if (cg_is_distance(s->plan->operation))
        prepare_distances(s);
    else if (filter.precision == CG_IN_BYTES)
        cg_round_queries(s);
    else
        prepare_products(s);
    for (ptrdiff_t j = 0; j < s->count; j++)
        cg_set_threshold(s->type, s, j);
    for (ptrdiff_t j = s->count; j < s->count + CG_SEARCH_PADDING; j++)
        cg_set_value(s->type, s->thresholds, j, 0);
}

void cg_load_queries(cg_selection *s, ptrdiff_t first, ptrdiff_t count) {
    const cg_search *search = s->search;
    const cg_reader *reader = &s->collector.reranker.reader;
    const ptrdiff_t width = padded(cg_compared_width(search));
    const cg_matrix rows = cg_row_major(s->exact, CG_F64, width * (ptrdiff_t)sizeof(double));
    s->count = count;
    if (width > search->d)
        memset(s->exact, 0, (size_t)(count * rows.row_stride));
    if (search->among_points)
        cg_read_points(reader, rows, first, count);
    else
        cg_read_vectors(reader, rows, cg_transposed(cg_from(search->queries, first, 0)), count);
}

cg_query cg_query_at(const cg_selection *s, ptrdiff_t j) {
    const ptrdiff_t width = cg_compared_width(s->search);
    double *values = s->exact + j * padded(width);
    if (s->plan->operation == CG_UNEQUAL_BITS) {
        int32_t size;
        memset(s->centre, 0, (size_t)width * sizeof size);
        s->collector.reranker.loops->count_bits((char *)&size, 0, (const char *)s->centre,
                                                (const char *)values, 0, 1, width);
        return (cg_query){values, size};
    }
    double square = cg_sum_directly(s, CG_DOT, values, values);
    if (s->plan->metric == CG_COSINE && cg_is_out_of_range(square)) {
        cg_rescale(values, width, square);
        square = cg_sum_directly(s, CG_DOT, values, values);
    }
    return (cg_query){values, square};
}

void cg_start_selection(cg_selection *s, ptrdiff_t first, ptrdiff_t count, const cg_range *ranges) {
    cg_load_queries(s, first, count);
    for (ptrdiff_t j = 0; j < count; j++) {
        cg_query_state *state = &s->states[j];
        state->list = (cg_candidates){
            .items = s->candidates + j * s->plan->capacity,
            .room = cg_capacity_for(s->collector.k),
            .limit = ranges[j].limit,
            .floor = ranges[j].floor,
            .query = cg_query_at(s, j),
        };
        const bool blind = !cg_is_distance(s->plan->operation) &&
                           is_blind(&state->list.query, s->plan->metric, s->search->d);
        state->kind = blind ? CG_BLIND : CG_BOUNDED;
        state->offset = state->scale = 1;
    }
    s->prepared = false;
    s->seen = 0;
}
