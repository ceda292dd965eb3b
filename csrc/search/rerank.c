/* Scores a query and a point directly, in F64. */
#include "search/rerank.h"

enum {
    POLL_TERMS = 256 * 1024, /* between two looks at the cancel flag */
    PAIR_TERMS = 256,        /* what a pair costs beside its terms, with a miss in the caches */
};

cg_reranker cg_make_reranker(cg_reader reader, const cg_search_plan *plan) {
    return (cg_reranker){.reader = reader,
                         .plan = plan,
                         .loops = cg_find_search_loops(reader.isa),
                         .until_poll = POLL_TERMS};
}

void cg_fetch_point(const cg_reranker *reranker, ptrdiff_t index) {
    const cg_search *s = reranker->reader.search;
    const cg_part *part = cg_part_of(s, index);
    if (cg_is_in_rows(part))
        cg_fetch_row(cg_row_of(part, index), s->d * part->points.row_stride);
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
    const cg_search *s = reranker->reader.search;
    const cg_typed_loops *loops = &reranker->loops->f64;
    double *row = reranker->reader.row, sums[2];
    cg_read_points(&reranker->reader, cg_row_major(row, CG_F64, 0), index, 1);
    if (reranker->plan->metric == CG_COSINE) {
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
    const cg_search *s = reranker->reader.search;
    const cg_metric metric = reranker->plan->metric;
    reranker->until_poll -= s->d + PAIR_TERMS;
    if (reranker->until_poll < 0) {
        if (cg_cancelled(s->watch))
            return CG_NAN_RANK;
        reranker->until_poll = POLL_TERMS;
    }
    reranker->scored++;
    const cg_part *part = cg_part_of(s, index);
    const cg_type stored = part->points.type;
    const bool centred = s->metric == CG_CORRELATION;
    const cg_type type = cg_fits_f32(stored) && !centred ? CG_F32 : CG_F64;
    const char *point = (const char *)reranker->reader.row;
    if (type == stored && cg_is_in_rows(part) && !centred)
        point = cg_row_of(part, index);
    else
        cg_read_points(&reranker->reader, cg_row_major(reranker->reader.row, type, 0), index, 1);
    double sums[2];
    cg_loops_in(reranker->loops, type)->score[metric](sums, query->values, point, s->d);
    if (metric != CG_EUCLIDEAN && metric != CG_COSINE)
        return cg_rank_of(metric, metric == CG_DOT ? -sums[0] : sums[0]);
    const bool cosine = metric == CG_COSINE;
    /* Only values of F64 are small enough for their squares to vanish. */
    const bool wide = stored == CG_F64 || (!cosine && reranker->plan->wide_queries);
    if (cg_is_out_of_range(sums[cosine]) && (wide || sums[cosine] != 0))
        return score_rescaled(reranker, query, index, sums[cosine]);
    return cg_rank_of(metric, cosine ? cosine_distance(sums[0], query->square, sums[1]) : sums[0]);
}

static double distance_of(const cg_search *search, int64_t rank) {
    const cg_metric metric = cg_ranking_metric(search->metric);
    if (rank == CG_NAN_RANK)
        return NAN;
    const double score = cg_score_of(metric, rank);
    if (metric == CG_HAMMING)
        return score / (double)search->d;
    if (metric != CG_EUCLIDEAN)
        return metric == CG_DOT ? 0 - score : score;
    const bool squared = search->metric == CG_SQEUCLIDEAN;
    if (rank == cg_rank_of(metric, score) && score <= CG_MOST_SQUARE)
        return squared ? score : sqrt(score);
    const double limit = fmin(score, CG_MOST_SQUARE);
    const double distance = cg_double_of(rank - cg_rank_of_square(limit) + cg_bits_of(sqrt(limit)));
    return squared ? distance * distance : distance;
}

void cg_report_neighbour(const cg_search *search, ptrdiff_t at, int64_t rank, int64_t index) {
    cg_store_neighbour(search, at, distance_of(search, rank), index);
}

static bool is_within_radius(const cg_search *search, int64_t rank) {
    const double distance = distance_of(search, rank);
    return search->metric == CG_DOT ? distance >= search->radius : distance <= search->radius;
}

/* Bisection needs no inverse of each metric's last step, and so cannot round otherwise than it. */
int64_t cg_last_rank(const cg_search *search) {
    const cg_metric metric = cg_ranking_metric(search->metric);
    if (!search->has_radius)
        return CG_NAN_RANK;
    int64_t within = cg_rank_of(metric, metric == CG_DOT ? -INFINITY : 0);
    int64_t beyond = 1 + (metric == CG_EUCLIDEAN ? cg_rank_beyond(CG_MOST_SQUARE, INFINITY)
                                                 : cg_rank_of(metric, INFINITY));
    if (!is_within_radius(search, within))
        return INT64_MIN;
    while (within + 1 < beyond) {
        const int64_t middle = within + (int64_t)(((uint64_t)beyond - (uint64_t)within) / 2);
        *(is_within_radius(search, middle) ? &within : &beyond) = middle;
    }
    return within;
}
