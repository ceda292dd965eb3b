/* The consumer of a search's sums: a filter, and behind it each query's candidates. */
#ifndef CG_SEARCH_SELECTION_H
#define CG_SEARCH_SELECTION_H

#include "core/consumer.h"
#include "search/candidates.h"
#include "search/repeats.h"

/* How hard a thread tries to make the sums tell points apart. It changes no answer. */
typedef enum {
    CG_IN_BYTES,
    CG_UNCENTRED,
    CG_CENTRED, /* lengths are taken from the queries' centre, and repeated points are left out */
    CG_CENTRED_F64, /* the same in F64 */
} cg_precision;

/* What the queries are prepared for. In bytes, that may differ from one part to the next. */
typedef struct {
    cg_precision precision;
    const struct cg_centre *centre; /* that the points have lost before they were rounded */
    /* NULL for the planner's choice, the one with short sums, or one for quantised points. */
    const cg_kernel *kernel;
    bool across; /* in bytes: the queries may be a product's rows, so they get no panels */
} cg_filter;

/* A query's side of the bounds: a score lies above `offset - scale * merit`, by at most
 * `scale * the point's slack + slack`. rounding.c says what bytes add to that. */
typedef struct {
    cg_candidates list;
    double offset, scale, slack;
    double weight, length, error;
    enum {
        CG_BOUNDED,
        CG_UNBOUNDED, /* too long or too short for the products, which say nothing */
        CG_BLIND,     /* no point can score better than every other does */
    } kind;
} cg_query_state;

/* The places in which a query's points are sought: after the floor, and up to the limit. */
typedef struct {
    cg_place floor, limit;
    ptrdiff_t reported; /* neighbours, in earlier rounds */
} cg_range;

/* The points whose sums are being made. Those are their rows, or with `across` their columns. */
typedef struct {
    cg_batch batch;
    bool across;
    bool masked; /* the batch holds points that the mask leaves out */
    /* Their sides, if they have been rounded. Else their squared lengths, if those are known. Else
     * the rows from which those come. */
    const cg_sides *sides;
    const char *squares;
    cg_matrix rows;
    cg_rounder rounder; /* in bytes: how the points were rounded, or else what is in doubt */
} cg_in_hand;

/* One thread's state, for one block of queries. */
typedef struct {
    cg_consumer consumer; /* first, so that its callback can find the rest */
    cg_collector collector;
    const cg_search *search;
    const cg_search_plan *plan;
    const cg_machine *machine;
    ptrdiff_t count; /* of queries */
    cg_query_state *states;
    cg_candidate *candidates;
    double *exact; /* the queries, padded */

    /* These follow from the filter. */
    cg_filter filter;
    bool prepared;
    cg_type type; /* of the merits */
    const cg_typed_loops *loops;
    cg_rounding rounding;
    bool centred;
    double *centre;
    cg_matrix queries;   /* d by count, as they are multiplied */
    char *rows, *panels; /* the room for those */
    void *thresholds;
    float *weights;
    cg_byte_weights heaviest;

    cg_in_hand points;
    ptrdiff_t seen; /* points so far */
    bool crowded;   /* so many sums passed last time that the thresholds may be far too low */
    cg_repeats repeats;
    cg_repeat spoiled; /* points that hold a NaN, which all score alike */
    cg_point_bounds bounds;
    bool alike; /* they hold what a distance gives every point */
    cg_sides sides;
    void *values, *turned;
    cg_hits *hits;
} cg_selection;

/* Lays a selection out in `memory`, and returns the bytes that it takes; with NULL, only those. */
ptrdiff_t cg_lay_out_selection(cg_selection *s, char *memory, const cg_search *search,
                               const cg_search_plan *plan, const cg_machine *machine);
/* Reads `count` queries, from `first` on, into `exact`. */
void cg_load_queries(cg_selection *s, ptrdiff_t first, ptrdiff_t count);
/* The j-th of those, as it is scored. */
cg_query cg_query_at(const cg_selection *s, ptrdiff_t j);
/* Starts on `count` queries, to find the collector's k best points within each one's range. */
void cg_start_selection(cg_selection *s, ptrdiff_t first, ptrdiff_t count, const cg_range *ranges);
/* Prepares them for a filter, unless they are. What has been found stays. */
void cg_use_filter(cg_selection *s, cg_filter filter);
/* The consumer's callback. */
cg_take_fn cg_select;
/* The same for sums of the points in hand, from the `first` on, that no product has made. */
void cg_select_sums(cg_selection *s, ptrdiff_t first, ptrdiff_t count, cg_matrix sums);
/* Scores each query directly against a batch, in place of any filter. */
void cg_select_directly(cg_selection *s, const cg_batch *batch);
/* Fills a blind query's list, which the others leave empty. */
void cg_select_blindly(cg_collector *collector, cg_candidates *list);

/* Element i of an array of the selection's type. */
CG_INLINE double cg_value_at(const cg_type type, const void *values, ptrdiff_t i) {
    return type == CG_F32 ? ((const float *)values)[i] : ((const double *)values)[i];
}

CG_INLINE void cg_set_value(const cg_type type, void *values, ptrdiff_t i, double value) {
    if (type == CG_F32)
        ((float *)values)[i] = (float)value;
    else
        ((double *)values)[i] = value;
}

/* The metric's sum over two vectors of the search's width, as the rerank adds it. */
CG_INLINE double cg_sum_directly(const cg_selection *s, cg_metric metric, const double *x,
                                 const double *y) {
    double sums[2];
    s->collector.reranker.loops->f64.score[metric](sums, x, (const char *)y, s->search->d);
    return sums[0];
}

CG_INLINE bool cg_is_jaccard(cg_metric metric) {
    return metric == CG_JACCARD || metric == CG_BIT_JACCARD;
}

/* Sets the merit under which a point cannot reach the j-th query's limit. Without a limit it is
 * NaN.
 *
 * Sets of sizes a and b, with x members in one alone, are at a Jaccard distance of at most t if
 * -x + w b >= -w a, with w = t / (2 - t). A slightly larger weight makes up for F32's rounding. */
CG_INLINE void cg_set_threshold(const cg_type type, cg_selection *s, ptrdiff_t j) {
    const cg_query_state *state = &s->states[j];
    const cg_metric metric = s->plan->metric;
    const double limit = cg_score_of(metric, state->list.limit.rank);
    double threshold = (state->offset - limit) / state->scale;
    if (cg_is_jaccard(metric)) {
        s->weights[j] = (float)(limit < 1 ? limit / (2 - limit) : 1) * (1 + 0x1p-20F);
        threshold = -s->weights[j] * state->list.query.square;
    }
    if (state->kind != CG_BOUNDED)
        threshold = state->kind == CG_BLIND ? INFINITY : NAN;
    /* A sum of differences may overflow where the score does not. */
    else if (cg_is_distance(s->plan->operation) && limit > s->rounding.huge)
        threshold = NAN;
    cg_set_value(type, s->thresholds, j, threshold);
}

/* Queries whose sums are turned at a time, where the points are the product's columns. */
enum { CG_TURNED_QUERIES = 32 };

#endif
