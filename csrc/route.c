/* Chooses a product's kernel, its path, and which way round to compute it. */
#include "job.h"

enum {
    /* Up to these sizes the set-up of any other path would show. A converted member is staged
     * whole and uses no grouped kernel, so it has to be smaller. */
    SMALL_SIDE = 128,
    SMALL_CONVERTED_WORK = 32 * 32 * 32,
    SCAN_SIDE = 32,      /* with fewer uses of each element, a scan costs more than it can save */
    GRAM_SIDE = 40,      /* below this the tiles on the diagonal are most of the work */
    PREPACKED_ROWS = 64, /* up to here a stays in L2 while prepacked panels stream past */
};

/* Rough cycles for one element. They only have to rank routes, and to size a team. */
static const double COPY = 0.03 /* a byte */, CONVERT = 0.2, TRANSPOSE = 0.5, GATHER = 1;
static const double FROM_MEMORY = 0.1 /* a byte */, SHORT_RUNS = 0.3 /* a byte */;

static bool is_small(const cg_problem *p, const cg_machine *machine) {
    if (p->m > SMALL_SIDE || p->n > SMALL_SIDE || p->k > SMALL_SIDE)
        return false;
    const double work = (double)(p->m * p->n * p->k) * (double)cg_reals_in(p->sum);
    if (!p->axes && work >= 2 * (double)cg_thread_work(machine, p->sum))
        return false; /* only the other paths can share one product among threads */
    if (!cg_holds(&p->a, p->sum) || !cg_holds(&p->b, p->sum))
        return work <= SMALL_CONVERTED_WORK;
    return p->k * p->n * cg_size_of(p->sum) <= machine->l1.size;
}

/* All values of the type lie in [-bound, bound). */
static double type_bound(cg_type type) {
    static const double bounds[] = {2,      0x1p7,  0x1p8,  0x1p15, 0x1p16,
                                    0x1p31, 0x1p32, 0x1p63, 0x1p64};
    return bounds[type];
}

static void bound_integers(cg_needs *needs, const cg_problem *p, double a, double b) {
    const double larger = a > b ? a : b;
    /* Modulo 2^16, the low 16 bits of the inputs are all that matter. */
    const bool short_result = cg_is_integer(p->out.type) && cg_size_of(p->out.type) <= 2;
    needs->input_bits = larger <= 0x1p15 || short_result ? 16 : larger <= 0x1p31 ? 32 : 64;
    needs->sums_fit_32 = p->sum == CG_I32 || (double)p->k * a * b < 0x1p31;
}

static const cg_kernel *choose_kernel(const cg_job *job, const cg_machine *machine, bool small) {
    const cg_problem *p = &job->problem;
    cg_needs needs = {.sum = p->sum, .fused = p->mode == CG_REPRODUCIBLE, .ungrouped = small};
    if (!cg_is_integer(p->sum))
        return cg_find_kernel(machine, &needs);
    needs.boolean = p->out.type == CG_BOOL;
    double a = type_bound(p->a.type), b = type_bound(p->b.type);
    bound_integers(&needs, p, a, b);
    const cg_kernel *kernel = cg_find_kernel(machine, &needs);
    if (small || kernel->group > 1 || cg_min(cg_min(p->m, p->n), p->k) < SCAN_SIDE)
        return kernel;
    const double enough = p->sum == CG_I32 ? 0x1p15 : 0x1p31;
    if (p->a.type != CG_BOOL)
        a = cg_scan(p, false, p->a.type, enough, kernel->lines, job->watch);
    if (p->b.type != CG_BOOL && a <= enough)
        b = cg_scan(p, true, p->b.type, enough, kernel->lines, job->watch);
    if (a > enough || b > enough) /* a scan that stopped early has proved nothing */
        return kernel;
    bound_integers(&needs, p, a, b);
    return cg_find_kernel(machine, &needs);
}

/* Cycles to pack one element of m, where the packed copy runs along m's rows. */
static double packing(const cg_matrix *m, ptrdiff_t rows, ptrdiff_t cols, const cg_kernel *kernel) {
    const ptrdiff_t size = cg_size_of(m->type);
    const bool along = cg_runs_along_rows(m, rows, cols);
    return ((along ? m->col_stride : m->row_stride) == size ? COPY * (double)size : GATHER) +
           (cg_holds(m, kernel->input) ? 0 : CONVERT) + (along ? 0 : TRANSPOSE / kernel->group);
}

/* Cycles of arithmetic for one row of the result. Two vector operations finish per cycle, if there
 * are eight chains to choose from and enough to do for each load. */
static double tile_cycles(const cg_problem *p, const cg_kernel *kernel) {
    const double vectors = (double)cg_ceil_div(p->n, kernel->lanes);
    const double step = kernel->parts * (vectors < 2 ? 0.7 : vectors / 2);
    return (double)cg_words(kernel, p->k) *
               (p->m < 4 && step < 4 / (double)p->m ? 4 / (double)p->m : step) +
           vectors;
}

static double dot_cycles(const cg_problem *p, const cg_kernel *kernel) {
    const double steps = (double)cg_words(kernel, p->k) / kernel->lanes + 1;
    return steps * (double)cg_max(p->n * kernel->parts, 2) / 2 + 6 * (double)p->n;
}

static bool suits_dot(const cg_problem *p, const cg_kernel *kernel) {
    const bool order_is_free = p->mode != CG_REPRODUCIBLE || cg_is_integer(p->sum);
    return order_is_free && p->n <= CG_DOT_COLS &&
           p->k >= (ptrdiff_t)kernel->lanes * kernel->group &&
           (cg_runs_along_rows(&p->a, p->m, p->k) || (kernel->group > 1 && p->m <= CG_DOT_COLS)) &&
           !p->b.panel_cols && dot_cycles(p, kernel) < tile_cycles(p, kernel);
}

static bool kernel_can_update_out(const cg_problem *p, const cg_kernel *kernel, bool dot) {
    return cg_holds(&p->out, kernel->sum) && p->scale == kernel->sum &&
           (dot || p->out.col_stride == cg_size_of(kernel->sum)) && cg_has_one_alpha(p) &&
           cg_is_real(p->scale, p->alpha.data) && cg_is_real(p->scale, p->beta);
}

static void supply_dot(cg_route *route, const cg_problem *p, const cg_kernel *kernel) {
    const bool bits = kernel->input == CG_BOOL;
    const bool a_loads = kernel->dots[p->a.type] || cg_holds(&p->a, kernel->input);
    const bool a_ready =
        a_loads && !p->a.swapped && !p->a.conjugate && p->a.col_stride == cg_size_of(p->a.type);
    const bool b_ready = cg_holds(&p->b, kernel->input) && p->b.row_stride == cg_size_of(p->b.type);
    route->a = a_ready && !bits ? CG_IN_PLACE : CG_PRIVATE;
    route->b = b_ready && !bits ? CG_IN_PLACE : CG_PRIVATE;
}

/* Whether a walk with this stride spreads over most of L1's sets, and a block of it fits in L2. */
static bool spreads(ptrdiff_t stride) {
    stride = cg_abs(stride);
    return stride <= 2 * CG_LINE || (stride <= 2 * CG_KIB && stride % (4 * CG_LINE));
}

/* Whether the blocked loops had better read a, of the kernel's own type, where it lies. */
static bool a_can_stay(const cg_problem *p, const cg_kernel *kernel, const cg_machine *machine) {
    const ptrdiff_t way = machine->l1.size / cg_max(machine->l1.ways, 1);
    const ptrdiff_t row_bytes = p->n * kernel->word, stride = cg_abs(p->a.col_stride);
    if (stride == kernel->word) /* rows that fall in one set push each other out of L1 */
        return p->n <= 4 * (ptrdiff_t)kernel->nr ||
               (row_bytes <= 2 * CG_KIB && p->a.row_stride % way);
    /* A strip now takes a line for every step, and L1 holds those only if they spread over it. */
    return row_bytes <= 2 * CG_KIB && spreads(stride);
}

static void supply_tiles(cg_route *route, const cg_problem *p, const cg_job *job,
                         const cg_machine *machine) {
    const cg_kernel *kernel = job->kernel;
    const cg_matrix *b = &p->b;

    const bool a_ready = kernel->group == 1 && cg_holds(&p->a, kernel->input);
    const bool b_ready =
        kernel->group == 1 && cg_holds(b, kernel->input) && b->col_stride == kernel->word;
    const bool prepacked = b_ready && b->panel_cols == kernel->nr && !b->panel_phase;
    const ptrdiff_t few_rows =
        prepacked ? PREPACKED_ROWS : cg_thresholds(machine, p->sum).pack_rows - 1;
    if (route->path == CG_BLOCKED && !job->strassen && p->m <= few_rows &&
        p->n > 2 * (ptrdiff_t)kernel->nr && cg_runs_along_rows(b, p->k, p->n))
        route->path = CG_THIN;
    const bool blocked = route->path == CG_BLOCKED;
    const bool b_stays = b_ready && !b->panel_cols;
    route->stream = route->path == CG_THIN && !prepacked;
    const bool a_stays = blocked ? job->strassen || a_can_stay(p, kernel, machine)
                                 : !route->stream || (p->m == 1 && p->a.col_stride == kernel->word);
    const bool b_is_narrow = cg_abs(b->row_stride) <= 2 * CG_LINE && p->m <= 4 * few_rows;
    route->a = a_ready && a_stays ? CG_IN_PLACE : CG_PRIVATE;
    route->b = prepacked                              ? CG_PREPACKED
               : b_stays && (!blocked || b_is_narrow) ? CG_IN_PLACE
                                                      : CG_PRIVATE;
}

static double estimate(const cg_route *route, const cg_problem *p, const cg_kernel *kernel,
                       const cg_machine *machine) {
    const double m = (double)p->m, n = (double)p->n, k = (double)p->k;
    const double a_bytes = m * k * (double)cg_size_of(p->a.type);
    double cycles = m * (route->dot ? dot_cycles(p, kernel) : tile_cycles(p, kernel));
    if (route->a != CG_IN_PLACE)
        cycles += m * k * packing(&p->a, p->m, p->k, kernel);
    if (route->b == CG_PRIVATE) {
        const cg_matrix columns = cg_transposed(p->b);
        cycles += k * n *
                  (route->dot ? packing(&columns, p->n, p->k, kernel)
                              : packing(&p->b, p->k, p->n, kernel));
    }
    if (!route->direct)
        cycles += 100 + m * n * (cg_runs_along_rows(&p->out, p->m, p->n) ? CONVERT : GATHER);
    const double bytes =
        a_bytes + k * n * (double)cg_size_of(p->b.type) + m * n * (double)cg_size_of(p->out.type);
    if (p->axes || bytes > (double)machine->l2.size)
        cycles += FROM_MEMORY * bytes;
    /* The loops take a's rows a few at a time, which down its columns are short runs of memory. */
    if (a_bytes > (double)machine->l2.size && cg_abs(p->a.col_stride) > CG_KIB)
        cycles += SHORT_RUNS * a_bytes;
    return cycles + 20;
}

static cg_route route_for(const cg_problem *p, const cg_job *job, const cg_machine *machine,
                          bool small) {
    const cg_kernel *kernel = job->kernel;
    cg_route route = {.path = small ? CG_SMALL : CG_BLOCKED,
                      .dot = !job->strassen && suits_dot(p, kernel)};
    route.direct = kernel_can_update_out(p, kernel, route.dot);
    if (route.dot)
        supply_dot(&route, p, kernel);
    else
        supply_tiles(&route, p, job, machine);
    route.cycles = estimate(&route, p, kernel, machine);
    return route;
}

static bool can_mirror(const cg_problem *p) {
    if (p->n < GRAM_SIDE || !cg_is_gram(p) || !cg_has_one_alpha(p) || p->bias.data ||
        !cg_equals(p->scale, p->beta, 0))
        return false;
    /* A conjugated mirror image would give an imaginary zero the other sign. */
    return p->a.conjugate == p->b.conjugate ||
           (p->mode != CG_REPRODUCIBLE && cg_is_real(p->scale, p->alpha.data));
}

/* Whether a small product that the kernel takes as it lies can gain nothing by transposition. */
static bool is_wide_enough(const cg_problem *p) {
    return 2 * p->n > p->m;
}

const cg_kernel *cg_kernel_without_plan(const cg_problem *p, const cg_machine *machine) {
    const cg_type type = p->sum;
    if (p->axes || p->bias.data || p->activation || (type != CG_F32 && type != CG_F64) ||
        !cg_holds(&p->a, type) || !cg_holds(&p->b, type) || !cg_holds(&p->out, type) ||
        !cg_has_one_alpha(p) || p->b.panel_cols || p->b.col_stride != cg_size_of(type) ||
        p->out.col_stride != cg_size_of(type) || !is_wide_enough(p) || !is_small(p, machine) ||
        cg_is_empty_sum(p))
        return NULL;
    const cg_kernel *kernel =
        cg_find_kernel(machine, &(cg_needs){.sum = type, .fused = p->mode == CG_REPRODUCIBLE});
    return suits_dot(p, kernel) ? NULL : kernel;
}

void cg_choose_route(cg_job *job, const cg_machine *machine) {
    cg_problem *p = &job->problem;
    job->members = cg_count_members(p);
    job->transposed = false;
    if (cg_is_empty_sum(p)) {
        job->kernel = choose_kernel(job, machine, true);
        job->route = (cg_route){.path = CG_SCALE, .cycles = 100 + (double)p->m * (double)p->n};
        return;
    }
    const bool small = !job->strassen && is_small(p, machine);
    job->kernel = choose_kernel(job, machine, small);
    job->route = route_for(p, job, machine, small);
    const bool ideal =
        small && job->route.direct && job->route.b == CG_IN_PLACE && is_wide_enough(p);
    if (!ideal && !p->b.panel_cols && !job->strassen) {
        cg_transpose(p);
        const cg_route other = route_for(p, job, machine, small);
        job->transposed = other.cycles < job->route.cycles;
        if (job->transposed)
            job->route = other;
        else
            cg_transpose(p);
    }
    if (job->route.path == CG_BLOCKED && !job->strassen && can_mirror(p)) {
        job->route.gram = true;
        job->route.cycles *= 0.6;
    }
}
