/* Decides whether each operand is packed or read where it lies. */
#include "plan/packing.h"

#include "plan/cost.h"

static bool kernel_can_update_out(const cg_problem *p, const cg_kernel *kernel, bool any_stride) {
    return cg_holds(&p->out, kernel->sum) && p->scale == kernel->sum &&
           (any_stride || p->out.col_stride == cg_size_of(kernel->sum)) && cg_kernel_can_scale(p) &&
           !p->consumer;
}

static void pack_for_dot(cg_route *route, const cg_problem *p) {
    const cg_kernel *kernel = route->kernel;
    const bool a_loads = (kernel->widening_dots && kernel->widening_dots[p->a.type]) ||
                         cg_holds(&p->a, kernel->a.type);
    const bool a_ready =
        a_loads && cg_holds(&p->a, p->a.type) && p->a.col_stride == cg_size_of(p->a.type);
    const bool b_ready =
        cg_holds(&p->b, kernel->b.type) && p->b.row_stride == cg_size_of(p->b.type);
    route->a = a_ready && cg_is_plain_format(&kernel->a) ? CG_IN_PLACE : CG_PACKED;
    route->b = b_ready && cg_is_plain_format(&kernel->b) ? CG_IN_PLACE : CG_PACKED;
}

/* Whether m's elements are the kernel's words already. */
static bool holds_words(const cg_matrix *m, const cg_kernel *kernel, const cg_format *format) {
    return kernel->group == 1 && cg_is_plain_format(format) && cg_holds(m, format->type);
}

/* The same for an a whose rows are whole groups of narrow elements. */
static bool holds_groups(const cg_problem *p, const cg_kernel *kernel) {
    return kernel->group > 1 && cg_is_plain_format(&kernel->a) && cg_holds(&p->a, kernel->a.type) &&
           p->a.col_stride * kernel->group == kernel->word && p->k % kernel->group == 0;
}

/* Whether a walk with this stride spreads over most of L1's sets, and a block of it fits in L2. */
static bool spreads(ptrdiff_t stride, const cg_packing_limits *limits) {
    return stride <= limits->dense_bytes ||
           (stride <= limits->stride_bytes && stride % limits->l1_period);
}

/* A stride so few bytes from a multiple of L1's way, as with rows of 511 or 513 doubles, stays in
 * one set for many steps. */
enum { CREEP = CG_LINE / 4 };

/* Whether the blocked loops had better read a, of the kernel's own type, where it lies. */
static bool a_can_stay(const cg_problem *p, const cg_kernel *kernel, const cg_machine *machine) {
    const cg_packing_limits *limits = &machine->arch->packing;
    const ptrdiff_t way = machine->l1.size / cg_max(machine->l1.ways, 1);
    const ptrdiff_t stride = cg_abs(p->a.col_stride);
    const bool short_rows = p->n * kernel->word <= limits->row_bytes;
    if (p->m * cg_abs(p->a.row_stride) <= way && p->k * stride <= machine->l1.size / 2)
        return true;
    if (stride * kernel->group ==
        kernel->word) /* rows that fall in one set push each other out of L1 */
        return p->n <= limits->few_panels * kernel->nr || (short_rows && p->a.row_stride % way);
    /* A strip now takes a line for every step, and L1 holds those only if they spread over it. */
    const bool creeps = (stride + CREEP) % way < 2 * CREEP;
    if (p->k <= machine->l1.ways ||
        (p->k <= limits->short_strip && stride % limits->l1_period && !creeps))
        return true;
    return short_rows && spreads(stride, limits);
}

/* The same for b. Up to two panels wide, it is one stream, which few rows can follow. */
static bool b_can_stay(const cg_problem *p, const cg_kernel *kernel, ptrdiff_t few_rows,
                       const cg_packing_limits *limits) {
    const ptrdiff_t stride = cg_abs(p->b.row_stride);
    if (stride <= limits->dense_bytes)
        return p->m <= limits->dense_rows * few_rows;
    return p->m <= few_rows &&
           (p->k <= limits->followed_rows || stride <= 2 * (ptrdiff_t)kernel->nr * kernel->word);
}

static bool is_brief(const cg_problem *p, const cg_machine *machine) {
    const cg_packing_limits *limits = &machine->arch->packing;
    const ptrdiff_t stride = cg_abs(p->b.row_stride);
    return !p->axes && p->k <= limits->short_strip &&
           (double)p->m * (double)p->n * (double)p->k <= limits->brief_work &&
           (p->k < machine->l1.ways || stride % limits->l1_period ||
            stride <= machine->l1.size / 2 / p->k);
}

/* Whether b is in L2 and spreads over it, for a few strips that take several lines a step. */
static bool is_near(const cg_problem *p, const cg_kernel *kernel, const cg_machine *machine) {
    const cg_packing_limits *limits = &machine->arch->packing;
    const ptrdiff_t stride = cg_abs(p->b.row_stride);
    const double share = p->m == 1 ? limits->row_near_share : limits->near_share;
    return p->m <= limits->few_strips * kernel->mr && !p->axes &&
           (double)p->k * (double)stride <= share * (double)machine->l2.size &&
           (stride % limits->l2_period || p->k <= limits->followed_rows);
}

/* Whether b has more rows than the hardware follows at once, and a too few to hide that. One row of
 * a hides nothing, and notices sooner. */
static bool has_few_rows(const cg_problem *p, const cg_kernel *kernel, ptrdiff_t few_rows,
                         const cg_packing_limits *limits) {
    const ptrdiff_t hidden = cg_max(p->m * kernel->parts / limits->followed_a_rows, 1);
    return p->m <= few_rows &&
           p->k > (p->m == 1 ? limits->followed_rows * 2 / 3 : limits->followed_rows * hidden);
}

static void pack_for_tiles(cg_route *route, const cg_problem *p, const cg_machine *machine) {
    const cg_kernel *kernel = route->kernel;
    const cg_packing_limits *limits = &machine->arch->packing;
    const cg_matrix *b = &p->b;
    const bool a_ready = (holds_words(&p->a, kernel, &kernel->a) &&
                          (!kernel->panels_only || p->a.col_stride == kernel->word)) ||
                         (route->path == CG_BLOCKED && holds_groups(p, kernel));
    const bool b_ready =
        holds_words(b, kernel, &kernel->b) && !kernel->panels_only && b->col_stride == kernel->word;
    const bool prepacked = cg_is_prepacked(b, kernel);
    bool a_stays = true, b_stays = !b->panel_cols;
    if (route->path == CG_BLOCKED) {
        const ptrdiff_t few_rows = cg_pack_rows_from(machine, p->sum) - 1;
        const bool b_is_near = b_ready && !b->panel_cols && is_near(p, kernel, machine);
        const bool can_stream = kernel->forms[CG_FORM_STREAM] && !b->panel_cols;
        const bool thin = prepacked ? p->m <= machine->arch->paths.prepacked_rows
                                    : can_stream && has_few_rows(p, kernel, few_rows, limits);
        if (thin && !b_is_near && !p->triangle && p->n > 2 * (ptrdiff_t)kernel->nr &&
            cg_runs_along_rows(b, p->k, p->n)) {
            route->path = CG_THIN;
            route->form = prepacked ? CG_FORM_TILE : CG_FORM_STREAM;
            a_stays =
                kernel->group == 1 && (prepacked || (p->m == 1 && p->a.col_stride == kernel->word));
        } else {
            a_stays = a_can_stay(p, kernel, machine);
            b_stays &= b_is_near || is_brief(p, machine) || b_can_stay(p, kernel, few_rows, limits);
        }
    }
    route->a = a_ready && a_stays ? CG_IN_PLACE : CG_PACKED;
    route->b = prepacked ? CG_PREPACKED : b_ready && b_stays ? CG_IN_PLACE : CG_PACKED;
}

/* A b that is not made of plain elements: the kernel decodes it, or else packing does. */
static void pack_for_encoded_b(cg_route *route, const cg_problem *p, const cg_machine *machine) {
    const cg_kernel *kernel = route->kernel;
    bool a_stays = holds_words(&p->a, kernel, &kernel->a);
    if (kernel->forms[CG_FORM_DECODE]) {
        route->form = CG_FORM_DECODE;
        route->path = p->m <= machine->arch->paths.prepacked_rows ? CG_THIN : CG_BLOCKED;
        route->b = CG_PREPACKED;
        /* Rows that fall in one set of L1 have to leave room there for b's streams. */
        a_stays &= p->a.col_stride == kernel->word && 2 * p->m <= machine->l1.ways;
    } else {
        route->b = CG_PACKED;
        a_stays = a_stays && !kernel->panels_only && a_can_stay(p, kernel, machine);
    }
    route->a = a_stays ? CG_IN_PLACE : CG_PACKED;
}

/* The form for members can only overwrite its sums. With a long side, tiles keep more chains. */
static bool takes_members(const cg_route *route, const cg_problem *p, const cg_machine *machine) {
    return route->path == CG_SMALL && p->axes &&
           cg_max(cg_max(p->m, p->n), p->k) <= machine->arch->paths.small_side &&
           route->kernel->forms[CG_FORM_MEMBERS] && route->b != CG_PREPACKED &&
           (!route->direct || cg_equals(p->scale, p->beta, 0));
}

cg_route cg_route_with(const cg_problem *p, const cg_kernel *kernel, bool small, cg_form form,
                       const cg_machine *machine) {
    cg_route route = {.kernel = kernel, .path = small ? CG_SMALL : CG_BLOCKED, .form = form};
    route.direct = kernel_can_update_out(
        p, kernel, form == CG_FORM_DOT || (form == CG_FORM_TALL && p->n == 1));
    if (form == CG_FORM_DOT)
        pack_for_dot(&route, p);
    if (form == CG_FORM_TILE) {
        (p->b.quantised ? pack_for_encoded_b : pack_for_tiles)(&route, p, machine);
        route.form = takes_members(&route, p, machine) ? CG_FORM_MEMBERS : route.form;
    }
    route.cycles = cg_estimate(&route, p, machine);
    return route;
}

static cg_packing packing_across(const cg_matrix *m, ptrdiff_t next, cg_type type) {
    return cg_holds(m, type) && next == cg_size_of(type) ? CG_IN_PLACE : CG_PACKED;
}

cg_route cg_route_across(const cg_problem *p, const cg_kernel *kernel, const cg_machine *machine) {
    const cg_axis *axis = &p->stack[p->axes - 1];
    cg_route route = {.kernel = kernel,
                      .path = CG_SMALL,
                      .a = packing_across(&p->a, axis->a, kernel->a.type),
                      .b = packing_across(&p->b, axis->b, kernel->b.type),
                      .form = CG_FORM_ACROSS,
                      .direct =
                          kernel_can_update_out(p, kernel, true) && axis->out == kernel->word};
    route.cycles = cg_across_cycles(&route, p, &machine->arch->costs);
    return route;
}
