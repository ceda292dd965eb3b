/* Chooses a product's path, how its operands reach the kernel, and which way round to compute it.
 */
#include "job.h"

enum {
    /* Up to these sizes the set-up of any other path would show. A converted member is staged
     * whole and uses no grouped kernel, so it has to be smaller. */
    SMALL_SIDE = 128,
    SMALL_CONVERTED_WORK = 32 * 32 * 32,
    SLIGHT_WORK = 16 * 1024,
    /* From here on, a member of a stack keeps AVX-512 busier when packed. */
    LARGE_MEMBER_WORK = 1000 * 1000,
    /* Below this the tiles on the diagonal are most of the work. */
    GRAM_SIDE = 40,
    /* With more columns, a tile wins even if b has to be transposed for it. */
    MOST_DOT_COLS = 16,
    /* A tile can follow so many rows of b where they lie. For every four rows of a, it takes as
     * many again to repay the streaming kernel's passes over its sums. */
    SHALLOW = 24,
    /* Up to so many strips read a b that is in L2 where it lies, sooner than it could be packed. */
    FEW_STRIPS = 3,
    /* So many lines fit in L1, at any stride that does not favour a few sets. */
    SHORT_STRIP = 64,
    /* Up to here a stays in L2 while prepacked panels stream past. */
    PREPACKED_ROWS = 64,
};

/* Whether a product with a long side is still so little work that blocking it would show. */
static bool is_slight(const cg_problem *p) {
    return !p->axes && p->k <= CG_REPRODUCIBLE_RUN && !p->b.panel_cols &&
           (double)p->m * (double)p->n * (double)p->k <= SLIGHT_WORK && cg_holds(&p->a, p->sum) &&
           cg_holds(&p->b, p->sum) && !cg_are_points(p->sum, cg_min(p->m, p->n), p->k);
}

static bool is_small(const cg_problem *p, const cg_machine *machine) {
    if (p->m > SMALL_SIDE || p->n > SMALL_SIDE || p->k > SMALL_SIDE)
        return is_slight(p);
    const double work = (double)(p->m * p->n * p->k) * (double)cg_reals_in(p->sum);
    /* thread_work is reckoned at AVX2's pace. Integers gain more from a scan than from staying. */
    const int pace = machine->isa == CG_AVX512 && !cg_is_integer(p->sum) ? 2 : 1;
    if (!p->axes && work >= 2 * pace * (double)cg_thread_work(machine, p->sum))
        return false; /* only the other paths can share one product among threads */
    if (pace > 1 && work >= LARGE_MEMBER_WORK)
        return false;
    if (!cg_holds(&p->a, p->sum) || !cg_holds(&p->b, p->sum))
        return work <= SMALL_CONVERTED_WORK;
    return p->k * p->n * cg_size_of(p->sum) <= machine->l1.size;
}

static bool may_use_dot(const cg_problem *p, const cg_kernel *kernel) {
    if (p->n > MOST_DOT_COLS || p->b.panel_cols || cg_has_fixed_runs(p))
        return false;
    const bool whole_words = kernel->group == 1 && cg_holds(&p->a, kernel->input);
    if (p->k < (ptrdiff_t)kernel->lanes * kernel->group && !whole_words)
        return false;
    return cg_runs_along_rows(&p->a, p->m, p->k) || p->m <= CG_DOT_COLS;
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
    if (p->m * cg_abs(p->a.row_stride) <= way && p->k * stride <= machine->l1.size / 2)
        return true;
    if (stride == kernel->word) /* rows that fall in one set push each other out of L1 */
        return p->n <= 4 * (ptrdiff_t)kernel->nr ||
               (row_bytes <= 2 * CG_KIB && p->a.row_stride % way);
    /* A strip now takes a line for every step, and L1 holds those only if they spread over it. */
    if (p->k <= machine->l1.ways || (p->k <= SHORT_STRIP && stride % (4 * CG_LINE)))
        return true;
    return row_bytes <= 2 * CG_KIB && spreads(stride);
}

/* The same for b. Up to two panels wide, it is one stream, which few rows can follow. */
static bool b_can_stay(const cg_problem *p, const cg_kernel *kernel, ptrdiff_t few_rows) {
    const ptrdiff_t stride = cg_abs(p->b.row_stride);
    if (stride <= 2 * CG_LINE)
        return p->m <= 4 * few_rows;
    return p->m <= few_rows &&
           (p->k <= SHALLOW || stride <= 2 * (ptrdiff_t)kernel->nr * kernel->word);
}

/* Whether b is in L2 and spreads over it, for a few strips that take several lines a step. */
static bool is_near(const cg_problem *p, const cg_kernel *kernel, const cg_machine *machine) {
    const ptrdiff_t stride = cg_abs(p->b.row_stride);
    return p->m <= FEW_STRIPS * (ptrdiff_t)kernel->mr && !p->axes &&
           (double)p->k * (double)stride <= 1.25 * (double)machine->l2.size &&
           (stride % (8 * CG_LINE) || p->k <= SHALLOW);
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
    const bool b_is_near = b_ready && !b->panel_cols && is_near(p, kernel, machine);
    const bool thin =
        prepacked ? p->m <= PREPACKED_ROWS
                  : p->m <= few_rows && p->k > SHALLOW * cg_max(p->m * kernel->parts / 4, 1);
    if (route->path == CG_BLOCKED && thin && !b_is_near && p->n > 2 * (ptrdiff_t)kernel->nr &&
        cg_runs_along_rows(b, p->k, p->n))
        route->path = CG_THIN;
    route->stream = route->path == CG_THIN && !prepacked;

    bool a_stays = true, b_stays = !b->panel_cols;
    if (route->path == CG_BLOCKED) {
        a_stays = a_can_stay(p, kernel, machine);
        b_stays &= b_is_near || b_can_stay(p, kernel, few_rows);
    } else if (route->stream) {
        a_stays = p->m == 1 && p->a.col_stride == kernel->word;
    }
    route->a = a_ready && a_stays ? CG_IN_PLACE : CG_PRIVATE;
    route->b = prepacked ? CG_PREPACKED : b_ready && b_stays ? CG_IN_PLACE : CG_PRIVATE;
}

static cg_route route_with(const cg_problem *p, const cg_job *job, const cg_machine *machine,
                           bool small, bool dot) {
    cg_route route = {.path = small ? CG_SMALL : CG_BLOCKED, .dot = dot};
    route.direct = kernel_can_update_out(p, job->kernel, dot);
    if (dot)
        supply_dot(&route, p, job->kernel);
    else
        supply_tiles(&route, p, job, machine);
    route.cycles = cg_estimate(&route, p, job->kernel, machine);
    return route;
}

static cg_route route_for(const cg_problem *p, const cg_job *job, const cg_machine *machine,
                          bool small) {
    const cg_route tiled = route_with(p, job, machine, small, false);
    if (!may_use_dot(p, job->kernel))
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

static bool has_rows_of(const cg_matrix *m, cg_type type) {
    return cg_holds(m, type) && m->col_stride == cg_size_of(type) && !m->panel_cols;
}

const cg_kernel *cg_kernel_without_plan(const cg_problem *p, const cg_machine *machine) {
    const cg_type type = p->sum;
    if (p->axes || p->bias.data || p->activation || !cg_has_one_alpha(p) ||
        (type != CG_F32 && type != CG_F64))
        return NULL;
    if (!cg_holds(&p->a, type) || !has_rows_of(&p->b, type) || !has_rows_of(&p->out, type))
        return NULL;
    if (!is_wide_enough(p) || !is_small(p, machine) || cg_is_empty_sum(p))
        return NULL;
    const cg_kernel *kernel =
        cg_find_kernel(machine, &(cg_needs){.sum = type, .fused = p->mode == CG_REPRODUCIBLE});
    const bool dot = may_use_dot(p, kernel) && cg_dot_cycles(p, kernel) < cg_tile_cycles(p, kernel);
    return dot ? NULL : kernel;
}

/* Now that the result's width is known, another shape of tile may suit it. */
static void reshape_tiles(cg_job *job, const cg_machine *machine) {
    const cg_problem *p = &job->problem;
    if (job->route.path != CG_BLOCKED || job->route.dot || p->b.panel_cols ||
        cg_is_integer(p->sum) || p->m <= FEW_STRIPS * (ptrdiff_t)job->kernel->mr)
        return;
    const cg_needs needs = {.sum = p->sum, .fused = p->mode == CG_REPRODUCIBLE, .cols = p->n};
    const cg_kernel *kernel = cg_find_kernel(machine, &needs);
    if (kernel != job->kernel) {
        job->kernel = kernel;
        job->route = route_with(p, job, machine, false, false);
    }
}

void cg_choose_route(cg_job *job, const cg_machine *machine) {
    cg_problem *p = &job->problem;
    job->members = cg_count_members(p);
    job->transposed = false;
    if (cg_is_empty_sum(p)) {
        job->kernel = cg_choose_kernel(job, machine, true);
        job->route = (cg_route){.path = CG_SCALE, .cycles = 100 + (double)p->m * (double)p->n};
        return;
    }
    const bool small = is_small(p, machine);
    job->kernel = cg_choose_kernel(job, machine, small);
    job->route = route_for(p, job, machine, small);
    const bool ideal =
        small && job->route.direct && job->route.b == CG_IN_PLACE && is_wide_enough(p);
    if (!ideal && !p->b.panel_cols) {
        cg_transpose(p);
        const cg_route other = route_for(p, job, machine, small);
        job->transposed = other.cycles < job->route.cycles;
        if (job->transposed)
            job->route = other;
        else
            cg_transpose(p);
    }
    reshape_tiles(job, machine);
    if (job->route.path == CG_BLOCKED && can_mirror(p)) {
        job->route.gram = true;
        job->route.cycles *= 0.6;
    }
}
