/* Entry points that Python calls without cffi's conversions, which cost more than a small product.
 * They join the cffi module. */
#include "python/bridge.h"

#include "distances/blocks.h"
#include "include/cachegemm.h"
#include "kernels/catalogue.h"
#include "python/accelerate/entries.h"
#include "python/calls.h"
#include "python/distances.h"
#include "python/torch/layer.h"
#include "python/torch/team.h"
#include "runtime/pool.h"
#include "search/nearest.h"

/* Only this thread runs signal handlers, so no other takes the interpreter's lock during a product.
 * At exit Python ends a daemon thread that asks for it, and workers may be using its stack. */
static atomic_uintptr_t main_thread;

static void become_main_thread(void) {
    main_thread = cg_this_thread();
}

static int note_main_thread(void *unused) {
    (void)unused;
    become_main_thread();
    return 0;
}

/* Runs Python's signal handlers; true if one raised, as Ctrl-C's does. */
static bool check_signals(void *context) {
    PyThreadState **thread = context;
    PyEval_RestoreThread(*thread);
    const bool raised = PyErr_CheckSignals() < 0;
    *thread = PyEval_SaveThread();
    return raised;
}

/* Lets go of the interpreter, until PyEval_RestoreThread(*thread). */
static cg_watch start_watch(PyThreadState **thread) {
    *thread = PyEval_SaveThread();
    const uintptr_t self = cg_this_thread();
    return (cg_watch){.interrupted = self == main_thread ? check_signals : NULL,
                      .context = (void *)thread,
                      .caller = self};
}

static atomic_size_t products;

size_t cg_products(void) {
    return atomic_load(&products);
}

/* Not one atomic addition, whose lock would show in a tiny product. */
CG_INLINE void count_product(void) {
    atomic_store_explicit(&products, atomic_load_explicit(&products, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

cg_status cg_counted_gemm(const cg_problem *problem, const cg_machine *machine) {
    count_product();
    return cg_gemm(problem, machine);
}

/* Between torch's operations, its threads hold the cores. They serve only a product that is over
 * before Ctrl-C would be missed, since a signal handler that forked could not leave their team. */
static cg_openmp *team_to_borrow(const cg_problem *problem, double work) {
    enum { MOST_WORK_FOR_A_THREAD = 1 << 30 };
    const int threads = problem->threads ? problem->threads : cachegemm_get_num_threads();
    cg_openmp *team = cg_torchs_waiting_team(threads);
    return work / threads <= MOST_WORK_FOR_A_THREAD ? team : NULL;
}

bool cg_execute(cg_problem *problem, const cg_machine *machine, cg_report *report) {
    const double work = (double)problem->m * (double)problem->n * (double)(problem->k + 1) *
                        (double)cg_count_members(problem);
    cg_status status;
    if (!report && work <= CG_KEEP_GIL_WORK) {
        status = cg_counted_gemm(problem, machine);
    } else {
        cg_openmp *team = team_to_borrow(problem, work),
                  *before = team ? cg_use_openmp(team) : NULL;
        PyThreadState *thread;
        cg_watch watch = start_watch(&thread);
        watch.interrupted = team ? NULL : watch.interrupted;
        problem->watch = &watch;
        status = report ? cg_explain(problem, machine, report) : cg_counted_gemm(problem, machine);
        problem->watch = NULL;
        PyEval_RestoreThread(thread);
        if (team)
            cg_use_openmp(before);
    }
    if (status == CG_OUT_OF_MEMORY)
        PyErr_SetString(PyExc_MemoryError, "no memory for the product's workspace");
    if (status == CG_FORKED)
        PyErr_SetString(PyExc_RuntimeError, "a signal handler forked during this update in place, "
                                            "which the child cannot finish; out is partly written");
    return status == CG_OK;
}

static PyObject *run(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long long problem, machine, report;
    if (!PyArg_ParseTuple(arguments, "KKK", &problem, &machine, &report) ||
        !cg_execute((cg_problem *)problem, (const cg_machine *)machine, (cg_report *)report))
        return NULL;
    return Py_NewRef(Py_None);
}

static PyObject *run_search(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long long record, machine;
    if (!PyArg_ParseTuple(arguments, "KK", &record, &machine))
        return NULL;
    cg_search search = *(const cg_search *)record;
    PyThreadState *thread;
    cg_watch watch = start_watch(&thread);
    search.watch = &watch;
    const cg_status status = cg_nearest(&search, (const cg_machine *)machine);
    PyEval_RestoreThread(thread);
    if (status == CG_OUT_OF_MEMORY && !PyErr_Occurred())
        PyErr_SetString(PyExc_MemoryError, "no memory for the search's workspace");
    return status == CG_OK ? Py_NewRef(Py_None) : NULL;
}

bool cg_execute_distances(cg_distances *distances, const cg_machine *machine) {
    const double work = (double)distances->m * (double)distances->n * (double)(distances->d + 1);
    PyThreadState *thread = NULL;
    cg_watch watch = work > CG_KEEP_GIL_WORK ? start_watch(&thread) : (cg_watch){0};
    distances->watch = &watch;
    count_product();
    const cg_status status = cg_compute_distances(distances, machine);
    distances->watch = NULL;
    if (thread)
        PyEval_RestoreThread(thread);
    if (status == CG_OUT_OF_MEMORY && !PyErr_Occurred())
        PyErr_SetString(PyExc_MemoryError, "no memory for the distances' workspace");
    return status == CG_OK;
}

PyObject *cg_call_in_default_float_mode(PyObject *function, PyObject *tuple, PyObject *dict) {
    const uint64_t mode = cg_use_default_float_mode();
    PyObject *result = PyObject_Call(function, tuple, dict);
    cg_restore_float_mode(mode);
    return result;
}

static PyObject *call_in_default_float_mode(PyObject *module, PyObject *const *arguments,
                                            Py_ssize_t count) {
    (void)module;
    if (count != 3 || !PyTuple_Check(arguments[1]) || !PyDict_Check(arguments[2]))
        return PyErr_Format(PyExc_TypeError, "needs a function, a tuple and a dict");
    return cg_call_in_default_float_mode(arguments[0], arguments[1], arguments[2]);
}

static PyObject *address(PyObject *module, PyObject *array) {
    (void)module;
    if (!PyArray_Check(array))
        return PyErr_Format(PyExc_TypeError, "only a numpy array has an address");
    return PyLong_FromVoidPtr(PyArray_DATA((PyArrayObject *)array));
}

cg_machine *cg_new_machine(const char *isa, cg_caches caches) {
    cg_machine *machine = malloc(sizeof *machine);
    if (machine && cg_set_up_machine(machine, isa, caches))
        return machine;
    free(machine);
    return NULL;
}

int cg_add_python_calls(PyObject *module) {
    static PyMethodDef calls[] = {
        {"front", cg_new_front, METH_VARARGS, NULL},
        {"run", run, METH_VARARGS, NULL},
        {"run_search", run_search, METH_VARARGS, NULL},
        {"run_distances", cg_run_distances, METH_VARARGS, NULL},
        {"plain_distances", (PyCFunction)(void (*)(void))cg_plain_distances, METH_FASTCALL, NULL},
        {"configure", cg_configure, METH_VARARGS, NULL},
        {"signature", (PyCFunction)(void (*)(void))cg_signature, METH_FASTCALL, NULL},
        {"may_share", (PyCFunction)(void (*)(void))cg_may_share, METH_FASTCALL, NULL},
        {"plan_steps", cg_plan_steps, METH_VARARGS, NULL},
        {"weigh_steps", (PyCFunction)(void (*)(void))cg_weigh_steps, METH_FASTCALL, NULL},
        {"compute_steps", (PyCFunction)(void (*)(void))cg_compute_steps, METH_FASTCALL, NULL},
        {"set_up_einsum", cg_set_up_einsum, METH_O, NULL},
        {"set_up_layers", cg_set_up_layers, METH_VARARGS, NULL},
        {"run_layer", (PyCFunction)(void (*)(void))cg_run_layer, METH_FASTCALL, NULL},
        {"address", address, METH_O, NULL},
        {"call_in_default_float_mode", (PyCFunction)(void (*)(void))call_in_default_float_mode,
         METH_FASTCALL, NULL},
        {NULL, NULL, 0, NULL},
    };
    if (_import_array() < 0 || PyModule_AddStringMacro(module, CG_TORCH_THREADS) < 0)
        return -1;
    cg_on_fork(NULL, become_main_thread);
    /* The main thread runs a pending call, whichever thread imports the module. */
    if (Py_AddPendingCall(note_main_thread, NULL) < 0) {
        PyErr_SetString(PyExc_ImportError, "Python's queue of pending calls is full");
        return -1;
    }
    return PyModule_AddFunctions(module, calls) < 0 ? -1 : cg_add_accelerate_calls(module);
}
