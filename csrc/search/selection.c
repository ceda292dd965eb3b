/* Filters sums while they are in cache, and hands the few that pass to the lists of candidates,
 * with the bounds that queries.c and rounding.c derive. */
#include "search/selection.h"

#include "pack/copy.h"
#include "plan/plan.h"
#include "search/rounding.h"

/* What the sums are of, which decides how they bound a score. */
typedef enum { PRODUCTS, BYTES, DIFFERENCES, BITS } sum_kind;

/* Some of the sums in hand, with the points in rows. */
typedef struct {
    cg_products_tile tile;
    cg_point_bounds bounds;
    ptrdiff_t point, query; /* the first of each: within the batch, and within the block */
} piece;

static sum_kind kind_of(const cg_selection *s) {
    if (s->plan->operation == CG_SUM_OF_PRODUCTS)
        return s->filter.precision == CG_IN_BYTES ? BYTES : PRODUCTS;
    return s->plan->operation == CG_UNEQUAL_BITS ? BITS : DIFFERENCES;
}

/* It still passes while a query has no threshold, and then its factor tells. */
static void leave_out(cg_selection *s, ptrdiff_t i) {
    const bool weighted = kind_of(s) == BYTES || kind_of(s) == BITS;
    cg_set_value(s->type, s->bounds.factors, i, 0);
    cg_set_value(s->type, s->bounds.terms, i, weighted ? 0 : -INFINITY);
    s->bounds.margins[i] = -INFINITY;
    s->alike = false;
}

static void drop_masked(cg_selection *s, ptrdiff_t first, ptrdiff_t count) {
    const char *where = s->search->where + s->points.batch.first + first, *end = where + count;
    for (const char *at = where; (at = memchr(at, 0, (size_t)(end - at))); at++)
        leave_out(s, at - where);
}

static void drop_repeats(cg_selection *s, const void *squares, ptrdiff_t first, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) {
        const double square = cg_value_at(s->type, squares, i);
        if (square < s->rounding.huge && cg_value_at(s->type, s->bounds.factors, i) != 0 &&
            cg_is_surplus(&s->repeats, &s->collector.reranker,
                          cg_index_in(&s->points.batch, first + i), square))
            leave_out(s, i);
    }
}

static const void *squares_of(cg_selection *s, ptrdiff_t first, ptrdiff_t count,
                              const char *ahead) {
    const cg_in_hand *points = &s->points;
    if (points->squares)
        return points->squares + first * cg_size_of(s->type);
    s->loops->squares[points->rows.type](s->values, cg_from(points->rows, first, 0).data,
                                         points->rows.row_stride, count, s->search->d, ahead);
    return s->values;
}

static void bound_bytes(cg_selection *s, ptrdiff_t first, ptrdiff_t count, const char *ahead) {
    const cg_search_loops *loops = s->collector.reranker.loops;
    const cg_in_hand *points = &s->points;
    const cg_sides sides = points->sides ? cg_sides_from(*points->sides, first) : s->sides;
    if (!points->sides)
        loops->describe_stored(&sides, squares_of(s, first, count, ahead), count, &points->rounder);
    loops->bound_rounded(&s->bounds, &sides, count, s->plan->metric, &s->heaviest,
                         &points->rounder);
}

/* The merit of a distance is minus its sum. For a Jaccard distance, `values` gets the points'
 * sizes.
 */
static void bound_distances(cg_selection *s, ptrdiff_t first, ptrdiff_t count) {
    const cg_matrix rows = cg_from(s->points.rows, first, 0);
    const size_t bytes = (size_t)(CG_FILTERED_POINTS * cg_size_of(s->type));
    if (!s->alike) {
        memset(s->bounds.terms, 0, bytes);
        memset(s->bounds.slacks, 0, bytes);
        memset(s->bounds.margins, 0, CG_FILTERED_POINTS * sizeof(float));
        for (ptrdiff_t i = 0; i < CG_FILTERED_POINTS; i++)
            cg_set_value(s->type, s->bounds.factors, i, -1);
        s->alike = true;
    }
    if (!cg_is_jaccard(s->plan->metric))
        return;
    s->collector.reranker.loops->count_bits(s->values, sizeof(int32_t), (const char *)s->centre,
                                            rows.data, rows.row_stride, count,
                                            cg_compared_width(s->search));
    s->machine->isa->loops->convert[CG_I32][CG_F32](s->bounds.terms, s->values, count);
}

/* `first` counts from the start of the batch in hand. */
static void bound_points(cg_selection *s, ptrdiff_t first, ptrdiff_t count, const char *ahead) {
    const sum_kind kind = kind_of(s);
    const bool drops_repeats = s->filter.precision >= CG_CENTRED;
    const void *squares =
        kind == PRODUCTS || drops_repeats ? squares_of(s, first, count, ahead) : NULL;
    if (kind == PRODUCTS)
        s->loops->bound_points(&s->bounds, squares, count, s->plan->metric, &s->rounding);
    else if (kind == BYTES)
        bound_bytes(s, first, count, ahead);
    else
        bound_distances(s, first, count);
    if (s->points.masked)
        drop_masked(s, first, count);
    if (drops_repeats)
        drop_repeats(s, squares, first, count);
}

/* The highest that a score can be, if the sum of its differences shows it to be at least `low`. */
CG_INLINE double stretched(const cg_selection *s, double low) {
    return low * (1 + 3 * s->rounding.error);
}

/* Raises the thresholds to what this piece's own points assure, before any of them is listed. */
static void raise_thresholds(cg_selection *s, const piece *x) {
    s->loops->assure(s->values, &x->tile, &x->bounds, s->collector.k);
    for (ptrdiff_t j = 0; j < x->tile.cols; j++) {
        cg_query_state *state = &s->states[x->query + j];
        const double merit = cg_value_at(s->type, s->values, j);
        if (state->kind != CG_BOUNDED || !isfinite(merit) ||
            state->list.floor.index != CG_FIRST_PLACE.index)
            continue;
        const double low = state->offset - state->scale * merit;
        const double high = kind_of(s) == DIFFERENCES ? stretched(s, low) : low + state->slack;
        cg_tighten(&state->list, (cg_place){cg_rank_of(s->plan->metric, high), INT64_MAX});
        cg_set_threshold(s->type, s, x->query + j);
    }
}

/* A point's side of the bounds. */
typedef struct {
    double factor, term, slack, error, length;
} point_side;

/* Both are NaN if the sum says nothing. */
typedef struct {
    double low, high;
} score_range;

CG_INLINE score_range range_of(const sum_kind kind, const cg_selection *s,
                               const cg_query_state *query, point_side point, double sum) {
    if (kind == BITS) {
        const double score = cg_is_jaccard(s->plan->metric)
                                 ? cg_jaccard(sum, query->list.query.square, point.term)
                                 : sum;
        return (score_range){score, score};
    }
    if (kind == DIFFERENCES) {
        const double low = query->scale * sum;
        return (score_range){low > s->rounding.huge ? s->rounding.huge : low, stretched(s, low)};
    }
    double merit = sum * point.factor + point.term, slack = point.slack;
    if (kind == BYTES) {
        const double rounded = query->length * point.error + query->error * point.length;
        const double doubt = fabs(query->weight) * point.slack;
        merit = sum * point.factor + query->weight * point.term + rounded +
                (s->plan->metric == CG_EUCLIDEAN ? 0 : doubt);
        slack = 2 * (rounded + doubt);
    }
    const double low = query->offset - query->scale * merit;
    return (score_range){low, low + query->scale * slack + query->slack};
}

CG_INLINE point_side side_at(const sum_kind kind, const cg_type type, const cg_selection *s,
                             const piece *x, ptrdiff_t row) {
    point_side point = {.factor = cg_value_at(type, x->bounds.factors, row),
                        .term = cg_value_at(type, x->bounds.terms, row),
                        .slack = cg_value_at(type, x->bounds.slacks, row)};
    if (kind == BYTES) {
        point.error = x->bounds.errors[row];
        point.length = x->bounds.lengths[row];
    }
    if (kind == BITS && cg_is_jaccard(s->plan->metric)) /* F32 may have rounded its size */
        point.term = ((const int32_t *)s->values)[x->bounds.margins - s->bounds.margins + row];
    return point;
}

/* Returns how many sums had passed the filter. */
CG_INLINE ptrdiff_t list_hits(const sum_kind kind, const cg_type type, cg_selection *s,
                              const piece *x, ptrdiff_t count) {
    const cg_metric metric = s->plan->metric;
    const bool whole = kind == BITS || (kind == BYTES && x->tile.whole);
    ptrdiff_t passed = 0;
    for (const cg_hits *hits = s->hits; hits < s->hits + count; hits++) {
        const char *row = x->tile.data + hits->row * x->tile.row_stride;
        const point_side point = side_at(kind, type, s, x, hits->row);
        const int64_t index = cg_index_in(&s->points.batch, x->point + hits->row);
        if (point.factor == 0)
            continue;
        if (isnan(point.slack) && cg_count_copy(&s->spoiled, index, s->plan->k))
            continue;
        for (uint64_t bits = hits->bits; bits; bits &= bits - 1, passed++) {
            const ptrdiff_t j = hits->col + __builtin_ctzll(bits);
            cg_query_state *state = &s->states[x->query + j];
            const double sum = whole ? ((const int32_t *)row)[j] : cg_value_at(type, row, j);
            const score_range range = range_of(kind, s, state, point, sum);
            int64_t low = cg_rank_of(metric, range.low), high = cg_rank_of(metric, range.high);
            if (kind <= BYTES && (state->kind != CG_BOUNDED || isnan(range.low))) {
                if (state->kind == CG_BLIND)
                    continue;
                low = isnan(point.slack) ? CG_NAN_RANK : cg_rank_of(metric, -INFINITY);
                high = CG_NAN_RANK;
            }
            const int64_t limit = state->list.limit.rank;
            cg_consider(&s->collector, &state->list, low, high, index);
            if (state->list.limit.rank != limit)
                cg_set_threshold(type, s, x->query + j);
        }
    }
    return passed;
}

static ptrdiff_t find_hits(cg_selection *s, const piece *x) {
    const sum_kind kind = kind_of(s);
    const ptrdiff_t count = s->loops->find_hits(
        s->hits, &x->tile, &x->bounds, (const char *)s->thresholds + x->query * cg_size_of(s->type),
        kind == BYTES || kind == BITS ? s->weights + x->query : NULL);
    const bool narrow = s->type == CG_F32;
    switch (kind) {
    case BYTES: return list_hits(BYTES, CG_F32, s, x, count);
    case BITS: return list_hits(BITS, CG_F32, s, x, count);
    case DIFFERENCES: return list_hits(DIFFERENCES, s->type, s, x, count);
    default:
        return narrow ? list_hits(PRODUCTS, CG_F32, s, x, count)
                      : list_hits(PRODUCTS, CG_F64, s, x, count);
    }
}

/* Only for merits of F32. */
static piece rows_of(const piece *x, ptrdiff_t first, ptrdiff_t count) {
    const cg_point_bounds *all = &x->bounds;
    piece part = *x;
    part.tile.data += first * x->tile.row_stride;
    part.tile.rows = count;
    part.bounds = (cg_point_bounds){(float *)all->factors + first, (float *)all->terms + first,
                                    (float *)all->slacks + first,  all->margins + first,
                                    all->errors + first,           all->lengths + first};
    part.point += first;
    return part;
}

/* Until there are thresholds, all sums would pass. Merits with no weights can assure some at once.
 * The others are filtered a few rows at a time, and each time as many as have gone before. */
static void filter_piece(cg_selection *s, const piece *x) {
    const ptrdiff_t k = s->collector.k, rows = x->tile.rows;
    if (kind_of(s) == BYTES || kind_of(s) == BITS) {
        for (ptrdiff_t first = 0, count; first < rows; first += count) {
            count = cg_round_up(cg_max(s->seen + x->point + first, 2 * k), CG_SEARCH_PADDING);
            const piece part = rows_of(x, first, cg_min(count, rows - first));
            find_hits(s, &part);
        }
        return;
    }
    if (s->crowded && rows >= 2 * k)
        raise_thresholds(s, x);
    s->crowded = find_hits(s, x) >= k * x->tile.cols;
}

/* The sums have a row for each point, whatever their strides. */
static void select_rows(cg_selection *s, ptrdiff_t first_point, ptrdiff_t points,
                        ptrdiff_t first_query, ptrdiff_t queries, cg_matrix sums,
                        bool fetch_ahead) {
    const bool across = s->points.across;
    const ptrdiff_t width = across ? CG_TURNED_QUERIES : queries, size = cg_size_of(sums.type);
    for (ptrdiff_t top = 0; top < points; top += CG_FILTERED_POINTS) {
        const ptrdiff_t high = cg_min(CG_FILTERED_POINTS, points - top);
        const ptrdiff_t next = first_point + points + top / 2;
        bound_points(s, first_point + top, high,
                     fetch_ahead ? s->points.rows.data + next * s->points.rows.row_stride : NULL);
        for (ptrdiff_t left = 0; left < queries; left += width) {
            const ptrdiff_t wide = cg_min(width, queries - left);
            cg_matrix some = cg_from(sums, top, left);
            if (across && wide > 1) {
                const cg_matrix turned = cg_row_major(s->turned, sums.type, wide * size);
                cg_copy(s->machine->isa->loops, turned, some, high, wide);
                some = turned;
            }
            filter_piece(s, &(piece){{some.data, some.row_stride, high, wide, sums.type == CG_I32},
                                     s->bounds,
                                     first_point + top,
                                     first_query + left});
        }
    }
}

void cg_select(cg_consumer *consumer, const cg_plan *plan, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows,
               ptrdiff_t cols, cg_matrix c) {
    cg_selection *s = (cg_selection *)consumer;
    /* An interleaving kernel fetches nothing ahead, so memory would idle while rows are measured.
     */
    if (s->points.across)
        select_rows(s, j, cols, i, rows, cg_transposed(c), false);
    else
        select_rows(s, i, rows, j, cols, c, plan->blocks.interleave && plan->problem.cold);
}

void cg_select_sums(cg_selection *s, ptrdiff_t first, ptrdiff_t count, cg_matrix sums) {
    select_rows(s, first, count, 0, s->count, sums, false);
}

void cg_select_directly(cg_selection *s, const cg_batch *batch) {
    enum { FETCHED_AHEAD = 6 };
    cg_reranker *reranker = &s->collector.reranker;
    const int64_t scored = reranker->scored;
    for (ptrdiff_t i = -FETCHED_AHEAD; i < batch->count; i++) {
        if (i + FETCHED_AHEAD < batch->count)
            cg_fetch_point(reranker, cg_index_in(batch, i + FETCHED_AHEAD));
        for (cg_query_state *state = s->states; i >= 0 && state < s->states + s->count; state++) {
            const int64_t index = cg_index_in(batch, i);
            if (state->kind == CG_BLIND)
                continue;
            const int64_t rank = cg_score(reranker, &state->list.query, index);
            cg_consider(&s->collector, &state->list, rank, rank, index);
        }
    }
    reranker->scored = scored; /* they say nothing about a filter's precision */
}

/* Points come in order, so the loop can end once k of them have the best score that there is. */
void cg_select_blindly(cg_collector *collector, cg_candidates *list) {
    const cg_search *search = collector->reranker.reader.search;
    const cg_metric metric = collector->reranker.plan->metric;
    const int64_t best =
        isnan(list->query.square) ? CG_NAN_RANK : cg_rank_of(metric, metric == CG_COSINE ? 1 : 0);
    for (ptrdiff_t i = 0, found = 0; i < search->n && found < collector->k; i++) {
        if (search->where && !search->where[i])
            continue;
        const int64_t rank = cg_score(&collector->reranker, &list->query, i);
        if (search->watch->cancelled)
            return;
        found += rank == best && cg_precedes(list->floor, (cg_place){rank, i});
        cg_consider(collector, list, rank, rank, i);
    }
}
