/* The other place where finished sums go: a search's sieve, and from there its shortlists. */
#ifndef CG_OUTPUT_SELECTION_H
#define CG_OUTPUT_SELECTION_H

#include "core/matrix.h"
#include "output/repeats.h"
#include "output/shortlist.h"

/* How hard a thread tries to make products tell points apart. It changes no answer. */
typedef enum {
    CG_PLAIN,
    CG_WARY,    /* lengths are taken from the queries' centre, and repeated points are left out */
    CG_PRECISE, /* the same in F64 */
} cg_care;

/* A query's side of the bounds: a score lies above `offset - scale * merit`, by at most
 * `scale * the point's slack + slack`. */
typedef struct {
    cg_shortlist list;
    double offset, scale, slack;
    enum {
        CG_BOUNDED,
        CG_UNBOUNDED, /* too long or too short for the products, which say nothing */
        CG_BLIND,     /* no point can score better than every other does */
    } kind;
} cg_seeker;

/* The places in which a query's points are sought: after the floor, and up to the limit. */
typedef struct {
    cg_place floor, limit;
} cg_range;

/* One thread's state, for one block of queries. */
typedef struct cg_selection {
    cg_clerk clerk;
    const cg_isa *isa;
    ptrdiff_t count; /* of queries */
    cg_seeker *seekers;
    cg_candidate *candidates;
    double *exact; /* the queries, padded */

    /* These follow from the care. */
    cg_care care;
    cg_type type;
    const cg_sieve *sieve;
    cg_rounding rounding;
    bool centred;
    double *centre;
    cg_matrix queries; /* in rows, as they are multiplied */
    void *bars;

    /* The product in hand. Its points start at `first_point`, and are its rows unless `across`.
     * Their squared lengths are in `squares`, or else come from `rows`. */
    ptrdiff_t first_point;
    bool across;
    const char *squares;
    cg_matrix rows;
    bool fetch_ahead; /* the kernel does not, so memory would idle while rows are measured */

    bool crowded; /* so many products passed the sieve last time that the bars may be far too low */
    cg_repeats repeats;
    cg_repeat spoiled; /* points that hold a NaN, which all score alike */
    cg_weights weights;
    void *values, *turned;
    cg_hits *hits;
} cg_selection;

/* Lays a selection out in `memory`, and returns the bytes that it takes; with NULL, only those. */
ptrdiff_t cg_lay_out_selection(cg_selection *s, char *memory, const cg_search *search,
                               const cg_search_plan *plan, const cg_isa *isa);
/* Starts on `count` queries, to find the clerk's k best points within each one's range. */
void cg_start_selection(cg_selection *s, ptrdiff_t first, ptrdiff_t count, const cg_range *ranges);
/* Takes the next degree of care, and keeps what has been found. */
void cg_take_more_care(cg_selection *s);
/* Takes the finished sums `c`: rows by cols of the product in hand, from (i, j) on. */
void cg_select(cg_selection *s, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows, ptrdiff_t cols,
               cg_matrix c);
/* Fills a blind query's list, which the products leave empty. */
void cg_select_blindly(cg_clerk *clerk, cg_shortlist *list);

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
CG_INLINE double cg_bar(const cg_seeker *seeker) {
    if (seeker->kind != CG_BOUNDED)
        return seeker->kind == CG_BLIND ? INFINITY : NAN;
    return (seeker->offset - cg_score_of(seeker->list.limit.rank)) / seeker->scale;
}

/* Queries whose products are turned at a time, where the points are the product's columns. */
enum { CG_TURNED_QUERIES = 32 };

#endif
