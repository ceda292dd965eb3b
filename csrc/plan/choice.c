/* Works out what a product needs of its kernel: for integers, how wide its values and sums get. */
#include "plan/choice.h"

#include <math.h>

#include "core/consumer.h"

static double type_bound(cg_type type) {
    const int bits = 8 * (int)cg_size_of(type) - (cg_signed_of(type) == type);
    if (!cg_is_integer(type))
        return INFINITY;
    return type == CG_BOOL ? 2 : 2 * (double)((uint64_t)1 << (bits - 1));
}

cg_bounds cg_bounds_of_types(const cg_problem *p) {
    return (cg_bounds){type_bound(p->a.type), p->b.bound ? p->b.bound : type_bound(p->b.type)};
}

/* Short lines across k are grouped element by element, which costs more than so few rows and
 * columns can repay. */
static bool too_narrow_to_group(const cg_problem *p, const cg_path_limits *limits) {
    const ptrdiff_t least = p->out.type == CG_BOOL ? limits->bit_group_side : limits->group_side;
    const bool a_across = !cg_runs_along_rows(&p->a, p->m, p->k);
    const bool b_across = cg_runs_along_rows(&p->b, p->k, p->n);
    return p->m < least && p->n < least && (a_across || b_across);
}

const cg_kernel *cg_storing_kernel(const cg_machine *machine, cg_type type) {
    return cg_size_of(type) >= 4
               ? cg_usual_kernel(machine, cg_signed_of(type))
               : cg_find_kernel(machine, &(cg_needs){.use = CG_STORING, .sum = type});
}

/* The kernel that is exact here and reads b's panels where they lie; or NULL. */
static const cg_kernel *reading_kernel(const cg_problem *p, cg_needs *needs,
                                       const cg_machine *machine) {
    needs->use = CG_READING;
    if (cg_size_of(p->b.type) < 4)
        return cg_find_kernel(machine, needs);
    const cg_kernel *kernel = cg_storing_kernel(machine, p->b.type);
    return cg_is_prepacked(&p->b, kernel) && cg_serves(kernel, needs) ? kernel : NULL;
}

/* For each element of a b that has panels. */
static double cycles_with(const cg_kernel *kernel, const cg_problem *p, const cg_costs *costs) {
    const double step = costs->vector_step * (1 + cg_widens_b(kernel) * costs->widen / kernel->mr);
    return (double)p->m * step / cg_terms_at_once(kernel) +
           (cg_is_prepacked(&p->b, kernel) ? 0 : costs->repack);
}

CG_INLINE cg_needs needs_of(cg_use use, const cg_problem *p, cg_bounds bounds, bool small,
                            const cg_machine *machine) {
    cg_needs needs = {.use = use,
                      .operation = p->operation,
                      .sum = p->sum,
                      .fused = cg_promises_bits(p->mode) && !p->may_round_twice,
                      .problem = p,
                      .bounds = bounds};
    if (!cg_is_integer(p->sum))
        return needs;
    const double larger = bounds.a > bounds.b ? bounds.a : bounds.b;
    /* Modulo 2^16, the low 16 bits of the inputs are all that matter. */
    const bool short_result = cg_is_integer(p->out.type) && cg_size_of(p->out.type) <= 2;
    needs.input_bits = larger <= 0x1p15 || short_result ? 16 : larger <= 0x1p31 ? 32 : 64;
    /* An integer result can take a long k in slices, since adding those up rounds nothing. */
    const ptrdiff_t terms = small || !cg_is_integer(p->out.type)
                                ? p->k
                                : cg_min(p->k, machine->arch->paths.shortest_narrow_slice);
    needs.sums_fit_32 = p->sum == CG_I32 || (double)terms * bounds.a * bounds.b < 0x1p31;
    needs.boolean = p->out.type == CG_BOOL;
    needs.ungrouped = small || too_narrow_to_group(p, &machine->arch->paths);
    return needs;
}

static bool is_preferred(const cg_kernel *kernel, cg_type sum, const cg_machine *machine) {
    const int preferred = machine->tuning[sum].kernel;
    return preferred && preferred == 1 + cg_kernel_index(kernel);
}

const cg_kernel *cg_choose_kernel(const cg_problem *p, cg_bounds bounds, bool small,
                                  const cg_machine *machine) {
    const cg_kernel *own = p->consumer ? p->consumer->kernel : NULL;
    if (own && (own->to_panels || cg_is_prepacked(&p->b, own)))
        return own;
    cg_needs needs = needs_of(CG_GENERAL, p, bounds, small, machine);
    const cg_kernel *general = cg_find_kernel(machine, &needs);
    if (small)
        return general;
    needs.use = CG_FASTER;
    const bool stays = cg_is_integer(p->sum) && is_preferred(general, p->sum, machine);
    const cg_kernel *faster = stays ? NULL : cg_find_kernel(machine, &needs);
    const cg_kernel *fastest = faster ? faster : general;
    if (!p->b.panel_cols || cg_is_full_float(p->b.type) || fastest->needs_full_lines)
        return fastest;
    const cg_kernel *reading = reading_kernel(p, &needs, machine);
    const cg_costs *costs = &machine->arch->costs;
    return reading && cycles_with(reading, p, costs) < cycles_with(fastest, p, costs) ? reading
                                                                                      : fastest;
}

const cg_kernel *cg_rival_kernel(const cg_problem *p, const cg_machine *machine) {
    const cg_needs needs = needs_of(CG_RIVAL, p, (cg_bounds){INFINITY, INFINITY}, false, machine);
    return cg_find_kernel(machine, &needs);
}

cg_scan_request cg_useful_scan(const cg_problem *p, const cg_machine *machine) {
    const cg_scan_request none = {0};
    if (!cg_is_integer(p->sum)) { /* ask which kernel the most harmless values would get */
        const cg_needs needs = needs_of(CG_FASTER, p, (cg_bounds){1, 1}, false, machine);
        const cg_kernel *kernel = cg_find_kernel(machine, &needs);
        return kernel ? (cg_scan_request){kernel->scan_limit, kernel->a.type, kernel->b.type}
                      : none;
    }
    if (cg_min(cg_min(p->m, p->n), p->k) < machine->arch->paths.scan_side ||
        cg_choose_kernel(p, cg_bounds_of_types(p), false, machine)->group > 1)
        return none;
    return (cg_scan_request){p->sum == CG_I32 ? 0x1p15 : 0x1p31, p->a.type, p->b.type};
}

ptrdiff_t cg_most_terms(const cg_problem *p, const cg_kernel *kernel, cg_bounds bounds) {
    return kernel->sum == CG_I32 && p->sum != CG_I32
               ? (ptrdiff_t)(INT32_MAX / (bounds.a * bounds.b))
               : 0;
}

/* The other tile wins where the first would end in a narrow one, and it would not. */
const cg_kernel *cg_reshape_tile(const cg_problem *p, const cg_kernel *kernel,
                                 const cg_machine *machine) {
    const cg_kernel *other = kernel->other;
    if (!other || p->n > machine->arch->paths.reshaped_panels * other->nr ||
        is_preferred(kernel, p->sum, machine))
        return kernel;
    const ptrdiff_t padded = cg_round_up(p->n, kernel->lanes);
    return padded % kernel->nr && (padded - 1) % other->nr + 1 >= kernel->nr ? other : kernel;
}
