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
                         .copying = isa->loops,
                         .loops =
                             cg_find_search_loops(isa, in_place ? type : cg_filter_type(search)),
                         .in_place = in_place,
                         .row = row,
                         .until_poll = POLL_TERMS};
}

void cg_read_points(const cg_reranker *reranker, cg_matrix rows, ptrdiff_t first, ptrdiff_t count) {
    const cg_search *s = reranker->search;
    cg_copy(reranker->copying, cg_transposed(rows), cg_from(s->points, 0, first), s->d, count);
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

/* One root of both squares makes a vector's distance from itself exactly 0. */
static double cosine_distance(double product, double square, double other) {
    if (square == 0 || other == 0)
        return isnan(product) ? product : 1;
    const double both = square * other;
    const double distance =
        1 - product / (isnormal(both) ? sqrt(both) : sqrt(square) * sqrt(other));
    return distance < 0 ? 0 : distance > 2 ? 2 : distance;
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
    if (s->metric == CG_COSINE)
        return cg_rank_of(cosine_distance(sums[0], query->square, sums[1]));
    return cg_rank_of(s->metric == CG_DOT ? -sums[0] : sums[0]);
}

void cg_report_neighbour(const cg_search *search, ptrdiff_t at, int64_t rank, int64_t index) {
    const double score = rank == CG_NAN_RANK ? NAN : cg_score_of(rank);
    const double distance = search->metric == CG_EUCLIDEAN ? sqrt(score)
                            : search->metric == CG_DOT     ? 0 - score
                                                           : score;
    search->indices[at] = index;
    if (search->distance_type == CG_F32)
        ((float *)search->distances)[at] = (float)distance;
    else
        ((double *)search->distances)[at] = distance;
}
