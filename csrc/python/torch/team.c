/* Notes when torch last ran its OpenMP team.
 *
 * The team spins for some milliseconds afterwards, on the cores that our workers would need. But
 * gemm must not start a team that torch has not: it would spin between calls, and hang torch in a
 * forked child. OpenMP cannot tell whether one exists, so a hook in torch's call of it does. */
#include "python/torch/torch.h"

#include "python/torch/team.h"

/* Longer than the spinning. To wake a team costs about what waking our own workers does. */
static const double recent_seconds = 0.1;

static int (*torchs_threads)(void);
static _Thread_local double last_region;

static cg_openmp run_region;
static cg_hook hook = {.name = "GOMP_parallel", .function = (void *)run_region};

static void run_region(void (*body)(void *), void *data, unsigned threads, unsigned flags) {
    ((cg_openmp *)hook.original)(body, data, threads, flags);
    last_region = cg_seconds();
}

/* A preloaded runtime takes the place of the one that torch came with, which only the slot shows.
 * A torch that clang built has no such slot, but its runtime has the function all the same. */
cg_openmp *cg_openmp_of(const void *address) {
    if (hook.in_place)
        return (cg_openmp *)hook.original;
    cg_find_slots(address, 1, &hook);
    if (hook.slot)
        return (cg_openmp *)*hook.slot;
    void *library = cg_library_at(address);
    return library ? (cg_openmp *)cg_symbol(library, hook.name) : NULL;
}

static void watch_torch(void) {
    void *library = cg_next_library("libtorch_cpu.so", &(int){0});
    torchs_threads = library ? (int (*)(void))cg_symbol(library, CG_TORCH_THREADS) : NULL;
    if (torchs_threads)
        cg_find_slots((const void *)torchs_threads, 1, &hook);
    cg_switch_hooks(1, &hook, true);
}

cg_openmp *cg_torchs_waiting_team(int threads) {
    static PyObject *name;
    static bool looked;
    if (!looked && Py_IsInitialized()) {
        name = name ? name : PyUnicode_InternFromString("torch._C");
        looked = name && PyDict_GetItem(PyImport_GetModuleDict(), name);
        if (looked)
            watch_torch();
    }
    const bool recent = last_region > 0 && cg_seconds() - last_region < recent_seconds;
    return recent && torchs_threads() >= threads ? (cg_openmp *)hook.original : NULL;
}
