/* Each row of a complex a is two real rows, and so is each row of out. A real b multiplies both
 * alike. For a complex b, the same holds of the transposed product. */
#include "plan/parts.h"

#include "plan/route.h"

/* Mode "reproducible" prescribes the products with the imaginary zeros too. */
static bool has_parts(const cg_problem *p) {
    return cg_is_complex(p->a.type) != cg_is_complex(p->b.type) && !cg_has_fixed_runs(p) &&
           !p->a.conjugate && !p->b.conjugate && !p->b.quantised && !p->bias.data &&
           cg_has_one_alpha(p) && cg_is_real(p->scale, p->alpha.data) &&
           cg_is_real(p->scale, p->beta) && !cg_has_scattered_input(p) &&
           !cg_is_scattered(&p->out) && p->operation == CG_SUM_OF_PRODUCTS;
}

/* Returns whether the parts are evenly spaced, so that m stays an ordinary matrix. */
static bool double_rows(cg_matrix *m, ptrdiff_t rows, ptrdiff_t cols, cg_extent row_axes[3],
                        cg_extent col_axes[2]) {
    const ptrdiff_t part = cg_size_of(m->type) / 2;
    const bool even = m->row_stride == 2 * part;
    if (!even) {
        row_axes[0] = (cg_extent){2, part};
        row_axes[1] = (cg_extent){rows, m->row_stride};
        col_axes[0] = (cg_extent){cols, m->col_stride};
        row_axes[2] = col_axes[1] = (cg_extent){0};
        m->row_axes = row_axes;
        m->col_axes = col_axes;
    }
    m->type = cg_real_of(m->type);
    m->row_stride = part;
    m->panel_cols *= 2;
    m->panel_phase *= 2;
    return even;
}

static double cycles_of(const cg_problem *p, const cg_machine *machine) {
    return cg_choose_route(p, cg_bounds_of_types(p), machine).cycles;
}

void cg_view_parts(cg_problem *p, cg_axis *axes, cg_part_axes *room, const cg_machine *machine) {
    if (!has_parts(p))
        return;
    cg_problem real = *p;
    const bool flipped = cg_is_complex(p->b.type);
    if (flipped)
        cg_transpose(&real, axes);
    const bool even = double_rows(&real.a, real.m, real.k, room->rows[0], room->cols[0]);
    double_rows(&real.out, real.m, real.n, room->rows[1], room->cols[1]);
    real.m *= 2;
    real.sum = real.scale = real.alpha.type = cg_real_of(p->sum);
    if (flipped)
        cg_transpose(&real, axes);
    if ((even || !flipped || !p->b.panel_cols) && cycles_of(&real, machine) < cycles_of(p, machine))
        *p = real;
}
