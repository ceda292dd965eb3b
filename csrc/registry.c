/* The list of kernels, and the choice among them. */
#include <stdio.h>

#include "kernel.h"

/* Each list is in order of preference, and ends with NULL. */
typedef const cg_kernel *const kernel_list[];
extern kernel_list cg_portable_kernels, cg_portable_fma_kernels, cg_neon_kernels, cg_avx2_kernels,
    cg_avx_vnni_kernels, cg_avx512_kernels, cg_avx512_vnni_kernels;

static const cg_kernel *const *const lists[] = {
#if defined(__x86_64__)
    cg_avx512_vnni_kernels, cg_avx512_kernels,       cg_avx_vnni_kernels, cg_avx2_kernels,
#elif defined(__aarch64__)
    cg_neon_kernels,
#endif
    cg_portable_kernels,    cg_portable_fma_kernels,
};
enum { LIST_COUNT = sizeof lists / sizeof *lists };

static const cg_kernel *kernel_at(int index) {
    for (int list = 0; list < LIST_COUNT; list++)
        for (const cg_kernel *const *kernel = lists[list]; *kernel; kernel++)
            if (index-- == 0)
                return *kernel;
    return NULL;
}

int cg_kernel_index(const cg_kernel *kernel) {
    int index = 0;
    while (kernel_at(index) != kernel)
        index++;
    return index;
}

static bool available(const cg_kernel *kernel) {
    return (kernel->features & ~cg_cpu_features()) == 0;
}

static bool serves(const cg_kernel *kernel, const cg_needs *needs) {
    if (!cg_is_integer(needs->sum))
        return kernel->sum == needs->sum && (kernel->fused || !needs->fused);
    if (!cg_is_integer(kernel->sum) || (needs->ungrouped && kernel->group > 1))
        return false;
    if (kernel->input == CG_BOOL)
        return needs->boolean;
    if (kernel->sum == CG_I32 && !needs->sums_fit_32)
        return false;
    /* Inputs cut to the width of the sums still give the right sums, modulo that width. */
    return needs->input_bits <= kernel->input_bits ||
           kernel->input_bits == 8 * cg_size_of(kernel->sum);
}

/* Whether a result a few tiles wide leaves `first` a narrow last tile, and `other` none. */
static bool fits_better(const cg_kernel *other, const cg_kernel *first, ptrdiff_t cols) {
    const ptrdiff_t padded = cg_round_up(cols, first->lanes);
    return first->isa == CG_AVX512 && cols <= 4 * (ptrdiff_t)other->nr && padded % first->nr &&
           (padded - 1) % other->nr + 1 >= first->nr;
}

const cg_kernel *cg_find_kernel(const cg_machine *machine, const cg_needs *needs) {
    int preferred = machine->tuning[needs->sum].kernel;
    const cg_kernel *best = preferred > 0 ? kernel_at(preferred - 1) : NULL;
    if (best && best->isa == machine->isa && available(best) && serves(best, needs))
        return best;
    best = NULL;
    for (int list = 0; list < LIST_COUNT; list++) {
        if (lists[list][0]->isa != machine->isa || !available(lists[list][0]))
            continue;
        const cg_kernel *const *kernel = lists[list];
        while (*kernel && !serves(*kernel, needs))
            kernel++;
        for (const cg_kernel *const *other = kernel; needs->cols && *other; other++)
            if (serves(*other, needs) && fits_better(*other, *kernel, needs->cols))
                return *other;
        if (*kernel && (!best || (*kernel)->group > best->group))
            best = *kernel;
    }
    return best;
}

bool cg_describe_kernel(int index, cg_kernel_info *info) {
    const cg_kernel *kernel = kernel_at(index);
    if (!kernel)
        return false;
    *info = (cg_kernel_info){.isa = kernel->isa,
                             .sum = kernel->input == CG_BOOL ? CG_BOOL : kernel->sum,
                             .mr = kernel->mr,
                             .nr = kernel->nr,
                             .available = available(kernel)};
    (void)snprintf(info->name, sizeof info->name, "%s_%s_%dx%d", kernel->arithmetic,
                   kernel->variant, kernel->mr, kernel->nr);
    return true;
}

bool cg_isa_available(cg_isa isa) {
    for (int list = 0; list < LIST_COUNT; list++)
        if (lists[list][0]->isa == isa && available(lists[list][0]))
            return true;
    return false;
}
