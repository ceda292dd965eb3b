/* What the planner knows of the computer, and how that is found. cffi reads this file too. */
#ifndef CG_MACHINE_MACHINE_H
#define CG_MACHINE_MACHINE_H

#include "core/types.h"

typedef struct {
    ptrdiff_t size, line, ways, shared_by; /* bytes, bytes, a count, and logical CPUs */
} cg_cache;

/* The data caches. A size of 0 means that there is no such level. */
typedef struct {
    cg_cache l1, l2, l3;
    cg_cache l4; /* rare, and only tells one computer from another */
} cg_caches;

/* Replacements for what the planner derives. 0 keeps the derived value; any other is clamped. */
typedef struct {
    int kernel; /* 1 + the index of a kernel to prefer wherever it is exact */
    ptrdiff_t mc, kc, nc;
    ptrdiff_t padding;      /* 1 + the cache lines added between packed rows and panels */
    ptrdiff_t thread_work;  /* multiply-adds, or their worth in traffic, that a thread must get */
    ptrdiff_t pack_rows;    /* rows of a from which b is packed */
    ptrdiff_t strassen_min; /* a sub-product's side at which one Strassen level breaks even */
} cg_tuning;

typedef struct {
    const struct cg_isa *isa;        /* whose kernels to use */
    const struct cg_microarch *arch; /* the tuned numbers */
    size_t serial; /* tells it from every other; once it is used, nothing in it may change */
    cg_cache l1, l2, l3;
    cg_tuning tuning[CG_TYPE_COUNT]; /* by the problem's `sum` */
} cg_machine;

/* In what follows, `root` is put before the paths of the system's files: "", except in tests. */

/* What the system says, unchecked, with 0 for a missing figure. Where cores differ, this gives the
 * first one's caches, or with `tightest` the L1 and the L2 that leave a thread the least room. */
cg_caches cg_reported_caches(const char *root, bool tightest);
/* The same, with a default in place of each figure that is missing or makes no sense. */
cg_caches cg_sensible_caches(cg_caches reported);

/* macOS's number for the kind of CPU; 0 elsewhere. */
ptrdiff_t cg_cpu_family(void);

/* The logical CPUs in the process's affinity mask. */
int cg_allowed_cpus(void);
/* How many of `allowed` CPUs the container's quota can keep busy. */
int cg_cpus_within_quota(const char *root, int allowed);
/* CACHEGEMM_NUM_THREADS, else OMP_NUM_THREADS, else 0; or -1 if the first has a bad value. */
int cg_threads_in_environment(void);

#endif
