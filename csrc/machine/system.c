/* Reads what the operating system says of the computer. */
#include "machine/system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "machine/libraries.h"
#include "machine/machine.h"

#ifdef __APPLE__
#include <sys/sysctl.h>

ptrdiff_t cg_sysctl(const char *name) {
    int64_t value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) ? 0 : value;
}

ptrdiff_t cg_cpu_family(void) {
    return cg_sysctl("hw.cpufamily");
}
#else
ptrdiff_t cg_cpu_family(void) {
    return 0;
}

void cg_read_text(const char *folder, const char *name, char *text, size_t size) {
    char path[CG_PATH_BYTES];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    text[file < 0 ? 0 : cg_max(read(file, text, size - 1), 0)] = 0;
    if (file >= 0)
        close(file);
}
#endif

#ifdef __linux__
void cg_process_affinity(cg_cpu_mask *mask) {
    memset(mask, 0, sizeof *mask);
    sched_getaffinity(getpid(), sizeof *mask, mask->sets);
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
    int (*count_places)(void) = (int (*)(void))dlsym(library, "omp_get_num_places");
    int (*count_cpus)(int) = (int (*)(int))dlsym(library, "omp_get_place_num_procs");
    void (*list_cpus)(int, int *) = (void (*)(int, int *))dlsym(library, "omp_get_place_proc_ids");
    const int places = count_places && count_cpus && list_cpus ? count_places() : 0;
    cg_cpu_mask all = {0};
    for (int place = 0; place < places; place++) {
        int cpus[MOST_IN_PLACE];
        const int count = count_cpus(place);
        if (count > MOST_IN_PLACE)
            return;
        list_cpus(place, cpus);
        for (int i = 0; i < count; i++)
            CPU_SET_S((size_t)cpus[i], sizeof all, all.sets);
        if (place == 0 && !CPU_EQUAL_S(sizeof all, all.sets, mask->sets))
            return; /* somebody else has set the mask */
    }
    CPU_OR_S(sizeof all, mask->sets, mask->sets, all.sets);
}

void cg_add_openmp_places(cg_cpu_mask *mask) {
    cg_cpu_mask own;
    if (!openmp_may_bind() || sched_getaffinity(0, sizeof own, own.sets) != 0)
        return;
    void *library;
    for (int place = 0; (library = cg_next_library("omp", &place)); dlclose(library))
        add_places_of(library, mask);
    dlerror(); /* NOLINT(concurrency-mt-unsafe): clears this thread's record of missing names */
    /* LLVM's pins a thread that calls it for the first time, as the user wants of the main one. */
    if (syscall(SYS_gettid) != getpid())
        sched_setaffinity(0, sizeof own, own.sets);
}
#endif
