/* Notes when torch last ran its OpenMP team.
 *
 * The team spins for some milliseconds afterwards, on the cores that our workers would need. But
 * gemm must not start a team that torch has not: it would spin between calls, and hang torch in a
 * forked child. OpenMP cannot tell whether one exists, so a hook in torch's call of it does. */
#include "python/torch/torch.h"

#include <dlfcn.h>

#include "python/torch/team.h"

/* Longer than the spinning. To wake a team costs about what waking our own workers does. */
static const double recent_seconds = 0.1;

static cg_openmp *runtime;
static int (*torchs_threads)(void);
static _Thread_local double last_region;

static void run_region(void (*body)(void *), void *data, unsigned threads, unsigned flags) {
    runtime(body, data, threads, flags);
    last_region = cg_seconds();
}

static cg_openmp **slot_of(const void *address) {
    void **slot;
    cg_find_slots(address, 1, (const char *[]){"GOMP_parallel"}, &slot);
    return (cg_openmp **)slot;
}

cg_openmp *cg_openmp_of(const void *address) {
    cg_openmp **slot = runtime ? &runtime : slot_of(address);
    return slot ? *slot : NULL;
}

static void watch_torch(void) {
    void *library = dlopen("libtorch_cpu.so", RTLD_NOW | RTLD_NOLOAD);
    torchs_threads = library ? (int (*)(void))dlsym(library, "_ZN2at15get_num_threadsEv") : NULL;
    cg_openmp **slot = torchs_threads ? slot_of((const void *)torchs_threads) : NULL;
    if (slot) {
        runtime = *slot;
        __atomic_store_n(slot, run_region, __ATOMIC_RELEASE);
    }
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
    const bool recent = runtime && last_region > 0 && cg_seconds() - last_region < recent_seconds;
    return recent && torchs_threads() >= threads ? runtime : NULL;
}
