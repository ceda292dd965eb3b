/* Distances between the rows of numpy arrays. */
#ifndef CG_PYTHON_DISTANCES_H
#define CG_PYTHON_DISTANCES_H

#include "python/bridge.h"

#include "distances/distances.h"

/* A call of cdist, or of pdist, which has NULL for y. */
typedef struct {
    PyObject *x, *y, *out; /* out may be None */
    cg_metric metric;
    cg_mode mode;
    int threads;
    const cg_machine *machine;
} cg_distance_call;

/* Whether the call needs no conversion and can raise no error: its arrays are numpy's own and fit
 * each other and the metric, and any `out` is float64 and can be written as it lies. */
bool cg_is_plain_distance_call(const cg_distance_call *call);
/* The core's record for points of these types, with a float64 result that has no data yet. */
cg_distances cg_distances_of(const cg_distance_call *call, cg_type x, cg_type y);
/* Returns the result of a plain call, or NULL with an exception set. */
PyObject *cg_run_plain_distance_call(const cg_distance_call *call);

/* plain_distances(metric, out, x[, y]) returns the result, or None if the call is not plain. */
PyObject *cg_plain_distances(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
/* run_distances(metric, out, x, x's type, y or None, y's type, mode, threads, machine) computes
 * what Python has checked. */
PyObject *cg_run_distances(PyObject *module, PyObject *arguments);

/* calls.c: on failure an exception is set. */
bool cg_execute_distances(cg_distances *distances, const cg_machine *machine);

#endif
