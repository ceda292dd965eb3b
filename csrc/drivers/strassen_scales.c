/* Strassen's method adds rows of a to other rows, and columns of b to other columns. Scaled to like
 * norms first, by powers of two that round nothing, a small one loses no digits to a large one. */
#include "drivers/strassen_scales.h"

#include <math.h>

static void put(char *vector, cg_type type, ptrdiff_t index, double value) {
    const cg_scalar scalar = cg_scalar_of(type, value);
    const ptrdiff_t parts = cg_reals_in(type), size = cg_size_of(cg_real_of(type));
    for (ptrdiff_t part = 0; part < parts; part++)
        memcpy(vector + (index * parts + part) * size, &scalar, (size_t)size);
}

/* Exponents are rounded relative to the first line. Fixed thresholds would part lines of nearly one
 * size by a factor of two, whenever that size lay at a threshold. */
static void scale_lines(char *in, char *back, cg_type type, const double *sizes, ptrdiff_t count) {
    double first = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        first = first > 0 ? first : sizes[i];
        const double power =
            sizes[i] > 0 ? ldexp(1, ilogb(first) + ilogb(M_SQRT2 * sizes[i] / first)) : 0;
        put(in, type, i, power > 0 ? 1 / power : 0);
        put(back, type, i, power);
    }
}

/* A sum of eight positive blocks is eight times as large as one, and with mixed signs only three
 * times. So each term of the product gets a sign, the same in every call, that follows no pattern.
 */
static double sign_of_term(ptrdiff_t term) {
    const uint64_t odd = 0x9e3779b97f4a7c15U, spread = (uint64_t)term * odd;
    return ((spread ^ spread >> 32) * odd) >> 63 ? -1 : 1;
}

cg_scales cg_make_scales(const cg_problem *p, const double *sizes, char *room) {
    const ptrdiff_t rows = p->m * cg_size_of(p->sum), both = rows + p->n * cg_size_of(p->sum);
    const cg_scales scales = {room, room + rows, room + both, room + both + rows, room + 2 * both};
    scale_lines(scales.rows, scales.rows_back, p->sum, sizes, p->m);
    scale_lines(scales.cols, scales.cols_back, p->sum, sizes + p->m, p->n);
    for (ptrdiff_t term = 0; term < p->k; term++)
        put(scales.terms, p->sum, term, sign_of_term(term));
    return scales;
}
