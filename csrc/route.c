/* Chooses a product's kernel, its path, and which way round to compute it. */
#include "job.h"

enum {
    /* Up to these sizes the set-up of any other path would show. A converted member is staged
     * whole and uses no grouped kernel, so it has to be smaller. */
    SMALL_SIDE = 128,
    SMALL_CONVERTED_WORK = 32 * 32 * 32,
    SCAN_SIDE = 32, /* with fewer uses of each element, a scan costs more than it can save */
    GRAM_SIDE = 40, /* below this the tiles on the diagonal are most of the work */
    DOT_COLS = 16,  /* with more, a tile wins even if b has to be transposed for it */
    SHALLOW = 24, /* a tile can follow so many rows of b, and spares the streaming kernel's sums */
    SHORT_STRIP = 64, /* so many lines fit in L1, at any stride that does not favour a few sets */
    PREPACKED_ROWS = 64, /* up to here a stays in L2 while prepacked panels stream past */
};

/* Rough cycles for one element. They only have to rank routes, and to size a team. */
static const double COPY = 0.03 /* a byte */, CONVERT = 0.2, TRANSPOSE = 0.5, GATHER = 1;
static const double LATENCY = 4; /* of a step in a chain */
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

/* Short lines across k are grouped element by element, which costs more
 * than so few rows and columns can repay. */
static bool too_narrow_to_group(const cg_problem *p) {
    const ptrdiff_t least = p->out.type == CG_BOOL ? 8 : 16;
    const bool a_across = !cg_runs_along_rows(&p->a, p->m, p->k);
    const bool b_across = cg_runs_along_rows(&p->b, p->k, p->n);
    return p->m < least && p->n < least && (a_across || b_across);
}

static const cg_kernel *choose_kernel(const cg_job *job, const cg_machine *machine, bool small) {
    const cg_problem *p = &job->problem;
    cg_needs needs = {.sum = p->sum, .fused = p->mode == CG_REPRODUCIBLE, .ungrouped = small};
    if (!cg_is_integer(p->sum))
        return cg_find_kernel(machine, &needs);
    needs.boolean = p->out.type == CG_BOOL;
    needs.ungrouped |= too_narrow_to_group(p);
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
           (cg_holds(m, kernel->input) ? 0 : CONVERT) +
           (along ? 0 : (size == 16 ? GATHER : TRANSPOSE) / kernel->group);
}

/* Cycles of arithmetic for one row of the result. Two vector operations finish per cycle, if there
 * are eight chains to choose from and enough to do for each load. */
static double tile_cycles(const cg_problem *p, const cg_kernel *kernel) {
    const double vectors = (double)cg_ceil_div(p->n, kernel->lanes), least = LATENCY / (double)p->m;
    const double step = kernel->parts * (vectors < 2 ? 0.7 : vectors / 2);
    return (double)cg_words(kernel, p->k) * (step < least ? least : step) + vectors;
}

/* The same for the dot kernel, which loads more, and has to add up the lanes of every result. */
static double dot_cycles(const cg_problem *p, const cg_kernel *kernel) {
    const double steps = (double)cg_words(kernel, p->k) / kernel->lanes + 1, n = (double)p->n;
    const double step = p->n == 1 ? 1 : n * kernel->parts * (p->n > CG_DOT_COLS ? 0.75 : 0.5);
    const ptrdiff_t height = cg_dot_rows(cg_dot_width(p->n, kernel->parts), kernel->parts);
    const double idle = p->n == 1 ? 1 : (double)cg_round_up(p->m, height) / (double)p->m;
    return steps * step * idle + n * (p->axes ? 6 : 2.5 + 0.4 * kernel->lanes);
}

static bool may_use_dot(const cg_problem *p, const cg_kernel *kernel) {
    if (p->n > DOT_COLS || p->b.panel_cols ||
        (p->mode == CG_REPRODUCIBLE && !cg_is_integer(p->sum)))
        return false;
    const bool whole_words = kernel->group == 1 && cg_holds(&p->a, kernel->input);
    if (p->k < (ptrdiff_t)kernel->lanes * kernel->group && !whole_words)
        return false;
    return cg_runs_along_rows(&p->a, p->m, p->k) || p->m <= CG_DOT_COLS;
}

static bool dot_beats_tiles(const cg_problem *p, const cg_kernel *kernel) {
    return may_use_dot(p, kernel) && dot_cycles(p, kernel) < tile_cycles(p, kernel);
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
    if (p->k <= machine->l1.ways || (p->k <= SHORT_STRIP && stride % (4 * CG_LINE)))
        return true;
    return row_bytes <= 2 * CG_KIB && spreads(stride);
}

/* For a b that is ready for the kernel: whether the blocked loops had better read it where it lies.
 */
static bool b_can_stay(const cg_problem *p, ptrdiff_t few_rows) {
    const bool narrow = cg_abs(p->b.row_stride) <= 2 * CG_LINE;
    return narrow ? p->m <= 4 * few_rows : p->m <= few_rows && p->k <= SHALLOW;
}

static void supply_tiles(cg_route *route, const cg_problem *p, const cg_job *job,
                         const cg_machine *machine) {
    const cg_kernel *kernel = job->kernel;
    const cg_matrix *b = &p->b;
    const bool a_ready = kernel->group == 1 && cg_holds(&p->a, kernel->input);
    const bool b_ready =
        kernel->group == 1 && cg_holds(b, kernel->input) && b->col_stride == kernel->word;
    const bool prepacked = b_ready && b->panel_cols == kernel->nr && !b->panel_phase;
    const ptrdiff_t few_rows = cg_thresholds(machine, p->sum).pack_rows - 1;
    const bool thin =
        prepacked ? p->m <= PREPACKED_ROWS
                  : p->m <= few_rows && p->k > SHALLOW * cg_max(p->m * kernel->parts / 4, 1);
    if (route->path == CG_BLOCKED && !job->strassen && thin && p->n > 2 * (ptrdiff_t)kernel->nr &&
        cg_runs_along_rows(b, p->k, p->n))
        route->path = CG_THIN;
    route->stream = route->path == CG_THIN && !prepacked;

    bool a_stays = true, b_stays = !b->panel_cols;
    if (route->path == CG_BLOCKED) {
        a_stays = job->strassen || a_can_stay(p, kernel, machine);
        b_stays &= b_can_stay(p, few_rows);
    } else if (route->stream) {
        a_stays = p->m == 1 && p->a.col_stride == kernel->word;
    }
    route->a = a_ready && a_stays ? CG_IN_PLACE : CG_PRIVATE;
    route->b = prepacked ? CG_PREPACKED : b_ready && b_stays ? CG_IN_PLACE : CG_PRIVATE;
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

static cg_route route_with(const cg_problem *p, const cg_job *job, const cg_machine *machine,
                           bool small, bool dot) {
    cg_route route = {.path = small ? CG_SMALL : CG_BLOCKED, .dot = dot};
    route.direct = kernel_can_update_out(p, job->kernel, dot);
    if (dot)
        supply_dot(&route, p, job->kernel);
    else
        supply_tiles(&route, p, job, machine);
    route.cycles = estimate(&route, p, job->kernel, machine);
    return route;
}

static cg_route route_for(const cg_problem *p, const cg_job *job, const cg_machine *machine,
                          bool small) {
    const cg_route tiled = route_with(p, job, machine, small, false);
    if (job->strassen || !may_use_dot(p, job->kernel))
        return tiled;
    const cg_route dot = route_with(p, job, machine, small, true);
    return dot.cycles < tiled.cycles ? dot : tiled;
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
    return dot_beats_tiles(p, kernel) ? NULL : kernel;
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
