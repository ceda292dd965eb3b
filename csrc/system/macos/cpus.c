/* Asks sysctl about the CPUs. macOS has neither affinities nor quotas. */
#include "system/cpus.h"

#ifdef __APPLE__
#include <stdio.h>
#include <sys/sysctl.h>
#include <unistd.h>

/* 0 if there is no such number. */
static ptrdiff_t number(const char *name) {
    int64_t value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) ? 0 : value;
}

void cg_process_affinity(cg_cpu_mask *mask) {
    memset(mask, 0, sizeof *mask);
    for (int cpu = 0, count = (int)sysconf(_SC_NPROCESSORS_ONLN); cpu < count; cpu++)
        cg_add_to_mask(mask, cpu);
}

void cg_add_openmp_places(cg_cpu_mask *mask) {
    (void)mask;
}

ptrdiff_t cg_cpu_quota(const char *root) {
    (void)root;
    return PTRDIFF_MAX;
}

void cg_place_worker(int worker, cg_cpu_mask *followed) {
    (void)worker, (void)followed;
}

/* Where a Mac has two kinds of core, we count the performance cores, kind 0, first. */
int cg_list_caches(const char *root, int cpu, cg_cache_entry entries[CG_MOST_CACHES]) {
    (void)root;
    static const char *const names[] = {"l1d", "l2", "l3"};
    const int kind = number("hw.nperflevels") > 1 && cpu >= number("hw.perflevel0.logicalcpu");
    for (int i = 0; i < 3; i++) {
        char of_kind[64], of_all[64], sharers[64];
        (void)snprintf(of_kind, sizeof of_kind, "hw.perflevel%d.%scachesize", kind, names[i]);
        (void)snprintf(of_all, sizeof of_all, "hw.%scachesize", names[i]);
        (void)snprintf(sharers, sizeof sharers, "hw.perflevel%d.cpusper%s", kind, names[i]);
        const ptrdiff_t size = number(of_kind);
        entries[i] = (cg_cache_entry){i + 1, size || kind ? size : number(of_all),
                                      number("hw.cachelinesize"), 0, number(sharers)};
    }
    return 3;
}

/* Apple's cores are reported to gain nothing from the matrix and bfloat16 instructions. */
cg_cpu_facts cg_ask_about_cpu(void) {
    return (cg_cpu_facts){.dot = number("hw.optional.arm.FEAT_DotProd"),
                          .zmm_on_demand = number("hw.optional.avx512f"),
                          .family = number("hw.cpufamily")};
}
#endif
