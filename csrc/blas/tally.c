/* The count of calls, which goes to standard error at exit. It shows whether preloading worked. */
#include "blas/tally.h"

#include <stdio.h>

#include "system/threads.h"

enum { TYPES = 4 };
static const cg_type types[TYPES] = {CG_F32, CG_F64, CG_C64, CG_C128};

static atomic_size_t calls[CG_ROUTINE_COUNT][TYPES][2];

static int place_of(cg_type type) {
    int place = 0;
    while (place < TYPES - 1 && types[place] != type)
        place++;
    return place;
}

void cg_name_entry(cg_entry entry, char name[CG_NAME_BYTES]) {
    static const char *const routines[CG_ROUTINE_COUNT] = {
        "gemm", "gemv", "syrk", "herk", "gemmt", "gemmtr", "gemm_batch", "gemm_batch_strided"};
    (void)snprintf(name, CG_NAME_BYTES, "%s%c%s", entry.cblas ? "cblas_" : "",
                   "sdcz"[place_of(entry.type)], routines[entry.routine]);
}

void cg_add_to_tally(cg_entry entry) {
    calls[entry.routine][place_of(entry.type)][entry.cblas]++;
}

static void forget_calls(void) {
    if (cg_settings_in_force.reports)
        memset(calls, 0, sizeof calls);
}

/* The child of a fork reports its own calls. */
__attribute__((constructor)) static void watch_for_forks(void) {
    cg_on_fork(NULL, forget_calls);
}

__attribute__((destructor)) static void report(void) {
    for (cg_routine routine = CG_GEMM; routine < CG_ROUTINE_COUNT; routine++)
        for (int place = 0; place < TYPES; place++)
            for (int cblas = 0; cblas < 2; cblas++) {
                const size_t count = calls[routine][place][cblas];
                if (!count)
                    continue;
                char name[CG_NAME_BYTES];
                cg_name_entry((cg_entry){routine, types[place], cblas}, name);
                (void)fprintf(stderr, "cachegemm: calls of %s: %zu\n", name, count);
            }
}
