/* The list of kernels, and the choice among them. */
#include "kernels/registry.h"

#include <stdatomic.h>
#include <stdio.h>

#include "kernels/catalogue.h"
#include "machine/microarch.h"

/* Each names a file's list, which is in order of preference and ends with NULL. The lists are in
 * that order too. */
#if defined(__x86_64__)
#define NATIVE(F) F(avx512_vnni) F(avx512) F(avx512_integer) F(avx_vnni) F(avx2)
#define QUANTISED(F)                                                                               \
    F(avx512_vnni_quantised) F(avx512_quantised) F(avx_vnni_quantised) F(avx2_quantised)
#define NARROW(F)                                                                                  \
    F(avx512_vnni_bytes) F(avx512_bf16) F(avx512_widening) F(avx_vnni_bytes) F(avx2_widening)
#elif defined(__aarch64__)
#define NATIVE(F) F(neon)
#define QUANTISED(F) F(neon_quantised)
#define NARROW(F) F(neon_i8mm) F(neon_dot) F(neon_bf16) F(neon_widening)
#else
#define NATIVE(F)
#define QUANTISED(F)
#define NARROW(F)
#endif
#define LISTS(F) NATIVE(F) F(portable) F(portable_fma)

#define DECLARED(name) extern const cg_kernel *const cg_##name##_kernels[];
#define LISTED(name) cg_##name##_kernels,
LISTS(DECLARED)
QUANTISED(DECLARED)
NARROW(DECLARED)
static const cg_kernel *const *const lists[] = {LISTS(LISTED) QUANTISED(LISTED) NARROW(LISTED)};
#define NUMBERED(name) LIST_##name,
enum { LISTS(NUMBERED) PLAIN_LISTS };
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
    if (!cg_is_integer(needs->sum))
        return kernel->sum == needs->sum && (kernel->fused || !needs->fused);
    if (!cg_is_integer(kernel->sum) || (needs->ungrouped && kernel->group > 1))
        return false;
    if (cg_reads_bits(kernel))
        return needs->boolean;
    if (kernel->sum == CG_I32 && !needs->sums_fit_32)
        return false;
    /* Inputs cut to the width of the sums still give the right sums, modulo that width. */
    return needs->input_bits <= kernel->input_bits ||
           kernel->input_bits == 8 * cg_size_of(kernel->sum);
}

const cg_kernel *cg_find_kernel(const cg_machine *machine, const cg_needs *needs) {
    int preferred = machine->tuning[needs->sum].kernel;
    const cg_kernel *best = preferred > 0 ? kernel_at(preferred - 1) : NULL;
    if (best && best->stream && best->isa == machine->isa && cg_cpu_has(best->features) &&
        cg_serves(best, needs))
        return best;
    best = NULL;
    for (int list = 0; list < PLAIN_LISTS; list++) {
        if (lists[list][0]->isa != machine->isa || !cg_cpu_has(lists[list][0]->features))
            continue;
        const cg_kernel *const *kernel = lists[list];
        while (*kernel && !cg_serves(*kernel, needs))
            kernel++;
        if (*kernel && (!best || cg_terms_at_once(*kernel) > cg_terms_at_once(best)))
            best = *kernel;
    }
    return best;
}

static bool reads(const cg_kernel *kernel, const cg_machine *machine, int bits, bool rounded) {
    return kernel && kernel->isa == machine->isa && kernel->quantised_bits == bits &&
           (kernel->round_row != NULL) == rounded && cg_cpu_has(kernel->features);
}

const cg_kernel *cg_find_quantised_kernel(const cg_machine *machine, int bits, bool rounded) {
    const int preferred = machine->tuning[CG_F32].kernel;
    if (preferred > 0 && reads(kernel_at(preferred - 1), machine, bits, rounded))
        return kernel_at(preferred - 1);
    for (int list = PLAIN_LISTS; list < LIST_COUNT; list++)
        for (const cg_kernel *const *kernel = lists[list]; *kernel; kernel++)
            if (reads(*kernel, machine, bits, rounded))
                return *kernel;
    return NULL;
}

static bool takes(const cg_kernel *kernel, const cg_machine *machine, cg_type a, cg_type b,
                  int b_group) {
    return kernel && kernel->narrow && kernel->a_type == a && kernel->b_type == b &&
           (!b_group || kernel->b_group == b_group) && kernel->isa == machine->isa &&
           cg_cpu_has(kernel->features);
}

const cg_kernel *cg_find_narrow_kernel(const cg_machine *machine, cg_type a, cg_type b,
                                       int b_group) {
    const int preferred = machine->tuning[cg_is_integer(a) ? CG_I32 : CG_F32].kernel;
    if (preferred > 0 && takes(kernel_at(preferred - 1), machine, a, b, b_group))
        return kernel_at(preferred - 1);
    for (int list = PLAIN_LISTS; list < LIST_COUNT; list++)
        for (const cg_kernel *const *kernel = lists[list]; *kernel && (*kernel)->narrow; kernel++)
            if (takes(*kernel, machine, a, b, b_group))
                return *kernel;
    return NULL;
}

bool cg_describe_kernel(int index, cg_kernel_info *info) {
    const cg_kernel *kernel = kernel_at(index);
    if (!kernel)
        return false;
    *info = (cg_kernel_info){.isa = kernel->isa->name,
                             .sum = cg_reads_bits(kernel) ? CG_BOOL : kernel->sum,
                             .mr = kernel->mr,
                             .nr = kernel->nr,
                             .a_type = kernel->a_type,
                             .b_type = kernel->b_type,
                             .b_group = kernel->b_group,
                             .general = kernel->stream != NULL,
                             .quantised_bits = kernel->quantised_bits,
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
