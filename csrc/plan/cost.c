/* Estimates a route's cycles, from the machine's table of costs. */
#include "plan/cost.h"

#include <math.h>

/* For one element of m, which becomes `type` in a copy that runs along m's rows. */
static double packing(const cg_matrix *m, ptrdiff_t rows, ptrdiff_t cols, cg_type type,
                      const cg_kernel *kernel, const cg_costs *costs) {
    const ptrdiff_t size = cg_size_of(m->type);
    const bool along = cg_runs_along_rows(m, rows, cols);
    const bool dense = (along ? m->col_stride : m->row_stride) == size;
    double cycles = dense ? costs->copy * (double)size : costs->gather;
    if (!cg_holds(m, type))
        cycles += costs->convert;
    if (!along) /* no shuffle helps with the widest elements */
        cycles += (m->type == CG_C128 ? costs->gather : costs->transpose) / kernel->group;
    return cycles;
}

/* This and the next estimate one row. The vector units are busy if there are enough chains to
 * choose from, and enough to do for each load. */
static double tile_cycles(const cg_problem *p, const cg_kernel *kernel, const cg_costs *costs) {
    const double vectors = (double)cg_ceil_div(p->n, kernel->lanes);
    const double least =
        costs->latency / (double)p->m / (cg_is_lone_tile(p, kernel) ? costs->lone_gain : 1);
    const double step =
        kernel->parts * (vectors < 2 ? costs->lone_vector_step : vectors * costs->vector_step);
    return (double)cg_words(kernel, p->k) * (step < least ? least : step) + vectors;
}

static double dot_cycles(const cg_problem *p, const cg_kernel *kernel, const cg_costs *costs) {
    const double steps = (double)cg_words(kernel, p->k) / kernel->lanes + 1, n = (double)p->n;
    const double end_byte =
        kernel->word == sizeof(double) ? costs->dot_end_byte8 : costs->dot_end_byte;
    const double ending =
        p->axes ? costs->stack_dot_end : costs->dot_end + kernel->lanes * kernel->word * end_byte;
    if (!p->axes && cg_are_points(p->sum, p->n, p->k)) {
        const bool in_lanes = p->m >= costs->many_points &&
                              p->a.row_stride == p->k * kernel->word &&
                              p->out.row_stride == p->n * kernel->word;
        return n * (double)p->k * (in_lanes ? costs->point_step / kernel->lanes : 1);
    }
    if (p->n == 1)
        return steps + ending;
    /* Groups of columns wait for their loads, the more so if each crosses a line of a tall a. Only
     * in float64 is a tile then any better. A partial strip takes as long as a whole one. */
    const bool crosses =
        p->sum == CG_F64 && p->m >= costs->crossing_rows && p->a.row_stride % CG_LINE;
    const double step = p->n == cg_dot_width(p->n, kernel->parts) ? costs->dot_step
                        : crosses                                 ? costs->crossing_dot_step
                                                                  : costs->grouped_dot_step;
    const ptrdiff_t height = cg_dot_rows(p->n, kernel->parts, CG_FEWEST_DOT_SUMS);
    return steps * (n * kernel->parts * step) * (double)cg_round_up(p->m, height) / (double)p->m +
           n * ending;
}

static double tall_cycles(const cg_problem *p, const cg_kernel *kernel, const cg_costs *costs) {
    const double steps = (double)cg_ceil_div(p->k, cg_max(kernel->lanes / cg_max(p->m, p->n), 1));
    return steps * fmax(costs->tall_step / (double)p->m, costs->tall_row) + costs->tall_end;
}

/* Each multiply-add takes a load, which counts as a cycle. */
double cg_across_cycles(const cg_route *route, const cg_problem *p, const cg_costs *costs) {
    const cg_kernel *kernel = route->kernel;
    const double a = (double)(p->m * p->k), b = (double)(p->k * p->n), out = (double)(p->m * p->n);
    const double staged =
        a * (route->a == CG_PACKED) + b * (route->b == CG_PACKED) + out * !route->direct;
    return out * (double)p->k / cg_terms_at_once(kernel) + staged * costs->transpose +
           (a + b + out) * kernel->word * costs->from_memory;
}

double cg_estimate(const cg_route *route, const cg_problem *p, const cg_machine *machine) {
    const cg_kernel *kernel = route->kernel;
    const cg_costs *costs = &machine->arch->costs;
    const double m = (double)p->m, n = (double)p->n, k = (double)p->k;
    const double a_bytes = m * k * (double)cg_size_of(p->a.type);
    double cycles = m * (route->form == CG_FORM_DOT    ? dot_cycles
                         : route->form == CG_FORM_TALL ? tall_cycles
                                                       : tile_cycles)(p, kernel, costs);
    if (route->a != CG_IN_PLACE)
        cycles += m * k * packing(&p->a, p->m, p->k, kernel->a.type, kernel, costs);
    if (p->b.quantised) {
        cycles += k * n * costs->expand;
    } else if (route->b == CG_PACKED) {
        const cg_matrix columns = cg_transposed(p->b);
        cycles += k * n *
                  (route->form == CG_FORM_DOT
                       ? packing(&columns, p->n, p->k, kernel->b.type, kernel, costs)
                       : packing(&p->b, p->k, p->n, kernel->b.type, kernel, costs));
    }
    const double out_bytes = m * n * (double)cg_size_of(p->out.type);
    const bool scatters = !route->direct && !cg_runs_along_rows(&p->out, p->m, p->n);
    if (!route->direct)
        cycles += costs->epilogue + m * n * (scatters ? costs->gather : costs->convert);
    if (scatters && out_bytes > (double)machine->l2.size)
        cycles += costs->short_runs * out_bytes;
    const double b_bytes =
        k * n * (p->b.quantised ? p->b.quantised->bits / 8.0 : (double)cg_size_of(p->b.type));
    const double bytes = a_bytes + b_bytes + out_bytes;
    if (p->axes || bytes > (double)machine->l2.size)
        cycles += costs->from_memory * bytes;
    /* No kernel fetches a scattered operand ahead. */
    if (cg_has_scattered_input(p) && bytes > (double)machine->l2.size)
        cycles += costs->from_memory *
                  ((cg_is_scattered(&p->a) ? a_bytes : 0) + (cg_is_scattered(&p->b) ? b_bytes : 0));
    /* The loops take a's rows a few at a time, which down its columns are short runs of memory. */
    if (a_bytes > (double)machine->l2.size && cg_abs(p->a.col_stride) > costs->far_stride)
        cycles += costs->short_runs * a_bytes;
    return cycles + costs->call;
}
