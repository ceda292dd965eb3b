/* How the entry points of `accelerate` get into the compiled module. */
#ifndef CG_ACCELERATE_ENTRIES_H
#define CG_ACCELERATE_ENTRIES_H

#include "python/bridge.h"

/* Returns 0, or -1 with an exception set. */
int cg_add_accelerate_calls(PyObject *module);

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
