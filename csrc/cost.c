/* Estimates a route's cycles. The figures are rough: they only rank routes, and size a team. */
#include "job.h"

/* Cycles for a byte, for an element, and for one step of a chain. */
static const double COPY = 0.03, FROM_MEMORY = 0.1, SHORT_RUNS = 0.3;
static const double CONVERT = 0.2, TRANSPOSE = 0.5, GATHER = 1;
static const double LATENCY = 4;
enum { TALL = 128 };
enum { MANY_POINTS = 128 }; /* with fewer, a product is done before a plan for it would be */

/* For one element of m, where the packed copy runs along m's rows. */
static double packing(const cg_matrix *m, ptrdiff_t rows, ptrdiff_t cols, const cg_kernel *kernel) {
    const ptrdiff_t size = cg_size_of(m->type);
    const bool along = cg_runs_along_rows(m, rows, cols);
    double cycles = (along ? m->col_stride : m->row_stride) == size ? COPY * (double)size : GATHER;
    if (!cg_holds(m, kernel->input))
        cycles += CONVERT;
    if (!along) /* no shuffle helps with the widest elements */
        cycles += (size == 16 ? GATHER : TRANSPOSE) / kernel->group;
    return cycles;
}

/* Two vector operations finish per cycle, if there are eight chains to choose from and enough to do
 * for each load. */
double cg_tile_cycles(const cg_problem *p, const cg_kernel *kernel) {
    const double vectors = (double)cg_ceil_div(p->n, kernel->lanes);
    const double least = LATENCY / (double)p->m / (cg_is_lone_tile(p, kernel) ? 3 : 1);
    const double step = kernel->parts * (vectors < 2 ? 0.7 : vectors / 2);
    return (double)cg_words(kernel, p->k) * (step < least ? least : step) + vectors;
}

double cg_dot_cycles(const cg_problem *p, const cg_kernel *kernel) {
    const double steps = (double)cg_words(kernel, p->k) / kernel->lanes + 1, n = (double)p->n;
    /* Adding up a result's lanes. In a stack, that also forgoes the kernel made for stacks. */
    const double ending =
        p->axes ? 6 : 1.5 + kernel->lanes * kernel->word * (kernel->word == 8 ? 0.047 : 0.023);
    if (!p->axes && cg_are_points(p->sum, p->n, p->k)) {
        const bool in_lanes = p->m >= MANY_POINTS && p->a.row_stride == p->k * kernel->word &&
                              p->out.row_stride == p->n * kernel->word;
        return n * (double)p->k * (in_lanes ? 1.5 / kernel->lanes : 1);
    }
    if (p->n == 1)
        return steps + ending;
    /* Groups of columns wait for their loads, the more so if each crosses a line of a tall a. Only
     * in float64 is a tile then any better. A partial strip takes as long as a whole one. */
    const bool crosses =
        kernel->isa == CG_AVX512 && p->sum == CG_F64 && p->m >= TALL && p->a.row_stride % CG_LINE;
    const double step = n * kernel->parts * (p->n <= CG_DOT_COLS ? 0.5 : crosses ? 1.1 : 0.75);
    const ptrdiff_t height = cg_dot_rows(p->n, kernel->parts, 12); /* the lower of two heights */
    return steps * step * (double)cg_round_up(p->m, height) / (double)p->m + n * ending;
}

double cg_estimate(const cg_route *route, const cg_problem *p, const cg_kernel *kernel,
                   const cg_machine *machine) {
    const double m = (double)p->m, n = (double)p->n, k = (double)p->k;
    const double a_bytes = m * k * (double)cg_size_of(p->a.type);
    double cycles = m * (route->dot ? cg_dot_cycles(p, kernel) : cg_tile_cycles(p, kernel));
    if (route->a != CG_IN_PLACE)
        cycles += m * k * packing(&p->a, p->m, p->k, kernel);
    if (route->b == CG_PRIVATE) {
        const cg_matrix columns = cg_transposed(p->b);
        cycles += k * n *
                  (route->dot ? packing(&columns, p->n, p->k, kernel)
                              : packing(&p->b, p->k, p->n, kernel));
    }
    const double out_bytes = m * n * (double)cg_size_of(p->out.type);
    const bool scatters = !route->direct && !cg_runs_along_rows(&p->out, p->m, p->n);
    if (!route->direct)
        cycles += 100 + m * n * (scatters ? GATHER : CONVERT);
    if (scatters && out_bytes > (double)machine->l2.size)
        cycles += SHORT_RUNS * out_bytes;
    const double bytes = a_bytes + k * n * (double)cg_size_of(p->b.type) + out_bytes;
    if (p->axes || bytes > (double)machine->l2.size)
        cycles += FROM_MEMORY * bytes;
    /* The loops take a's rows a few at a time, which down its columns are short runs of memory. */
    if (a_bytes > (double)machine->l2.size && cg_abs(p->a.col_stride) > CG_KIB)
        cycles += SHORT_RUNS * a_bytes;
    return cycles + 20;
}
