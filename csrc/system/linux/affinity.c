/* Finds the CPUs that the process may use, and keeps the workers on those. */
#include "system/cpus.h"

#ifdef __linux__
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "system/libraries.h"

/* The main thread's affinity stands for the process's: a thread that pins itself speaks for itself
 * alone. */
void cg_process_affinity(cg_cpu_mask *mask) {
    memset(mask, 0, sizeof *mask);
    sched_getaffinity(getpid(), sizeof *mask, (cpu_set_t *)mask);
}

/* LLVM's OpenMP starts up when it is asked for its places, so it is not asked without a reason. */
static bool openmp_may_bind(void) {
    static const char *const names[] = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                                        "KMP_AFFINITY"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (getenv(names[i])) /* NOLINT(concurrency-mt-unsafe): nothing here sets one */
            return true;
    return false;
}

static void add_places_of(void *library, cg_cpu_mask *mask) {
    enum { MOST_IN_PLACE = 1024 };
    int (*count_places)(void) = (int (*)(void))cg_symbol(library, "omp_get_num_places");
    int (*count_cpus)(int) = (int (*)(int))cg_symbol(library, "omp_get_place_num_procs");
    void (*list_cpus)(int, int *) =
        (void (*)(int, int *))cg_symbol(library, "omp_get_place_proc_ids");
    const int places = count_places && count_cpus && list_cpus ? count_places() : 0;
    cg_cpu_mask all = {0};
    for (int place = 0; place < places; place++) {
        int cpus[MOST_IN_PLACE];
        const int count = count_cpus(place);
        if (count > MOST_IN_PLACE)
            return;
        list_cpus(place, cpus);
        for (int i = 0; i < count; i++)
            cg_add_to_mask(&all, cpus[i]);
        if (place == 0 && memcmp(&all, mask, sizeof all) != 0)
            return; /* somebody else has set the mask */
    }
    for (int word = 0; word < CG_MASK_WORDS; word++)
        mask->words[word] |= all.words[word];
}

void cg_add_openmp_places(cg_cpu_mask *mask) {
    cg_cpu_mask own;
    if (!openmp_may_bind() || sched_getaffinity(0, sizeof own, (cpu_set_t *)&own) != 0)
        return;
    void *library;
    for (int place = 0; (library = cg_next_library("omp", &place)); cg_close_library(library))
        add_places_of(library, mask);
    /* LLVM's pins a thread that calls it for the first time, as the user wants of the main one. */
    if (syscall(SYS_gettid) != getpid())
        sched_setaffinity(0, sizeof own, (cpu_set_t *)&own);
}

void cg_place_worker(int worker, cg_cpu_mask *followed) {
    (void)worker;
    cg_cpu_mask mask;
    cg_process_affinity(&mask);
    if (memcmp(&mask, followed, sizeof mask) != 0) {
        *followed = mask;
        cg_add_openmp_places(&mask);
        sched_setaffinity(0, sizeof mask, (cpu_set_t *)&mask);
    }
}
#endif
