/* What the system says of its CPUs, and which of them this process may use.
 *
 * `root` is put before the paths of the system's files: "", except in tests. */
#ifndef CG_SYSTEM_CPUS_H
#define CG_SYSTEM_CPUS_H

#include "core/base.h"

/* A set of logical CPUs, with room for 8,192, the most that Linux is built for. On Windows each
 * word is a processor group. */
enum { CG_MASK_WORDS = 128 };
typedef struct {
    uint64_t words[CG_MASK_WORDS];
} cg_cpu_mask;

CG_INLINE bool cg_mask_has(const cg_cpu_mask *mask, int cpu) {
    return mask->words[cpu / 64] >> cpu % 64 & 1;
}

CG_INLINE void cg_add_to_mask(cg_cpu_mask *mask, int cpu) {
    if (cpu >= 0 && cpu < 64 * CG_MASK_WORDS)
        mask->words[cpu / 64] |= (uint64_t)1 << cpu % 64;
}

CG_INLINE int cg_count_cpus(const cg_cpu_mask *mask) {
    int count = 0;
    for (int word = 0; word < CG_MASK_WORDS; word++)
        count += mask->words[word] ? __builtin_popcountll(mask->words[word]) : 0;
    return count;
}

/* The CPUs on which the process may run. The mask is empty if the system does not tell. */
void cg_process_affinity(cg_cpu_mask *mask);
/* With OMP_PROC_BIND and its kin, OpenMP pins the main thread to the first of its places. If that
 * has narrowed the process's affinity, this adds the other places, which it had before. */
void cg_add_openmp_places(cg_cpu_mask *mask);
/* How many CPUs the quota of a container or a job can keep busy; PTRDIFF_MAX if there is none. */
ptrdiff_t cg_cpu_quota(const char *root);
/* Makes the calling worker run where the process may, and not only where the thread that started
 * it may. Workers count from 1. `followed` starts empty, and saves later calls their work. */
void cg_place_worker(int worker, cg_cpu_mask *followed);

/* One cache that holds data. The figures are unchecked, and 0 where they are missing. */
typedef struct {
    ptrdiff_t level, size, line, ways, shared_by;
} cg_cache_entry;

/* Lists one CPU's caches, and returns how many it has found. */
enum { CG_MOST_CACHES = 8 };
int cg_list_caches(const char *root, int cpu, cg_cache_entry entries[CG_MOST_CACHES]);

/* What no instruction tells of the CPU. */
typedef struct {
    bool dot, i8mm, bf16; /* Arm's extensions */
    bool zmm_on_demand;   /* AVX-512's registers are saved only once a thread uses them */
    ptrdiff_t family;     /* macOS's number for the kind of CPU */
} cg_cpu_facts;
cg_cpu_facts cg_ask_about_cpu(void);

#endif
