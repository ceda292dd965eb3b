/* Filters products while they are in cache, and hands the few that pass to the lists of candidates,
 * with the bounds that queries.c derives. */
#include "search/selection.h"

#include "pack/copy.h"
#include "plan/plan.h"

/* Some of the product in hand, with the points in rows. */
typedef struct {
    cg_products_tile tile;
    ptrdiff_t point, query; /* the first of each: among all the points, and within the block */
} piece;

static void drop_repeats(cg_selection *s, const void *squares, ptrdiff_t first, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) {
        const double square = cg_value_at(s->type, squares, i);
        if (square < s->rounding.huge &&
            cg_is_surplus(&s->repeats, &s->collector.reranker, first + i, square)) {
            cg_set_value(s->type, s->bounds.factors, i, 0);
            cg_set_value(s->type, s->bounds.terms, i, -INFINITY);
        }
    }
}

/* `first` counts from the start of the product in hand. */
static void bound_points(cg_selection *s, ptrdiff_t first, ptrdiff_t count, const char *ahead) {
    const cg_search *search = s->collector.reranker.search;
    const void *squares = s->values;
    if (s->squares)
        squares = s->squares + first * cg_size_of(s->type);
    else
        s->loops->squares[s->rows.type](s->values, cg_from(s->rows, first, 0).data,
                                        s->rows.row_stride, count, search->d, ahead);
    s->loops->bound_points(&s->bounds, squares, count, search->metric, &s->rounding);
    if (s->precision != CG_UNCENTRED)
        drop_repeats(s, squares, s->first_point + first, count);
}

/* Raises the thresholds to what this piece's own points assure, before any of them is listed. */
static void raise_thresholds(cg_selection *s, const piece *x) {
    const cg_metric metric = s->collector.reranker.search->metric;
    s->loops->assure(s->values, &x->tile, &s->bounds, s->collector.k);
    for (ptrdiff_t j = 0; j < x->tile.cols; j++) {
        cg_query_state *state = &s->states[x->query + j];
        const double merit = cg_value_at(s->type, s->values, j);
        if (state->kind != CG_BOUNDED || !isfinite(merit) ||
            state->list.floor.index != CG_FIRST_PLACE.index)
            continue;
        const double score = state->offset - state->scale * merit + state->slack;
        cg_tighten(&state->list, (cg_place){cg_rank_of(metric, score), INT64_MAX});
        cg_set_value(s->type, s->thresholds, x->query + j, cg_threshold(metric, state));
    }
}

/* Returns how many products had passed the filter. */
CG_INLINE ptrdiff_t list_hits(const cg_type type, cg_selection *s, const piece *x,
                              ptrdiff_t count) {
    const cg_metric metric = s->collector.reranker.search->metric;
    ptrdiff_t passed = 0;
    for (const cg_hits *hits = s->hits; hits < s->hits + count; hits++) {
        const char *row = x->tile.data + hits->row * x->tile.row_stride;
        const double factor = cg_value_at(type, s->bounds.factors, hits->row);
        const double term = cg_value_at(type, s->bounds.terms, hits->row);
        const double slack = cg_value_at(type, s->bounds.slacks, hits->row);
        if (factor == 0) /* a repeat, which passes while there is no threshold */
            continue;
        if (isnan(slack) &&
            cg_count_copy(&s->spoiled, x->point + hits->row, s->collector.reranker.search->k))
            continue;
        for (uint64_t bits = hits->bits; bits; bits &= bits - 1, passed++) {
            const ptrdiff_t j = hits->col + __builtin_ctzll(bits);
            cg_query_state *state = &s->states[x->query + j];
            const double merit = cg_value_at(type, row, j) * factor + term;
            const double score = state->offset - state->scale * merit;
            int64_t low = cg_rank_of(metric, score);
            int64_t high = cg_rank_of(metric, score + state->scale * slack + state->slack);
            if (state->kind != CG_BOUNDED || isnan(merit)) {
                if (state->kind == CG_BLIND)
                    continue;
                low = isnan(slack) ? CG_NAN_RANK : cg_rank_of(metric, -INFINITY);
                high = CG_NAN_RANK;
            }
            const int64_t limit = state->list.limit.rank;
            cg_consider(&s->collector, &state->list, low, high, x->point + hits->row);
            if (state->list.limit.rank != limit)
                cg_set_value(type, s->thresholds, x->query + j, cg_threshold(metric, state));
        }
    }
    return passed;
}

static void find_hits(cg_selection *s, const piece *x) {
    if (s->crowded && x->tile.rows >= 2 * s->collector.k)
        raise_thresholds(s, x);
    const ptrdiff_t count =
        s->loops->find_hits(s->hits, &x->tile, &s->bounds,
                            (const char *)s->thresholds + x->query * cg_size_of(s->type));
    const ptrdiff_t passed =
        s->type == CG_F32 ? list_hits(CG_F32, s, x, count) : list_hits(CG_F64, s, x, count);
    s->crowded = passed >= s->collector.k * x->tile.cols;
}

void cg_select(cg_consumer *consumer, const cg_plan *plan, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows,
               ptrdiff_t cols, cg_matrix c) {
    cg_selection *s = (cg_selection *)consumer;
    /* The kernel then fetches nothing ahead, so memory would idle while rows are measured. */
    const bool fetch_ahead = plan->blocks.interleave && !s->across && plan->problem.cold;
    const ptrdiff_t first_point = s->across ? j : i, points = s->across ? cols : rows;
    const ptrdiff_t first_query = s->across ? i : j, queries = s->across ? rows : cols;
    const ptrdiff_t width = s->across ? CG_TURNED_QUERIES : queries;
    for (ptrdiff_t top = 0; top < points; top += CG_FILTERED_POINTS) {
        const ptrdiff_t high = cg_min(CG_FILTERED_POINTS, points - top);
        const ptrdiff_t next = first_point + points + top / 2;
        bound_points(s, first_point + top, high,
                     fetch_ahead ? s->rows.data + next * s->rows.row_stride : NULL);
        for (ptrdiff_t left = 0; left < queries; left += width) {
            const ptrdiff_t wide = cg_min(width, queries - left);
            cg_matrix products = cg_from(s->across ? cg_transposed(c) : c, top, left);
            if (s->across && wide > 1) {
                const cg_matrix turned = cg_row_major(s->turned, c.type, wide * c.col_stride);
                cg_copy(s->isa->loops, turned, products, high, wide);
                products = turned;
            }
            find_hits(s, &(piece){{products.data, products.row_stride, high, wide},
                                  s->first_point + first_point + top,
                                  first_query + left});
        }
    }
}

/* Points come in order, so the loop can end once k of them have the best score that there is. */
void cg_select_blindly(cg_collector *collector, cg_candidates *list) {
    const cg_search *search = collector->reranker.search;
    const int64_t best = isnan(list->query.square)
                             ? CG_NAN_RANK
                             : cg_rank_of(search->metric, search->metric == CG_COSINE ? 1 : 0);
    for (ptrdiff_t i = 0, found = 0; i < search->n && found < collector->k; i++) {
        const int64_t rank = cg_score(&collector->reranker, &list->query, i);
        if (search->watch->cancelled)
            return;
        found += rank == best && cg_precedes(list->floor, (cg_place){rank, i});
        cg_consider(collector, list, rank, rank, i);
    }
}
