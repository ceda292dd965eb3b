/* The hooks for scipy's cdist and pdist. Each stands where scipy keeps the function of one metric.
 */
#include "python/accelerate/accelerate.h"

#include "python/distances.h"

/* What a hook knows, in the order of its tuple. */
enum { ORIGINAL, METRIC, NAME, SERVES };

/* What scipy takes over a pair beside its terms, and the least time from which the kernels make up
 * for their planning; both in terms. */
enum { PAIR_TERMS = 6, LEAST_TERMS = 4096 };

/* Whether scipy passes no keyword but `out`, and weights that are None. */
static bool read_keywords(PyObject *keywords, PyObject **out) {
    PyObject *name, *value;
    for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &name, &value);) {
        if (PyUnicode_CompareWithASCIIString(name, "out") == 0)
            *out = value;
        else if (value != Py_None || PyUnicode_CompareWithASCIIString(name, "w") != 0)
            return false;
    }
    return true;
}

static bool gains(const cg_distance_call *call) {
    if (call->metric == CG_COSINE || call->metric == CG_CORRELATION)
        return true; /* scipy prepares these in Python */
    const npy_intp *shape = PyArray_DIMS((PyArrayObject *)call->x);
    const double others =
        call->y ? (double)PyArray_DIM((PyArrayObject *)call->y, 0) : (double)(shape[0] - 1) / 2;
    return (double)shape[0] * others * (double)(shape[1] + PAIR_TERMS) >= LEAST_TERMS;
}

static PyObject *run_hook(PyObject *known, PyObject *arguments, PyObject *keywords) {
    PyObject *original = PyTuple_GetItem(known, ORIGINAL), *name = PyTuple_GetItem(known, NAME);
    const Py_ssize_t count = PyTuple_Size(arguments);
    if (!cg_accelerating.active || count < 1 || count > 2)
        return PyObject_Call(original, arguments, keywords);
    PyObject *arrays[] = {PyTuple_GetItem(arguments, 0), PyTuple_GetItem(arguments, count - 1)};
    cg_distance_call call = {.x = arrays[0],
                             .y = count == 2 ? arrays[1] : NULL,
                             .out = Py_None,
                             .metric = (cg_metric)PyLong_AsLong(PyTuple_GetItem(known, METRIC)),
                             .mode = cg_accelerating.mode};
    cg_verdict verdict = CG_LEFT_UNSERVED;
    if (PyTuple_GetItem(known, SERVES) == Py_True && read_keywords(keywords, &call.out) &&
        cg_is_plain_distance_call(&call))
        verdict = cg_accelerating.everything || gains(&call) ? CG_TAKEN : CG_LEFT_AS_FAST;
    const bool tallying = cg_accelerating.tallying;
    const double start = tallying ? cg_seconds() : 0;
    PyObject *result;
    if (verdict == CG_TAKEN) {
        call.threads = cg_threads_for_numpy();
        call.machine = cg_machine_in_force();
        result = cg_run_plain_distance_call(&call);
    } else {
        result = PyObject_Call(original, arguments, keywords);
    }
    if (result && tallying)
        cg_tally_arrays(PyUnicode_AsUTF8AndSize(name, NULL), arrays, count, verdict,
                        cg_seconds() - start);
    /* Only now, so that a call which scipy refuses raises scipy's error. */
    if (result && verdict != CG_TAKEN && cg_promises_bits(call.mode) &&
        PyErr_WarnFormat(PyExc_RuntimeWarning, 2,
                         "cachegemm does not serve this call of %U, so its bits are scipy's own",
                         name) < 0)
        Py_CLEAR(result);
    return result;
}

PyObject *cg_new_scipy_hook(PyObject *module, PyObject *arguments) {
    (void)module;
    static PyMethodDef definition = {"cachegemm_distances", (PyCFunction)(void (*)(void))run_hook,
                                     METH_VARARGS | METH_KEYWORDS, NULL};
    PyObject *original, *name, *serves;
    int metric;
    if (!PyArg_ParseTuple(arguments, "OiUO!", &original, &metric, &name, &PyBool_Type, &serves))
        return NULL;
    return PyCFunction_New(&definition, arguments);
}
