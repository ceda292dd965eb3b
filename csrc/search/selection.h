/* The consumer of a search's products: a filter, and behind it each query's candidates. */
#ifndef CG_SEARCH_SELECTION_H
#define CG_SEARCH_SELECTION_H

#include "core/consumer.h"
#include "core/matrix.h"
#include "search/candidates.h"
#include "search/repeats.h"

/* How hard a thread tries to make products tell points apart. It changes no answer. */
typedef enum {
    CG_UNCENTRED,
    CG_CENTRED, /* lengths are taken from the queries' centre, and repeated points are left out */
    CG_CENTRED_F64, /* the same in F64 */
} cg_precision;

/* A query's side of the bounds: a score lies above `offset - scale * merit`, by at most
 * `scale * the point's slack + slack`. */
typedef struct {
    cg_candidates list;
    double offset, scale, slack;
    enum {
        CG_BOUNDED,
        CG_UNBOUNDED, /* too long or too short for the products, which say nothing */
        CG_BLIND,     /* no point can score better than every other does */
    } kind;
} cg_query_state;

/* The places in which a query's points are sought: after the floor, and up to the limit. */
typedef struct {
    cg_place floor, limit;
} cg_range;

/* One thread's state, for one block of queries. */
typedef struct {
    cg_consumer consumer; /* first, so that its callback can find the rest */
    cg_collector collector;
    const cg_isa *isa;
    ptrdiff_t count; /* of queries */
    cg_query_state *states;
    cg_candidate *candidates;
    double *exact; /* the queries, padded */

    /* These follow from the precision. */
    cg_precision precision;
    cg_type type;
    const cg_search_loops *loops;
    cg_rounding rounding;
    bool centred;
    double *centre;
    cg_matrix queries; /* in rows, as they are multiplied */
    void *thresholds;

    /* The product in hand. Its points start at `first_point`, and are its rows unless `across`.
     * Their squared lengths are in `squares`, or else come from `rows`. */
    ptrdiff_t first_point;
    bool across;
    const char *squares;
    cg_matrix rows;

    bool crowded; /* so many products passed last time that the thresholds may be far too low */
    cg_repeats repeats;
    cg_repeat spoiled; /* points that hold a NaN, which all score alike */
    cg_point_bounds bounds;
    void *values, *turned;
    cg_hits *hits;
} cg_selection;

/* Lays a selection out in `memory`, and returns the bytes that it takes; with NULL, only those. */
ptrdiff_t cg_lay_out_selection(cg_selection *s, char *memory, const cg_search *search,
                               const cg_search_plan *plan, const cg_isa *isa);
/* Starts on `count` queries, to find the collector's k best points within each one's range. */
void cg_start_selection(cg_selection *s, ptrdiff_t first, ptrdiff_t count, const cg_range *ranges);
/* Takes the next degree of precision, and keeps what has been found. */
void cg_raise_precision(cg_selection *s);
/* The consumer's callback. */
cg_take_fn cg_select;
/* Fills a blind query's list, which the products leave empty. */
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

/* The merit under which a point cannot reach a query's limit. Without a limit it is NaN. */
CG_INLINE double cg_threshold(cg_metric metric, const cg_query_state *state) {
    if (state->kind != CG_BOUNDED)
        return state->kind == CG_BLIND ? INFINITY : NAN;
    return (state->offset - cg_score_of(metric, state->list.limit.rank)) / state->scale;
}

/* Queries whose products are turned at a time, where the points are the product's columns. */
enum { CG_TURNED_QUERIES = 32 };

#endif
