/* How the entry points of `accelerate` get into the compiled module. */
#ifndef CG_ACCELERATE_ENTRIES_H
#define CG_ACCELERATE_ENTRIES_H

#include "python/bridge.h"

/* Returns 0, or -1 with an exception set. */
int cg_add_accelerate_calls(PyObject *module);

/* ufunc_loops.c */
PyObject *cg_hook_ufunc(PyObject *module, PyObject *arguments);
PyObject *cg_new_reproducible_matmul(PyObject *module, PyObject *nothing);

/* dispatch.c: hook_entry(function, address, on) takes a function's place in _hooks.ENTERED, and the
 * address of the pointer by which Python calls it. It tells whether the hook can stand there. */
PyObject *cg_hook_entry(PyObject *module, PyObject *arguments);

/* torch/hooks.c. find_torch(threads, in_parallel_region, loop) takes addresses, and
 * tells whether torch's BLAS can be reached. hook_torch(blas, loop, on_trial) switches each kind of
 * hook, and tells whether the second is in place. */
PyObject *cg_find_torch(PyObject *module, PyObject *arguments);
PyObject *cg_hook_torch(PyObject *module, PyObject *arguments);

/* scipy.c: scipy_hook(original, metric, name) returns a function to put in the original's place.
 * The metric is a cg_metric, -1 for Minkowski's, or -2 for a hook that passes every call on. */
PyObject *cg_new_scipy_hook(PyObject *module, PyObject *arguments);

/* torch/cublas.c. find_cublas(multiply, caller, three getters) takes a Python function and
 * addresses, and tells whether the caller's library can be reached. hook_cublas(on) switches. */
PyObject *cg_find_cublas(PyObject *module, PyObject *arguments);
PyObject *cg_hook_cublas(PyObject *module, PyObject *on);

/* choice.c: open_ledger(address) has all counts added up there, or with 0 ends that. */
PyObject *cg_open_ledger(PyObject *module, PyObject *address);

/* scipy_blas.c. find_scipys_blas(index, address) takes a module's number and an address in it, and
 * tells whether all routines can be reached. hook_scipys_blas(on, is_openblas, count_threads). */
PyObject *cg_find_scipys_blas(PyObject *module, PyObject *arguments);
PyObject *cg_hook_scipys_blas(PyObject *module, PyObject *arguments);

/* choice.c. takes_search(queries, points, features, k) tells whether `nearest` is clearly faster
 * than scikit-learn. */
PyObject *cg_takes_search(PyObject *module, PyObject *arguments);

/* tally.c */
PyObject *cg_start_tally(PyObject *module, PyObject *arguments);
/* tally(function, operands, seconds), for a product that Python has taken. */
PyObject *cg_tally_taken(PyObject *module, PyObject *arguments);
/* call_timed(function, label, *arguments, **keywords) counts a call as not reached, less the
 * products that are counted within it. */
PyObject *cg_call_timed(PyObject *module, PyObject *arguments, PyObject *keywords);

#endif
