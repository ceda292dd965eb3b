/* Finds which CPUs of Windows' processor groups a process may use, and where each worker goes. */
#include "system/groups.h"

/* A limit that would leave nothing is not in force, since the process is running somewhere. */
static void narrow(cg_cpu_mask *usable, const cg_cpu_mask *limit) {
    uint64_t shared = 0;
    for (int group = 0; group < CG_MASK_WORDS; group++)
        shared |= usable->words[group] & limit->words[group];
    for (int group = 0; shared && group < CG_MASK_WORDS; group++)
        usable->words[group] &= limit->words[group];
}

void cg_usable_in_groups(const cg_groups *groups, cg_cpu_mask *usable) {
    *usable = groups->active;
    /* The whole of one group is what every process starts with, so it is nobody's wish. */
    if (groups->affinity != groups->active.words[groups->home]) {
        cg_cpu_mask affinity = {0};
        affinity.words[groups->home] = groups->affinity;
        narrow(usable, &affinity);
    }
    for (size_t i = 0; i < sizeof groups->limits / sizeof *groups->limits; i++)
        narrow(usable, &groups->limits[i]);
}

int cg_group_of_worker(const cg_cpu_mask *usable, int home, int worker) {
    int threads[CG_MASK_WORDS] = {0}, chosen = home;
    for (int thread = 1; thread <= worker; thread++) {
        threads[chosen]++;
        int cpus_of_chosen = 0;
        for (int group = 0; group < CG_MASK_WORDS; group++) {
            const int cpus = __builtin_popcountll(usable->words[group]);
            if (cpus &&
                (!cpus_of_chosen || threads[group] * cpus_of_chosen < threads[chosen] * cpus)) {
                chosen = group;
                cpus_of_chosen = cpus;
            }
        }
    }
    return chosen;
}
