/* When each kernel that is not general is exact, and worth taking. Descriptors point here. */
#include <math.h>

#include "core/views.h"
#include "kernels/registry.h"
#include "machine/microarch.h"

/* These kernels pack both operands, so thinner products are left to the dot and streaming forms. */
static bool repays_packing(const cg_kernel *kernel, const cg_problem *p, const cg_microarch *arch) {
    const cg_path_limits *limits = &arch->paths;
    return cg_is_prepacked(&p->b, kernel) ||
           (p->n > limits->most_dot_cols && p->m >= limits->pack_rows && p->k >= limits->scan_side);
}

static bool fits_byte(const cg_matrix *m, double bound) {
    return m->type == CG_U8 || bound <= 0x1p7;
}

bool cg_suits_bytes(const cg_kernel *kernel, const cg_needs *needs, const cg_microarch *arch) {
    const cg_problem *p = needs->problem;
    return needs->sums_fit_32 && !needs->boolean &&
           (p->a.type == CG_U8) == (kernel->a.type == CG_U8) && fits_byte(&p->a, needs->bounds.a) &&
           fits_byte(&p->b, needs->bounds.b) && repays_packing(kernel, p, arch);
}

/* The instructions take denormals for zero, so no input and no sum may be one. */
bool cg_suits_bfloat_pairs(const cg_kernel *kernel, const cg_needs *needs,
                           const cg_microarch *arch) {
    /* The reciprocal of the least product whose last bit is still a normal number. */
    const double finest_product = 0x1p112;
    const cg_problem *p = needs->problem;
    const cg_bounds bounds = needs->bounds;
    return p->a.type == CG_BF16 && p->b.type == CG_BF16 && p->sum == CG_F32 &&
           !cg_promises_bits(p->mode) && p->m >= arch->paths.bfloat_rows &&
           bounds.a <= CG_FINEST_VALUE && bounds.b <= CG_FINEST_VALUE &&
           bounds.a * bounds.b <= finest_product && repays_packing(kernel, p, arch);
}

bool cg_suits_stored_panels(const cg_kernel *kernel, const cg_needs *needs,
                            const cg_microarch *arch) {
    (void)arch;
    return cg_is_prepacked(&needs->problem->b, kernel) && cg_serves(kernel, needs);
}

/* Mode "reproducible" prescribes the products with b's imaginary zeros too. */
bool cg_suits_real_b(const cg_kernel *kernel, const cg_needs *needs, const cg_microarch *arch) {
    (void)arch;
    const cg_problem *p = needs->problem;
    return p->sum == kernel->sum && !cg_is_complex(p->b.type) && !p->b.quantised &&
           !cg_has_fixed_runs(p);
}

/* With more rows, b is better expanded once, while it is packed for a general kernel. */
bool cg_suits_expanding(const cg_kernel *kernel, const cg_needs *needs, const cg_microarch *arch) {
    return needs->problem->m <= arch->paths.expanding_rows &&
           cg_suits_stored_panels(kernel, needs, arch);
}

/* A block's sum of a, and its products with the scales and with the offsets, are formed apart. Each
 * could overflow where the true terms do not, so the bounds have to rule that out. */
bool cg_suits_rounding(const cg_kernel *kernel, const cg_needs *needs, const cg_microarch *arch) {
    const cg_problem *p = needs->problem;
    const cg_bounds bounds = needs->bounds;
    enum { LEAST_COLS = 80 }; /* with fewer, rounding a row of a takes longer than it saves */
    const bool repays =
        p->m <= arch->paths.expanding_rows || (p->n >= LEAST_COLS && p->k >= CG_BLOCK);
    return p->mode == CG_FAST && repays && cg_suits_stored_panels(kernel, needs, arch) &&
           (kernel->group > 1 || p->m <= arch->paths.widening_rows) &&
           bounds.a <= CG_MOST_ROUNDED &&
           bounds.a * bounds.b * (double)p->k <= CG_BLOCK * CG_MOST_ROUNDED;
}

/* The side of the smallest cube that mode "fast" gives to Winograd's kernel. */
static ptrdiff_t winograd_side(const cg_microarch *arch, cg_type sum) {
    return cg_is_complex(sum) ? arch->paths.complex_winograd_side
           : sum == CG_F64    ? arch->paths.double_winograd_side
                              : arch->paths.winograd_side;
}

/* Measuring b is repaid by the rows, measuring a by the columns, and scaling the sums back by the
 * terms, so what counts is their harmonic mean. A lone product needs a quarter more than a member
 * of a stack, since threads may share it. */
bool cg_suits_winograd(const cg_kernel *kernel, const cg_needs *needs, const cg_microarch *arch) {
    const cg_problem *p = needs->problem;
    if (p->mode != CG_FAST || p->sum != kernel->sum || p->consumer)
        return false;
    const double mean = 3 / (1 / (double)p->m + 1 / (double)p->n + 1 / (double)p->k);
    return round(p->axes ? mean : mean / 1.25) >= (double)winograd_side(arch, p->sum);
}
