/* The list of kernels, and the choice among them. */
#include "kernels/registry.h"

#include <stdatomic.h>
#include <stdio.h>

#include "kernels/catalogue.h"
#include "machine/microarch.h"

/* Each names a file's list, which is in order of preference and ends with NULL. The lists are in
 * that order too. Distances have lists of their own, and so have products with the use CG_GENERAL.
 */
/* clang-format off */
#if defined(__x86_64__)
#define NATIVE(F)                                                                                  \
    F(avx512_vnni) F(avx512) F(avx512_double) F(avx512_complex) F(avx512_integer)                  \
    F(avx_vnni) F(avx2) F(avx2_integer)
#define SPECIAL(F)                                                                                 \
    F(avx512_vnni_quantised) F(avx512_quantised) F(avx_vnni_quantised) F(avx2_quantised)           \
    F(avx512_vnni_bytes) F(avx512_bf16) F(avx512_widening) F(avx_vnni_bytes) F(avx2_widening)      \
    F(avx512_winograd) F(avx2_winograd)
#define NATIVE_DISTANCES(F) F(avx512_distances) F(avx2_distances)
#elif defined(__aarch64__)
#define NATIVE(F) F(neon)
#define SPECIAL(F) F(neon_quantised) F(neon_i8mm) F(neon_dot) F(neon_bf16) F(neon_widening)
#define NATIVE_DISTANCES(F) F(neon_distances)
#else
#define NATIVE(F)
#define SPECIAL(F)
#define NATIVE_DISTANCES(F)
#endif
#define GENERAL(F) NATIVE(F) F(portable) F(portable_fma)
#ifdef CG_TEST_KERNELS /* from tests/c */
#define PRODUCTS(F) GENERAL(F) SPECIAL(F) F(test_special)
#else
#define PRODUCTS(F) GENERAL(F) SPECIAL(F)
#endif
#define LISTS(F) PRODUCTS(F) NATIVE_DISTANCES(F) F(portable_distances) F(portable_fma_distances)
/* clang-format on */

#define DECLARED(name) extern const cg_kernel *const cg_##name##_kernels[];
#define LISTED(name) cg_##name##_kernels,
LISTS(DECLARED)
static const cg_kernel *const *const lists[] = {LISTS(LISTED)};
#define NUMBERED(name) LIST_##name,
#define RENUMBERED(name) PRODUCT_LIST_##name,
enum { GENERAL(NUMBERED) GENERAL_LISTS };
enum { PRODUCTS(RENUMBERED) PRODUCT_LISTS };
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

bool cg_serves(const cg_kernel *kernel, const cg_needs *needs) {
    if (needs->ungrouped && kernel->group > 1)
        return false;
    if (kernel->operation != needs->operation)
        return kernel->operation == CG_ANY_PRODUCT && needs->boolean;
    if (!cg_is_integer(needs->sum))
        return kernel->sum == needs->sum && (kernel->fused || !needs->fused);
    if (!cg_is_integer(kernel->sum) || (kernel->sum == CG_I32 && !needs->sums_fit_32))
        return false;
    /* Inputs cut to the width of the sums still give the right sums, modulo that width. */
    return needs->input_bits <= kernel->input_bits ||
           kernel->input_bits == 8 * cg_size_of(kernel->sum);
}

CG_INLINE bool can_run(const cg_kernel *kernel, const cg_machine *machine) {
    return kernel->isa == machine->isa && cg_cpu_has(kernel->features);
}

CG_INLINE bool suits(const cg_kernel *kernel, const cg_needs *needs, const cg_machine *machine) {
    if (!(kernel->uses & needs->use))
        return false;
    if (needs->use == CG_STORING)
        return cg_reads_type(kernel, needs->sum);
    if (!kernel->suits)
        return cg_serves(kernel, needs);
    return kernel->operation == needs->operation && kernel->suits(kernel, needs, machine->arch);
}

const cg_kernel *cg_find_kernel(const cg_machine *machine, const cg_needs *needs) {
    const int preferred = machine->tuning[needs->sum].kernel;
    const cg_kernel *best = preferred > 0 ? kernel_at(preferred - 1) : NULL;
    if (best && can_run(best, machine) && suits(best, needs, machine))
        return best;
    best = NULL;
    const bool general = needs->use == CG_GENERAL, distance = cg_is_distance(needs->operation);
    const int first = distance ? PRODUCT_LISTS : general ? 0 : GENERAL_LISTS;
    const int end = distance ? LIST_COUNT : general ? GENERAL_LISTS : PRODUCT_LISTS;
    for (int list = first; list < end; list++) {
        const cg_kernel *const *kernel = lists[list];
        if (!can_run(*kernel, machine))
            continue;
        while (*kernel && !suits(*kernel, needs, machine))
            kernel++;
        if (*kernel && (!best || cg_terms_at_once(*kernel) > cg_terms_at_once(best)))
            best = *kernel;
    }
    return best;
}

bool cg_describe_kernel(int index, cg_kernel_info *info) {
    const cg_kernel *kernel = kernel_at(index);
    if (!kernel)
        return false;
    const bool distance = cg_is_distance(kernel->operation);
    *info = (cg_kernel_info){.isa = kernel->isa->name,
                             .distance = distance,
                             .sum = kernel->operation == CG_ANY_PRODUCT ? CG_BOOL : kernel->sum,
                             .mr = kernel->mr,
                             .nr = kernel->nr,
                             .a_type = kernel->a.type,
                             .b_type = kernel->b.type,
                             .b_group = kernel->b.group,
                             .general = (kernel->uses & CG_GENERAL) && !distance,
                             .quantised_bits = kernel->b.quantised_bits,
                             .available = cg_cpu_has(kernel->features)};
    (void)snprintf(info->name, sizeof info->name, "%s_%s_%dx%d", kernel->arithmetic,
                   kernel->variant, kernel->mr, kernel->nr);
    return true;
}

bool cg_set_up_machine(cg_machine *machine, const char *name, cg_caches caches) {
    static atomic_size_t machines;
    for (int list = 0; list < LIST_COUNT; list++) {
        const cg_isa *isa = lists[list][0]->isa;
        if (!cg_cpu_has(isa->features) || (name && strcmp(name, isa->name) != 0))
            continue;
        *machine = (cg_machine){.isa = isa,
                                .arch = cg_find_microarch(cg_identify_cpu(), isa->vector_bytes),
                                .l1 = caches.l1,
                                .l2 = caches.l2,
                                .l3 = caches.l3};
        machine->serial = ++machines;
        return true;
    }
    return false;
}

const char *cg_isa_name(const cg_machine *machine) {
    return machine->isa->name;
}
