/* Works out what a product needs of its kernel: for integers, how wide its values and sums can get.
 */
#include "job.h"

enum { SCAN_SIDE = 32 }; /* with fewer uses of each element, a scan costs more than it can save */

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

const cg_kernel *cg_choose_kernel(const cg_job *job, const cg_machine *machine, bool small) {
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
