/* Chooses a product's path, and which way round to compute it. */
#include "plan/route.h"

#include "plan/cost.h"
#include "plan/packing.h"

/* Whether a product with a long side is still so little work that blocking it would show. Members
 * of a stack have only the loops' set-up to save, and no planning. The small path sums all of k in
 * one run, which may be long in a stack of dot products. */
static bool is_slight(const cg_problem *p, const cg_microarch *arch) {
    const cg_path_limits *limits = &arch->paths;
    const bool converts = !cg_holds(&p->a, p->sum) || !cg_holds(&p->b, p->sum);
    const ptrdiff_t most =
        converts ? limits->slight_converted_work : limits->slight_work / (p->axes ? 4 : 1);
    const bool dots = p->axes && p->m * p->n == 1 && !cg_has_fixed_runs(p);
    return p->k <= (dots ? arch->blocks.unreused_run : CG_REPRODUCIBLE_RUN) && !p->b.panel_cols &&
           (double)p->m * (double)p->n * (double)p->k <= (double)most &&
           (p->axes || !cg_are_points(p->sum, cg_min(p->m, p->n), p->k));
}

static bool is_small(const cg_problem *p, const cg_machine *machine) {
    const cg_path_limits *limits = &machine->arch->paths;
    if (p->b.quantised || (p->b.panel_cols && cg_size_of(p->b.type) < 4))
        return false; /* their own kernels are on the other paths */
    if (p->m > limits->small_side || p->n > limits->small_side || p->k > limits->small_side)
        return is_slight(p, machine->arch);
    const double work = (double)(p->m * p->n * p->k) * (double)cg_reals_in(p->sum);
    /* Integers gain more from a scan than from staying. */
    const bool floats = !cg_is_integer(p->sum);
    const ptrdiff_t pace = floats ? machine->arch->threads.float_pace : 1;
    if (!p->axes && work >= (double)(2 * pace) * (double)cg_thread_work(machine, p->sum))
        return false; /* only the other paths can share one product among threads */
    if (floats && work >= limits->large_member_work)
        return false;
    if (!cg_holds(&p->a, p->sum) || !cg_holds(&p->b, p->sum))
        return work <= (double)limits->small_converted_work;
    return p->k * p->n * cg_size_of(p->sum) <= machine->l1.size;
}

static bool may_use_dot(const cg_problem *p, const cg_kernel *kernel, const cg_machine *machine) {
    if (p->n > machine->arch->paths.most_dot_cols || p->b.panel_cols ||
        !kernel->forms[CG_FORM_DOT] || cg_has_fixed_runs(p))
        return false;
    const bool whole_words = kernel->group == 1 && cg_holds(&p->a, kernel->a.type);
    if (p->k < (ptrdiff_t)kernel->lanes * kernel->group && !whole_words)
        return false;
    return cg_runs_along_rows(&p->a, p->m, p->k) || p->m <= CG_DOT_COLS;
}

/* Whether rows of `cols` elements of this type follow each other without a gap. */
static bool is_dense(cg_matrix m, ptrdiff_t cols, cg_type type) {
    const ptrdiff_t size = cg_size_of(type);
    return cg_holds(&m, type) && !m.panel_cols && !m.quantised && m.row_stride == cols * size &&
           (cols == 1 || m.col_stride == size);
}

static bool is_tall(const cg_problem *p, const cg_kernel *kernel, const cg_path_limits *limits) {
    return kernel->forms[CG_FORM_TALL] && p->m <= CG_TALL_ROWS && p->n <= kernel->lanes &&
           p->m * p->n > 1 && p->k >= limits->tall_terms && !cg_has_fixed_runs(p) && !p->triangle &&
           !p->consumer && is_dense(cg_transposed(p->a), p->m, kernel->sum) &&
           is_dense(p->b, p->n, kernel->sum);
}

static cg_route faster_of(cg_route first, cg_route second) {
    return second.cycles < first.cycles ? second : first;
}

static cg_route route_for(const cg_problem *p, const cg_kernel *kernel, bool small,
                          const cg_machine *machine) {
    cg_route route = cg_route_with(p, kernel, small, CG_FORM_TILE, machine);
    if (may_use_dot(p, kernel, machine))
        route = faster_of(route, cg_route_with(p, kernel, small, CG_FORM_DOT, machine));
    if (is_tall(p, kernel, &machine->arch->paths) && !(small && p->axes))
        route = faster_of(route, cg_route_with(p, kernel, small, CG_FORM_TALL, machine));
    const cg_kernel *rival = small ? NULL : cg_rival_kernel(p, machine);
    return rival ? faster_of(route, cg_route_with(p, rival, false, CG_FORM_TILE, machine)) : route;
}

static bool can_mirror(const cg_problem *p, const cg_machine *machine) {
    if (p->n < machine->arch->paths.gram_side || !cg_is_gram(p) || !cg_has_one_alpha(p) ||
        p->bias.data || p->consumer || !cg_equals(p->scale, p->beta, 0) ||
        cg_is_scattered(&p->out) || p->first_row != p->first_col)
        return false;
    /* A conjugated mirror image would give an imaginary zero the other sign. */
    return p->a.conjugate == p->b.conjugate ||
           (!cg_promises_bits(p->mode) && cg_is_real(p->scale, p->alpha.data));
}

/* What is left to decide once the way round is known: the tile's shape, and the triangle. */
static cg_route refined(cg_route route, const cg_problem *p, bool transposed,
                        const cg_machine *machine) {
    const bool small = route.path == CG_SMALL;
    const cg_kernel *kernel = (small ? !p->axes : route.path == CG_BLOCKED) &&
                                      route.form == CG_FORM_TILE && !p->b.panel_cols
                                  ? cg_reshape_tile(p, route.kernel, machine)
                                  : route.kernel;
    if (kernel != route.kernel) {
        /* With a few strips, what matters more is that b need not be packed. */
        const cg_route reshaped = cg_route_with(p, kernel, small, CG_FORM_TILE, machine);
        if (p->m > machine->arch->packing.few_strips * route.kernel->mr ||
            (reshaped.path == route.path && reshaped.b == route.b && p->m % kernel->mr == 0))
            route = reshaped;
    }
    if (route.path == CG_BLOCKED && route.form != CG_FORM_TALL &&
        (p->triangle || can_mirror(p, machine))) {
        route.gram = true;
        route.cycles *= machine->arch->costs.gram_share;
    }
    route.transposed = transposed;
    return route;
}

/* Whether a small product that the kernel takes as it lies can gain nothing by transposition. */
static bool is_wide_enough(const cg_problem *p) {
    return 2 * p->n > p->m;
}

/* A member's elements in m, if there are several and each is followed by the next member's. */
static ptrdiff_t count_interleaved(const cg_matrix *m, ptrdiff_t next, ptrdiff_t elements) {
    return elements > 1 && next == cg_size_of(m->type) ? elements : 0;
}

static bool runs_across(const cg_problem *p, const cg_kernel *kernel,
                        const cg_path_limits *limits) {
    if (!p->axes || !kernel->forms[CG_FORM_ACROSS] || p->b.panel_cols ||
        cg_has_scattered_input(p) || cg_is_scattered(&p->out))
        return false;
    const cg_axis *axis = &p->stack[p->axes - 1];
    const ptrdiff_t a = p->m * p->k, b = p->k * p->n, out = p->m * p->n;
    const ptrdiff_t interleaved = count_interleaved(&p->a, axis->a, a) +
                                  count_interleaved(&p->b, axis->b, b) +
                                  count_interleaved(&p->out, axis->out, out);
    return axis->size >= limits->across_members &&
           interleaved * limits->across_parts >= a + b + out;
}

CG_INLINE cg_route fastest_route(const cg_problem *p, cg_bounds bounds, const cg_machine *machine) {
    if (cg_is_empty_sum(p))
        return (cg_route){.kernel = cg_choose_kernel(p, bounds, true, machine),
                          .path = CG_SCALE,
                          .cycles = machine->arch->costs.epilogue + (double)p->m * (double)p->n};
    bool small = is_small(p, machine);
    const cg_kernel *kernel = cg_choose_kernel(p, bounds, small, machine);
    small &= !kernel->panels_only; /* that path packs no panels */
    if (small && runs_across(p, kernel, &machine->arch->paths))
        return cg_route_across(p, kernel, machine);
    const cg_route route = route_for(p, kernel, small, machine);
    const bool ideal = small && route.direct && route.b == CG_IN_PLACE && is_wide_enough(p);
    /* A lone product that converts a is planned anew on every call. */
    const bool fleeting = small && !p->axes && !cg_holds(&p->a, p->sum) &&
                          route.cycles < machine->arch->costs.second_route;
    if (!ideal && !fleeting && !p->b.panel_cols && !p->consumer) {
        cg_axis axes[CG_MAX_AXES];
        cg_problem flipped = *p;
        cg_transpose(&flipped, axes);
        if (!(kernel->uses & CG_GENERAL)) /* its condition may tell a from b */
            kernel = cg_choose_kernel(&flipped, (cg_bounds){bounds.b, bounds.a}, small, machine);
        const cg_route other = route_for(&flipped, kernel, small, machine);
        if (other.cycles < route.cycles)
            return refined(other, &flipped, true, machine);
    }
    return refined(route, p, false, machine);
}

cg_route cg_choose_route(const cg_problem *p, cg_bounds bounds, const cg_machine *machine) {
    cg_route route = fastest_route(p, bounds, machine);
    route.most_terms = cg_most_terms(p, route.kernel, bounds);
    return route;
}

/* Only for narrow types, and in mode "fast", can the values decide on a kernel. */
cg_scan_request cg_scan_before_route(const cg_problem *p, const cg_machine *machine) {
    const bool may_gain = (!cg_is_full_float(p->a.type) || p->mode == CG_FAST) &&
                          !cg_is_empty_sum(p) && !is_small(p, machine);
    return may_gain ? cg_useful_scan(p, machine) : (cg_scan_request){0};
}
