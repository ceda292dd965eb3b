/* The arithmetic of Windows' processor groups. It calls nothing, so any system can test it.
 *
 * A group has up to 64 logical CPUs. Before Windows 11, a process starts in one group, and a thread
 * stays there unless it is moved. */
#ifndef CG_SYSTEM_GROUPS_H
#define CG_SYSTEM_GROUPS_H

#include "system/cpus.h"

typedef struct {
    cg_cpu_mask active;
    /* What the process's list of groups, its default CPU sets and its job allow. An empty mask
     * sets no limit. */
    cg_cpu_mask limits[3];
    int home;          /* the group in which the process's threads start */
    uint64_t affinity; /* within that group; 0 once the process has threads in several */
} cg_groups;

void cg_usable_in_groups(const cg_groups *groups, cg_cpu_mask *usable);

/* Deals workers out to the groups in proportion to their usable CPUs, so that few threads get a
 * core each. Thread 0 is the caller, and stays at home. */
int cg_group_of_worker(const cg_cpu_mask *usable, int home, int worker);

/* A job's CPU rate is in hundredths of a percent of the whole computer. */
CG_INLINE ptrdiff_t cg_cpus_at_rate(ptrdiff_t rate, ptrdiff_t all_cpus) {
    return rate > 0 ? cg_ceil_div(rate * all_cpus, 10000) : PTRDIFF_MAX;
}

#endif
