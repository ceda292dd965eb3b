/* Lets the threads of an OpenMP team work on a product. */
#include "runtime/openmp.h"

#include "runtime/float_mode.h"

static _Thread_local cg_openmp *chosen;
/* Keeps the C library away from `chosen`, whose first use allocates, and aborts if that fails. */
static atomic_bool ever_chosen;

/* GNU's runtime hangs in the child of a process that has used it, so a child keeps to the pool. */
static bool is_forked;

static void note_fork(void) {
    is_forked = true;
}

__attribute__((constructor)) static void watch_for_forks(void) {
    cg_on_fork(NULL, note_fork);
}

cg_openmp *cg_use_openmp(cg_openmp *runtime) {
    cg_openmp *before = chosen;
    chosen = runtime;
    if (!ever_chosen)
        ever_chosen = true;
    return before;
}

typedef struct {
    void (*work)(void *argument, int thread);
    void *argument;
    uintptr_t caller;
    int places;
    atomic_int taken;
    atomic_int float_errors; /* that the others have raised, which the caller is to see */
} region;

static void take_part(void *argument) {
    region *r = argument;
    const int thread = cg_this_thread() == r->caller ? 0 : ++r->taken;
    if (thread >= r->places)
        return;
    const uint64_t mode = cg_use_default_float_mode();
    if (thread)
        cg_forget_float_errors_but(0);
    r->work(r->argument, thread);
    if (thread && fetestexcept(CG_FLOAT_ERRORS))
        r->float_errors |= fetestexcept(CG_FLOAT_ERRORS);
    cg_restore_float_mode(mode);
}

bool cg_parallel_in_openmp(cg_team team, void (*work)(void *argument, int thread), void *argument) {
    cg_openmp *runtime = ever_chosen && !is_forked ? chosen : NULL;
    if (!runtime)
        return false;
    region r = {work, argument, cg_this_thread(), team.threads, 0, 0};
    chosen = NULL; /* a team within this one comes from the pool */
    /* All of the usual team is called, since GNU's runtime ends the threads that a region omits. */
    runtime(take_part, &r, 0, 0);
    chosen = runtime;
    if (r.float_errors)
        feraiseexcept(r.float_errors);
    return true;
}
