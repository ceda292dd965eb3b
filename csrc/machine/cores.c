/* Finds how many threads to use where the caller does not say. */
#include <ctype.h>
#include <stdlib.h>

#include "core/problem.h"
#include "machine/environment.h"
#include "machine/machine.h"
#include "system/cpus.h"

int cg_allowed_cpus(void) {
    cg_cpu_mask mask;
    cg_process_affinity(&mask);
    cg_add_openmp_places(&mask);
    return (int)cg_clamp(cg_count_cpus(&mask), 1, CG_MAX_THREADS);
}

int cg_cpus_within_quota(const char *root, int allowed) {
    return (int)cg_min(allowed, cg_cpu_quota(root));
}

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
