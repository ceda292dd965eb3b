/* Works out what a product needs of its kernel: for integers, how wide its values and sums get. */
#include "plan/choice.h"

#include <math.h>

#include "kernels/registry.h"

/* The reciprocals of float32's least normal number, and of the least product of two bfloat16 values
 * whose last bit is still worth that much. Sums of such products are never denormal. */
static const double FINEST_VALUE = 0x1p126, FINEST_PRODUCT = 0x1p112;

static double type_bound(cg_type type) {
    static const double bounds[CG_TYPE_COUNT] = {
        2, 0x1p7, 0x1p8, 0x1p15, 0x1p16, 0x1p31, 0x1p32, 0x1p63, 0x1p64, [CG_BF16] = INFINITY};
    return bounds[type];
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

/* NULL where b is to be expanded while it is packed, for an ordinary kernel. */
static const cg_kernel *quantised_kernel(const cg_problem *p, const cg_machine *machine) {
    const int bits = p->b.quantised->bits;
    const cg_kernel *rounding =
        p->mode == CG_FAST ? cg_find_quantised_kernel(machine, bits, true) : NULL;
    const cg_path_limits *limits = &machine->arch->paths;
    if (rounding && (rounding->group > 1 || p->m <= limits->widening_rows))
        return rounding;
    return p->m <= limits->expanding_rows ? cg_find_quantised_kernel(machine, bits, false) : NULL;
}

/* The kernel that widens b's type as it loads, for sums of this kind; NULL if there is none. */
static const cg_kernel *widening_kernel(const cg_machine *machine, bool integers, cg_type b,
                                        int b_group) {
    const cg_type a = !integers ? CG_F32 : cg_size_of(b) == 1 ? CG_I16 : CG_I64;
    return cg_find_narrow_kernel(machine, a, b, b_group);
}

const cg_kernel *cg_storing_kernel(const cg_machine *machine, cg_type type) {
    if (cg_size_of(type) >= 4)
        return cg_usual_kernel(machine, cg_signed_of(type));
    const cg_kernel *bytes =
        cg_signed_of(type) == CG_I8 ? cg_find_narrow_kernel(machine, type, CG_I8, 0) : NULL;
    return bytes ? bytes : widening_kernel(machine, cg_is_integer(type), type, 0);
}

/* Narrow kernels pack both operands, so thinner products are left to the dot and streaming ones. */
static bool repays_packing(const cg_problem *p, const cg_path_limits *limits) {
    return p->n > limits->most_dot_cols && p->m >= limits->pack_rows && p->k >= limits->scan_side;
}

/* The kernel on pairs of bfloat16 that suits this product if its values do; or NULL. */
static const cg_kernel *bfloat_kernel(const cg_problem *p, const cg_machine *machine) {
    const cg_path_limits *limits = &machine->arch->paths;
    if (p->a.type != CG_BF16 || p->b.type != CG_BF16 || p->sum != CG_F32 ||
        p->mode == CG_REPRODUCIBLE || p->selection || p->m < limits->bfloat_rows)
        return NULL;
    const cg_kernel *kernel = cg_find_narrow_kernel(machine, CG_BF16, CG_BF16, 0);
    return kernel && (cg_is_prepacked(&p->b, kernel) || repays_packing(p, limits)) ? kernel : NULL;
}

static bool fits_byte(const cg_matrix *m, double bound) {
    return m->type == CG_U8 || bound <= 0x1p7;
}

/* The kernel that multiplies several narrow values in each lane, if it is exact here; or NULL. */
static const cg_kernel *dense_kernel(const cg_problem *p, cg_bounds bounds, const cg_needs *needs,
                                     const cg_machine *machine) {
    if (!cg_is_integer(p->sum)) {
        const bool normal = bounds.a <= FINEST_VALUE && bounds.b <= FINEST_VALUE &&
                            bounds.a * bounds.b <= FINEST_PRODUCT;
        return normal ? bfloat_kernel(p, machine) : NULL;
    }
    if (!fits_byte(&p->a, bounds.a) || !fits_byte(&p->b, bounds.b) || !needs->sums_fit_32 ||
        needs->boolean)
        return NULL;
    const cg_kernel *kernel =
        cg_find_narrow_kernel(machine, p->a.type == CG_U8 ? CG_U8 : CG_I8, CG_I8, 0);
    return kernel && (cg_is_prepacked(&p->b, kernel) || repays_packing(p, &machine->arch->paths))
               ? kernel
               : NULL;
}

/* The kernel that is exact here and reads b's panels where they lie; or NULL. */
static const cg_kernel *reading_kernel(const cg_problem *p, const cg_needs *needs,
                                       const cg_machine *machine) {
    const cg_matrix *b = &p->b;
    const cg_kernel *kernel =
        cg_size_of(b->type) < 4
            ? widening_kernel(machine, cg_is_integer(p->sum), b->type, (int)cg_max(b->row_group, 1))
            : cg_usual_kernel(machine, cg_signed_of(b->type));
    return kernel && cg_is_prepacked(b, kernel) && cg_serves(kernel, needs) ? kernel : NULL;
}

/* For each element of a b that has panels. */
static double cycles_with(const cg_kernel *kernel, const cg_problem *p, const cg_costs *costs) {
    const double step = costs->vector_step * (1 + cg_widens_b(kernel) * costs->widen / kernel->mr);
    return (double)p->m * step / cg_terms_at_once(kernel) +
           (cg_is_prepacked(&p->b, kernel) ? 0 : costs->repack);
}

static cg_needs needs_of(const cg_problem *p, cg_bounds bounds, bool small,
                         const cg_machine *machine) {
    cg_needs needs = {.sum = p->sum, .fused = p->mode == CG_REPRODUCIBLE};
    if (!cg_is_integer(p->sum))
        return needs;
    const double larger = bounds.a > bounds.b ? bounds.a : bounds.b;
    /* Modulo 2^16, the low 16 bits of the inputs are all that matter. */
    const bool short_result = cg_is_integer(p->out.type) && cg_size_of(p->out.type) <= 2;
    needs.input_bits = larger <= 0x1p15 || short_result ? 16 : larger <= 0x1p31 ? 32 : 64;
    needs.sums_fit_32 = p->sum == CG_I32 || (double)p->k * bounds.a * bounds.b < 0x1p31;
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
    const cg_kernel *own = p->b.quantised && p->sum == CG_F32 ? quantised_kernel(p, machine) : NULL;
    if (own)
        return own;
    const cg_needs needs = needs_of(p, bounds, small, machine);
    const cg_kernel *general = cg_find_kernel(machine, &needs);
    if (small || p->b.type >= CG_F32)
        return general;
    const bool stays = cg_is_integer(p->sum) && is_preferred(general, p->sum, machine);
    const cg_kernel *dense = stays ? NULL : dense_kernel(p, bounds, &needs, machine);
    const cg_kernel *fastest = dense ? dense : general;
    const cg_kernel *reading = p->b.panel_cols ? reading_kernel(p, &needs, machine) : NULL;
    const cg_costs *costs = &machine->arch->costs;
    return reading && cycles_with(reading, p, costs) < cycles_with(fastest, p, costs) ? reading
                                                                                      : fastest;
}

const cg_kernel *cg_kernel_for_real_b(const cg_problem *p, const cg_machine *machine) {
    const bool suits = cg_is_complex(p->sum) && !cg_is_complex(p->b.type) && !p->b.quantised &&
                       !cg_has_fixed_runs(p);
    return suits ? cg_find_narrow_kernel(machine, p->sum, p->sum, 0) : NULL;
}

double cg_useful_bound(const cg_problem *p, const cg_machine *machine) {
    if (!cg_is_integer(p->sum))
        return bfloat_kernel(p, machine) ? FINEST_VALUE : 0;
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
        is_preferred(kernel, p->sum, machine))
        return kernel;
    const ptrdiff_t padded = cg_round_up(p->n, kernel->lanes);
    return padded % kernel->nr && (padded - 1) % other->nr + 1 >= kernel->nr ? other : kernel;
}
