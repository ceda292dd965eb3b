/* Scores a query and a point directly, in F64. */
#include "search/rerank.h"

#include "pack/copy.h"

enum {
    POLL_TERMS = 256 * 1024,    /* between two looks at the cancel flag */
    PAIR_TERMS = 256,           /* what a pair costs beside its terms, with a miss in the caches */
    FETCHED_BYTES = 2 * CG_KIB, /* of a point; the hardware follows from there */
};

bool cg_points_are_rows(const cg_search *search) {
    const cg_matrix *points = &search->points;
    return cg_holds(points, points->type) && !points->panel_cols &&
           points->row_stride == cg_size_of(points->type);
}

cg_reranker cg_make_reranker(const cg_search *search, const cg_isa *isa, double *row) {
    const cg_type type = search->points.type;
    const bool in_place = cg_points_are_rows(search) && (type == CG_F32 || type == CG_F64);
    return (cg_reranker){.search = search,
                         .isa = isa,
                         .loops =
                             cg_find_search_loops(isa, in_place ? type : cg_filter_type(search)),
                         .in_place = in_place,
                         .row = row,
                         .until_poll = POLL_TERMS};
}

void cg_read_points(const cg_reranker *reranker, cg_matrix rows, ptrdiff_t first, ptrdiff_t count) {
    const cg_search *s = reranker->search;
    cg_copy(reranker->isa->loops, cg_transposed(rows), cg_from(s->points, 0, first), s->d, count);
}

void cg_fetch_point(const cg_reranker *reranker, ptrdiff_t index) {
    const cg_search *s = reranker->search;
    if (!cg_points_are_rows(s))
        return;
    const char *point = s->points.data + index * s->points.col_stride;
    const ptrdiff_t bytes = cg_min(s->d * s->points.row_stride, FETCHED_BYTES);
    for (ptrdiff_t at = 0; at < bytes; at += CG_LINE)
        __builtin_prefetch(point + at, 0, 2);
    __builtin_prefetch(point + bytes - 1, 0, 2);
}

double cg_rescale(double *values, ptrdiff_t d, double square) {
    const double factor = square < 1 ? 0x1p600 : 0x1p-600;
    for (ptrdiff_t p = 0; p < d; p++)
        values[p] *= factor;
    return factor;
}

/* One root of both squares makes a vector's distance from itself exactly 0. */
static double cosine_distance(double product, double square, double other) {
    if (square == 0 || other == 0)
        return isnan(product) ? product : 1;
    if (!isnormal(square * other) && isfinite(square + other)) {
        const int left = ilogb(square) / 2, right = ilogb(other) / 2;
        product = ldexp(product, -left - right);
        square = ldexp(square, -2 * left);
        other = ldexp(other, -2 * right);
    }
    const double distance = 1 - product / sqrt(square * other);
    return distance < 0 ? 0 : distance > 2 ? 2 : distance;
}

/* The rank of a pair whose squared distance, or whose point's squared length, is out of range. The
 * queries of a cosine have been scaled already. */
CG_NOINLINE int64_t score_rescaled(const cg_reranker *reranker, const cg_query *query,
                                   ptrdiff_t index, double square) {
    const cg_search *s = reranker->search;
    const cg_search_loops *loops = cg_find_search_loops(reranker->isa, CG_F64);
    double *row = reranker->row, sums[2];
    cg_read_points(reranker, cg_row_major(row, CG_F64, 0), index, 1);
    if (s->metric == CG_COSINE) {
        cg_rescale(row, s->d, square);
        loops->score[CG_COSINE](sums, query->values, (const char *)row, s->d);
        return cg_rank_of(CG_COSINE, cosine_distance(sums[0], query->square, sums[1]));
    }
    for (ptrdiff_t p = 0; p < cg_round_up(s->d, CG_SEARCH_PADDING); p++)
        row[p] = p < s->d ? query->values[p] - row[p] : 0;
    const double factor = cg_rescale(row, s->d, square);
    loops->score[CG_DOT](sums, row, (const char *)row, s->d);
    const double distance = sqrt(sums[0]) / factor;
    return factor > 1 ? cg_rank_beyond(CG_LEAST_SQUARE, fmin(distance, sqrt(CG_LEAST_SQUARE)))
                      : cg_rank_beyond(CG_MOST_SQUARE, fmax(distance, sqrt(CG_MOST_SQUARE)));
}

int64_t cg_score(cg_reranker *reranker, const cg_query *query, ptrdiff_t index) {
    const cg_search *s = reranker->search;
    reranker->until_poll -= s->d + PAIR_TERMS;
    if (reranker->until_poll < 0) {
        if (cg_cancelled(s->watch))
            return CG_NAN_RANK;
        reranker->until_poll = POLL_TERMS;
    }
    reranker->scored++;
    const char *point = (const char *)reranker->row;
    if (reranker->in_place)
        point = s->points.data + index * s->points.col_stride;
    else
        cg_read_points(reranker, cg_row_major(reranker->row, cg_filter_type(s), 0), index, 1);
    double sums[2];
    reranker->loops->score[s->metric](sums, query->values, point, s->d);
    if (s->metric == CG_DOT)
        return cg_rank_of(CG_DOT, -sums[0]);
    const bool cosine = s->metric == CG_COSINE;
    /* Only values of F64 are small enough for their squares to vanish. */
    const bool wide = s->points.type == CG_F64 || (!cosine && s->queries.type == CG_F64);
    if (cg_is_out_of_range(sums[cosine]) && (wide || sums[cosine] != 0))
        return score_rescaled(reranker, query, index, sums[cosine]);
    return cg_rank_of(s->metric,
                      cosine ? cosine_distance(sums[0], query->square, sums[1]) : sums[0]);
}

static double distance_of(cg_metric metric, int64_t rank) {
    if (rank == CG_NAN_RANK)
        return NAN;
    const double score = cg_score_of(metric, rank);
    if (metric != CG_EUCLIDEAN)
        return metric == CG_DOT ? 0 - score : score;
    if (rank == cg_rank_of(metric, score) && score <= CG_MOST_SQUARE)
        return sqrt(score);
    const double limit = fmin(score, CG_MOST_SQUARE);
    return cg_double_of(rank - cg_rank_of_square(limit) + cg_bits_of(sqrt(limit)));
}

void cg_report_neighbour(const cg_search *search, ptrdiff_t at, int64_t rank, int64_t index) {
    const double distance = distance_of(search->metric, rank);
    search->indices[at] = index;
    if (search->distance_type == CG_F32)
        ((float *)search->distances)[at] = (float)distance;
    else
        ((double *)search->distances)[at] = distance;
}
