/* Chooses a product's path, and which way round to compute it. */
#include "plan/route.h"

#include "kernels/registry.h"
#include "plan/cost.h"
#include "plan/supply.h"

/* Whether a product with a long side is still so little work that blocking it would show. The small
 * path sums all of k in one run. */
static bool is_slight(const cg_problem *p, const cg_path_limits *limits) {
    return !p->axes && p->k <= CG_REPRODUCIBLE_RUN && !p->b.panel_cols &&
           (double)p->m * (double)p->n * (double)p->k <= (double)limits->slight_work &&
           cg_holds(&p->a, p->sum) && cg_holds(&p->b, p->sum) &&
           !cg_are_points(p->sum, cg_min(p->m, p->n), p->k);
}

static bool is_small(const cg_problem *p, const cg_machine *machine) {
    const cg_path_limits *limits = &machine->arch->paths;
    if (p->b.quantised || (p->b.panel_cols && cg_size_of(p->b.type) < 4))
        return false; /* their own kernels are on the other paths */
    if (p->m > limits->small_side || p->n > limits->small_side || p->k > limits->small_side)
        return is_slight(p, limits);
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
    if (p->n > machine->arch->paths.most_dot_cols || p->b.panel_cols || kernel->narrow ||
        cg_has_fixed_runs(p))
        return false;
    const bool whole_words = kernel->group == 1 && cg_holds(&p->a, kernel->a_type);
    if (p->k < (ptrdiff_t)kernel->lanes * kernel->group && !whole_words)
        return false;
    return cg_runs_along_rows(&p->a, p->m, p->k) || p->m <= CG_DOT_COLS;
}

static cg_route route_for(const cg_problem *p, const cg_kernel *kernel, bool small,
                          const cg_machine *machine) {
    const cg_route tiled = cg_route_with(p, kernel, small, false, machine);
    if (!may_use_dot(p, kernel, machine))
        return tiled;
    const cg_route dot = cg_route_with(p, kernel, small, true, machine);
    return dot.cycles < tiled.cycles ? dot : tiled;
}

static bool can_mirror(const cg_problem *p, const cg_machine *machine) {
    if (p->n < machine->arch->paths.gram_side || !cg_is_gram(p) || !cg_has_one_alpha(p) ||
        p->bias.data || p->selection || !cg_equals(p->scale, p->beta, 0) ||
        cg_is_scattered(&p->out))
        return false;
    /* A conjugated mirror image would give an imaginary zero the other sign. */
    return p->a.conjugate == p->b.conjugate ||
           (p->mode != CG_REPRODUCIBLE && cg_is_real(p->scale, p->alpha.data));
}

/* What is left to decide once the way round is known: the tile's shape, and the triangle. */
static cg_route refined(cg_route route, const cg_problem *p, bool transposed,
                        const cg_machine *machine) {
    if (route.path == CG_BLOCKED && !route.dot && !p->b.panel_cols &&
        p->m > machine->arch->packing.few_strips * route.kernel->mr) {
        const cg_kernel *kernel = cg_reshape_tile(p, route.kernel, machine);
        if (kernel != route.kernel)
            route = cg_route_with(p, kernel, false, false, machine);
    }
    if (route.path == CG_BLOCKED && (p->triangle || can_mirror(p, machine))) {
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

cg_route cg_choose_route(const cg_problem *p, cg_bounds bounds, const cg_machine *machine) {
    if (cg_is_empty_sum(p))
        return (cg_route){.kernel = cg_choose_kernel(p, bounds, true, machine),
                          .path = CG_SCALE,
                          .cycles = machine->arch->costs.epilogue + (double)p->m * (double)p->n};
    const bool small = is_small(p, machine);
    const cg_kernel *kernel = cg_choose_kernel(p, bounds, small, machine);
    const cg_route route = route_for(p, kernel, small, machine);
    const bool ideal = small && route.direct && route.b == CG_IN_PLACE && is_wide_enough(p);
    if (!ideal && !p->b.panel_cols && !p->selection) {
        cg_axis axes[CG_MAX_AXES];
        cg_problem flipped = *p;
        cg_transpose(&flipped, axes);
        const cg_route other = route_for(&flipped, kernel, small, machine);
        if (other.cycles < route.cycles)
            return refined(other, &flipped, true, machine);
    }
    return refined(route, p, false, machine);
}

double cg_bound_to_scan_for(const cg_problem *p, const cg_machine *machine) {
    const bool may_gain = p->a.type < CG_F32 && !cg_is_empty_sum(p) && !is_small(p, machine);
    return may_gain ? cg_useful_bound(p, machine) : 0;
}

CG_INLINE bool has_rows_of(const cg_matrix *m, cg_type type) {
    return cg_holds(m, type) && m->col_stride == cg_size_of(type) && !m->panel_cols;
}

const cg_kernel *cg_kernel_without_plan(const cg_problem *p, const cg_machine *machine) {
    const cg_type type = p->sum;
    if (p->axes || !cg_has_one_alpha(p) || (type != CG_F32 && type != CG_F64))
        return NULL;
    if (!cg_holds(&p->a, type) || !has_rows_of(&p->b, type) || !has_rows_of(&p->out, type))
        return NULL;
    if (!is_wide_enough(p) || !is_small(p, machine) || cg_is_empty_sum(p))
        return NULL;
    const cg_kernel *kernel = type == CG_F32 ? machine->floats : machine->doubles;
    if (machine->tuning[type].kernel || !kernel->fused)
        kernel =
            cg_find_kernel(machine, &(cg_needs){.sum = type, .fused = p->mode == CG_REPRODUCIBLE});
    const cg_costs *costs = &machine->arch->costs;
    const bool dot = may_use_dot(p, kernel, machine) &&
                     cg_dot_cycles(p, kernel, costs) < cg_tile_cycles(p, kernel, costs);
    return dot ? NULL : kernel;
}
