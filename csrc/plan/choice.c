/* Works out what a product needs of its kernel: for integers, how wide its values and sums get. */
#include "plan/choice.h"

#include "kernels/registry.h"

static double type_bound(cg_type type) {
    static const double bounds[CG_TYPE_COUNT] = {2,      0x1p7,  0x1p8,  0x1p15, 0x1p16,
                                                 0x1p31, 0x1p32, 0x1p63, 0x1p64};
    return bounds[type];
}

cg_bounds cg_bounds_of_types(const cg_problem *p) {
    return (cg_bounds){type_bound(p->a.type), type_bound(p->b.type)};
}

/* Short lines across k are grouped element by element, which costs more than so few rows and
 * columns can repay. */
static bool too_narrow_to_group(const cg_problem *p, const cg_path_limits *limits) {
    const ptrdiff_t least = p->out.type == CG_BOOL ? limits->bit_group_side : limits->group_side;
    const bool a_across = !cg_runs_along_rows(&p->a, p->m, p->k);
    const bool b_across = cg_runs_along_rows(&p->b, p->k, p->n);
    return p->m < least && p->n < least && (a_across || b_across);
}

/* NULL where b is to be expanded while it is packed, for an ordinary kernel. */
static const cg_kernel *quantised_kernel(const cg_problem *p, const cg_machine *machine) {
    const int bits = p->b.quantised->bits;
    const cg_kernel *rounding =
        p->mode == CG_FAST ? cg_find_quantised_kernel(machine, bits, true) : NULL;
    const cg_path_limits *limits = &machine->arch->paths;
    if (rounding && (rounding->input_bits == 8 || p->m <= limits->widening_rows))
        return rounding;
    return p->m <= limits->expanding_rows ? cg_find_quantised_kernel(machine, bits, false) : NULL;
}

const cg_kernel *cg_choose_kernel(const cg_problem *p, cg_bounds bounds, bool small,
                                  const cg_machine *machine) {
    const cg_kernel *own = p->b.quantised && p->sum == CG_F32 ? quantised_kernel(p, machine) : NULL;
    if (own)
        return own;
    cg_needs needs = {.sum = p->sum, .fused = p->mode == CG_REPRODUCIBLE};
    if (!cg_is_integer(p->sum))
        return cg_find_kernel(machine, &needs);
    const double larger = bounds.a > bounds.b ? bounds.a : bounds.b;
    /* Modulo 2^16, the low 16 bits of the inputs are all that matter. */
    const bool short_result = cg_is_integer(p->out.type) && cg_size_of(p->out.type) <= 2;
    needs.input_bits = larger <= 0x1p15 || short_result ? 16 : larger <= 0x1p31 ? 32 : 64;
    needs.sums_fit_32 = p->sum == CG_I32 || (double)p->k * bounds.a * bounds.b < 0x1p31;
    needs.boolean = p->out.type == CG_BOOL;
    needs.ungrouped = small || too_narrow_to_group(p, &machine->arch->paths);
    return cg_find_kernel(machine, &needs);
}

double cg_useful_bound(const cg_problem *p, const cg_machine *machine) {
    if (cg_min(cg_min(p->m, p->n), p->k) < machine->arch->paths.scan_side ||
        cg_choose_kernel(p, cg_bounds_of_types(p), false, machine)->group > 1)
        return 0;
    return p->sum == CG_I32 ? 0x1p15 : 0x1p31;
}

/* The other tile wins where the first would end in a narrow one, and it would not. */
const cg_kernel *cg_reshape_tile(const cg_problem *p, const cg_kernel *kernel,
                                 const cg_machine *machine) {
    const cg_kernel *other = kernel->other;
    if (!other || p->n > machine->arch->paths.reshaped_panels * other->nr ||
        machine->tuning[p->sum].kernel == 1 + cg_kernel_index(kernel))
        return kernel;
    const ptrdiff_t padded = cg_round_up(p->n, kernel->lanes);
    return padded % kernel->nr && (padded - 1) % other->nr + 1 >= kernel->nr ? other : kernel;
}
