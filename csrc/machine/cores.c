/* Finds how many threads to use where the caller does not say. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/problem.h"
#include "machine/machine.h"
#include "machine/system.h"

#ifdef __linux__
int cg_allowed_cpus(void) {
    cg_cpu_mask mask;
    cg_process_affinity(&mask);
    cg_add_openmp_places(&mask);
    return (int)cg_clamp(CPU_COUNT_S(sizeof mask, mask.sets), 1, CG_MAX_THREADS);
}

/* Lowers `cpus` to one cgroup's quota. Version 2 has it in one file with its period. */
static ptrdiff_t within_cgroup(const char *folder, bool version_2, ptrdiff_t cpus) {
    char text[64], *period = text;
    cg_read_text(folder, version_2 ? "cpu.max" : "cpu.cfs_quota_us", text, sizeof text);
    const ptrdiff_t quota = strtoll(text, version_2 ? &period : NULL, 10); /* "max" gives 0 */
    if (!version_2)
        cg_read_text(folder, "cpu.cfs_period_us", text, sizeof text);
    const ptrdiff_t length = strtoll(period, NULL, 10);
    return quota > 0 && length > 0 ? cg_min(cpus, cg_ceil_div(quota, length)) : cpus;
}

static bool names_cpu(char *controllers) {
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "cpu") == 0)
            return true;
    return false;
}

/* A line is "number:controllers:path", with no controllers in version 2. Parents' quotas count. */
int cg_cpus_within_quota(const char *root, int allowed) {
    char text[CG_PATH_BYTES], *rest = text;
    cg_read_text(root, "proc/self/cgroup", text, sizeof text);
    ptrdiff_t cpus = allowed;
    while (rest) {
        char *path = strsep(&rest, "\n"), folder[CG_PATH_BYTES / 2];
        strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        const bool version_2 = path && !*controllers;
        if (!path || !(version_2 || names_cpu(controllers)))
            continue;
        for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
            *end = 0;
            (void)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%s", root,
                           version_2 ? "" : "/cpu", path);
            cpus = within_cgroup(folder, version_2, cpus);
        }
    }
    return (int)cpus;
}
#else
int cg_allowed_cpus(void) {
    return (int)cg_clamp(sysconf(_SC_NPROCESSORS_ONLN), 1, CG_MAX_THREADS);
}

int cg_cpus_within_quota(const char *root, int allowed) {
    (void)root;
    return allowed;
}
#endif

static const char *after_spaces(const char *text) {
    return text + strspn(text, " \t\r\n");
}

/* The whole number that a variable has before `end` or its own end: -1 for anything else, and
 * `unset` where it is empty. */
static ptrdiff_t count_in(const char *variable, char end, ptrdiff_t unset) {
    const char *text = getenv(variable); /* NOLINT(concurrency-mt-unsafe): nothing here sets one */
    text = after_spaces(text ? text : "");
    if (!isdigit((unsigned char)*text))
        return *text ? -1 : unset;
    char *rest;
    const ptrdiff_t count = strtoll(text, &rest, 10);
    text = after_spaces(rest);
    return !*text || *text == end ? count : -1;
}

/* OMP_NUM_THREADS lists a count for each level of nesting. */
int cg_shared_thread_count(const char *variable) {
    return (int)cg_clamp(count_in(variable, ',', 0), 0, CG_MAX_THREADS);
}

/* blas/threads.c replaces this. */
__attribute__((weak)) int cg_blas_threads_in_environment(void) {
    return 0;
}

int cg_threads_in_environment(void) {
    enum { UNSET = -2 };
    const ptrdiff_t own = count_in("CACHEGEMM_NUM_THREADS", 0, UNSET);
    if (own != UNSET)
        return own >= 1 && own <= CG_MAX_THREADS ? (int)own : -1;
    const int blas = cg_blas_threads_in_environment();
    const int openmp = cg_shared_thread_count("OMP_NUM_THREADS");
    /* As in OpenBLAS and MKL, a BLAS's variable comes before OpenMP's, but adds no cores. */
    return blas ? (int)cg_min(blas, cg_max(openmp, cg_cpus_within_quota("", cg_allowed_cpus())))
                : openmp;
}
