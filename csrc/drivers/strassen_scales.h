/* The factors by which Strassen's method scales a product's rows, columns and terms. */
#ifndef CG_DRIVERS_STRASSEN_SCALES_H
#define CG_DRIVERS_STRASSEN_SCALES_H

#include "core/views.h"

/* Vectors of the sums' type. Both parts of a complex element hold the same real factor. */
typedef struct {
    char *rows, *cols;           /* of a and of b, on the way in */
    char *rows_back, *cols_back; /* of the result, on the way out */
    char *terms;                 /* a sign, which both a and b take */
} cg_scales;

CG_INLINE ptrdiff_t cg_scales_bytes(const cg_problem *p) {
    return cg_round_up((2 * (p->m + p->n) + p->k) * cg_size_of(p->sum), CG_LINE);
}

/* Makes them in `room`, from the sizes that cg_least_overlap has found. */
cg_scales cg_make_scales(const cg_problem *p, const double *sizes, char *room);

#endif
