/* The count of calls, which goes to standard error at exit. It shows whether preloading worked. */
#include "blas/tally.h"

#include <pthread.h>
#include <stdio.h>

enum { TYPES = 4 };
_Static_assert(CG_C128 - CG_F32 == TYPES - 1, "BLAS's types follow each other");

static atomic_size_t calls[CG_ROUTINE_COUNT][TYPES][2];

void cg_name_entry(cg_entry entry, char name[CG_NAME_BYTES]) {
    static const char *const routines[CG_ROUTINE_COUNT] = {
        "gemm", "gemv", "syrk", "herk", "gemmt", "gemmtr", "gemm_batch", "gemm_batch_strided"};
    (void)snprintf(name, CG_NAME_BYTES, "%s%c%s", entry.cblas ? "cblas_" : "",
                   "sdcz"[entry.type - CG_F32], routines[entry.routine]);
}

void cg_add_to_tally(cg_entry entry) {
    calls[entry.routine][entry.type - CG_F32][entry.cblas]++;
}

static void forget_calls(void) {
    if (cg_settings_in_force.reports)
        memset(calls, 0, sizeof calls);
}

/* The child of a fork reports its own calls. */
__attribute__((constructor)) static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, forget_calls);
}

__attribute__((destructor)) static void report(void) {
    for (cg_routine routine = CG_GEMM; routine < CG_ROUTINE_COUNT; routine++)
        for (cg_type type = CG_F32; type <= CG_C128; type++)
            for (int cblas = 0; cblas < 2; cblas++) {
                const size_t count = calls[routine][type - CG_F32][cblas];
                if (!count)
                    continue;
                char name[CG_NAME_BYTES];
                cg_name_entry((cg_entry){routine, type, cblas}, name);
                (void)fprintf(stderr, "cachegemm: calls of %s: %zu\n", name, count);
            }
}
