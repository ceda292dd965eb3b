/* Obeys the limits that a program puts on the threads of its BLAS, in whose place we run.
 *
 * Those in the environment lower the count that the library starts with. Later ones, such as
 * threadpoolctl's, go straight to that BLAS through a handle, where preloading cannot catch them.
 * So each call that is worth a second thread asks every BLAS in the process for its count. */
#include "blas/threads.h"

#include <stdatomic.h>

#include "include/cachegemm.h"
#include "machine/environment.h"
#include "machine/machine.h"
#include "runtime/stack_room.h"
#include "system/libraries.h"
#include "system/threads.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

enum {
    LEAST_WORK = 1 << 14, /* below this no second thread pays, so the question is spared */
    MOST_PEERS = 16,
    MKL_DOMAIN_BLAS = 1,
};

/* What OpenBLAS says of how it was built. */
enum { WITHOUT_THREADS, WITH_PTHREADS, WITH_OPENMP };

typedef enum { OPENBLAS, MKL, BLIS, FLEXIBLAS, ACCELERATE, OPENMP, VENDORS } vendor;

/* Each vendor's variables, in the order in which it prefers them. */
static const char *const variables[VENDORS][3] = {
    [OPENBLAS] = {"OPENBLAS_NUM_THREADS", "OPENBLAS_DEFAULT_NUM_THREADS", "GOTO_NUM_THREADS"},
    [MKL] = {"MKL_NUM_THREADS"},
    [BLIS] = {"BLIS_NUM_THREADS", "BLIS_NT"},
    [FLEXIBLAS] = {"FLEXIBLAS_NUM_THREADS"},
    [ACCELERATE] = {"VECLIB_MAXIMUM_THREADS"},
};

static const char BY_DOMAIN[] = "MKL_Domain_Get_Max_Threads"; /* the one that takes an argument */

/* The functions that tell a count. numpy's and scipy's copies of OpenBLAS have their own names. */
static const struct {
    vendor vendor;
    const char *count, *threading;
} functions[] = {
    {OPENBLAS, "openblas_get_num_threads", "openblas_get_parallel"},
    {OPENBLAS, "openblas_get_num_threads64_", "openblas_get_parallel64_"},
    {OPENBLAS, "scipy_openblas_get_num_threads", "scipy_openblas_get_parallel"},
    {OPENBLAS, "scipy_openblas_get_num_threads64_", "scipy_openblas_get_parallel64_"},
    {MKL, "MKL_Get_Max_Threads", NULL},
    {MKL, BY_DOMAIN, NULL},
    {BLIS, "bli_thread_get_num_threads", NULL},
    {FLEXIBLAS, "flexiblas_get_num_threads", NULL},
};

/* Another BLAS in this process. */
typedef struct {
    void *count;
    bool by_domain;
    int first_count; /* what the environment gives it; any other count is a limit of the program's
                      */
} peer;

static peer peers[MOST_PEERS];
static atomic_int peer_count;
static atomic_flag looking = ATOMIC_FLAG_INIT; /* guards additions to the list, and `loads` */
static atomic_bool list_is_current;
static size_t loads;

static int count_in_environment(vendor own) {
    int count = 0;
    for (int i = 0; !count && i < COUNT(variables[own]) && variables[own][i]; i++)
        count = cg_shared_thread_count(variables[own][i]);
    return count;
}

int cg_blas_threads_in_environment(void) {
    int least = 0;
    for (vendor own = OPENBLAS; own < VENDORS; own++) {
        const int count = count_in_environment(own);
        least = count && (!least || count < least) ? count : least;
    }
    return least;
}

/* Unasked, BLIS takes one thread. The others take every CPU, and at most those if asked. */
static int first_count_of(vendor own) {
    int asked = count_in_environment(own);
    asked = asked ? asked : cg_shared_thread_count("OMP_NUM_THREADS");
    if (own == BLIS)
        return asked ? asked : 1;
    return asked ? (int)cg_min(asked, cg_allowed_cpus()) : cg_allowed_cpus();
}

static bool is_listed(const void *count) {
    for (int i = 0; i < peer_count; i++)
        if (peers[i].count == count)
            return true;
    return false;
}

/* Returns whether it has added one. An OpenBLAS that was built without threads says nothing of what
 * the program wants, and one with OpenMP follows OpenMP's count. */
static bool add_peers_in(void *library) {
    const int before = peer_count;
    for (int i = 0; i < COUNT(functions) && peer_count < MOST_PEERS; i++) {
        void *count = cg_symbol(library, functions[i].count);
        void *asks = functions[i].threading ? cg_symbol(library, functions[i].threading) : NULL;
        const int threading = asks ? ((int (*)(void))asks)() : WITH_PTHREADS;
        const vendor own = threading == WITH_OPENMP ? OPENMP : functions[i].vendor;
        count = threading == WITH_OPENMP ? cg_symbol(library, "omp_get_max_threads") : count;
        if (count && threading != WITHOUT_THREADS && !is_listed(count)) {
            peers[peer_count] = (peer){count, functions[i].count == BY_DOMAIN, first_count_of(own)};
            peer_count++;
        }
    }
    return peer_count > before;
}

CG_NOINLINE void *find_peers(void *unused) {
    /* torch has MKL linked in, and its calls of BLAS's names come to us. */
    static const char *const words[] = {"blas", "blis", "mkl_rt", "_lp64", "libtorch_cpu"};
    for (int i = 0; i < COUNT(words); i++) {
        void *library;
        for (int place = 0; (library = cg_next_library(words[i], &place));)
            if (!add_peers_in(library)) /* else the handle keeps its functions there */
                cg_close_library(library);
    }
    return unused;
}

static void update_peers(void) {
    if (atomic_flag_test_and_set(&looking))
        return;
    const size_t now = cg_count_loads();
    if (!list_is_current || now != loads) {
        list_is_current = false;
        loads = now;
        const bool has_room = cg_has_stack_room();
        if (has_room)
            find_peers(NULL);
        list_is_current = has_room || cg_run_on_new_stack(find_peers, NULL);
    }
    atomic_flag_clear(&looking);
}

static void stop_looking(void) {
    atomic_flag_clear(&looking);
}

/* The child of a fork lacks the thread that may have been looking. */
__attribute__((constructor)) static void watch_for_forks(void) {
    cg_on_fork(NULL, stop_looking);
}

int cg_blas_threads(double work) {
    int threads = work < LEAST_WORK ? 1 : cachegemm_get_num_threads();
    if (threads == 1)
        return 1;
    update_peers();
    if (!list_is_current) /* another thread is looking, and may yet find a limit */
        return 1;
    for (const peer *x = peers, *end = peers + peer_count; x < end; x++) {
        const int count =
            x->by_domain ? ((int (*)(int))x->count)(MKL_DOMAIN_BLAS) : ((int (*)(void))x->count)();
        threads = count > 0 && count < threads && count != x->first_count ? count : threads;
    }
    return threads;
}
