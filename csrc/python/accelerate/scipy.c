/* The hooks for scipy's cdist and pdist. Each stands where scipy keeps the function of one metric.
 */
#include "python/accelerate/accelerate.h"

#include "python/distances.h"

/* What a hook knows, in the order of its tuple. */
enum { ORIGINAL, METRIC, NAME, SERVES };

/* Where the kernels are clearly faster, as measured on a Zen 3 against scipy 1.17. Work is counted
 * in terms, of which scipy adds one in a cycle. */
enum {
    PAIR_TERMS = 6,     /* what scipy spends on a pair beside those */
    ROW_TERMS = 40,     /* and on a point of x, except for cosines */
    LEAST_TERMS = 4096, /* which make up for planning a product; cosines plan three */
    FEWEST_PAIRS = 32,  /* fewer leave most lanes of a tile empty */
    /* With one point against many in the caches, both wait for their loads alike. */
    UNCACHED_VALUES = 512 * CG_KIB,
    WIDE_POINT = 16,
    CENTRED_VALUES = 4096, /* we centre so many while scipy is still in the Python that does it */
};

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

/* x and y are matrices. */
static bool gains(const cg_distance_call *call) {
    const npy_intp *shape = PyArray_DIMS((PyArrayObject *)call->x);
    const double m = (double)shape[0], d = (double)shape[1];
    const double n = call->y ? (double)PyArray_DIM((PyArrayObject *)call->y, 0) : (m - 1) / 2;
    const bool cosine = call->metric == CG_COSINE;
    if (call->metric == CG_CORRELATION)
        return m * n >= FEWEST_PAIRS || (m + n) * d < CENTRED_VALUES;
    if (m * n * (d + PAIR_TERMS) + (cosine ? 0 : m * ROW_TERMS) < LEAST_TERMS * (1 + cosine))
        return false;
    if (call->metric == CG_JACCARD) /* in which a term takes scipy three times as long */
        return m > 1 || d > 2;
    if (m == 1 || (n == 1 && cosine))
        return m * n * d >= UNCACHED_VALUES && m * n >= FEWEST_PAIRS &&
               (d >= WIDE_POINT || cg_threads_for_numpy() > 1);
    return m * n >= FEWEST_PAIRS;
}

static bool is_matrix(PyObject *value) {
    return PyArray_CheckExact(value) && PyArray_NDIM((PyArrayObject *)value) == 2;
}

static PyObject *run_hook(PyObject *known, PyObject *arguments, PyObject *keywords) {
    PyObject *original = PyTuple_GetItem(known, ORIGINAL);
    const Py_ssize_t count = PyTuple_Size(arguments);
    if (!cg_accelerating.active || count < 1 || count > 2)
        return PyObject_Call(original, arguments, keywords);
    PyObject *arrays[] = {PyTuple_GetItem(arguments, 0), PyTuple_GetItem(arguments, count - 1)};
    cg_distance_call call = {.x = arrays[0],
                             .y = count == 2 ? arrays[1] : NULL,
                             .out = Py_None,
                             .metric = (cg_metric)PyLong_AsLong(PyTuple_GetItem(known, METRIC)),
                             .mode = cg_accelerating.mode};
    if (cg_accelerating.screens && is_matrix(arrays[0]) && is_matrix(arrays[1]) && !gains(&call))
        return PyObject_Call(original, arguments, keywords);
    PyObject *name = PyTuple_GetItem(known, NAME);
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
