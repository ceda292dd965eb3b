/* The hooks for scipy's cdist and pdist. Each stands where scipy keeps the function of one metric.
 */
#include "python/accelerate/choice.h"

#include <float.h>
#include <math.h>

#include "python/distances.h"

/* What a hook knows, in the order of its tuple. */
enum { ORIGINAL, METRIC, NAME };
/* Its metric is a cg_metric, or one of these. */
enum { MINKOWSKI = -1, UNSERVED = -2 };

/* Three of Minkowski's distances are metrics of their own. */
static bool read_exponent(PyObject *p, cg_metric *metric) {
    const double value = PyFloat_Check(p) || PyLong_Check(p) ? PyFloat_AsDouble(p) : 0;
    PyErr_Clear(); /* of an integer beyond any float, which scipy will raise itself */
    *metric = value == 1 ? CG_CITYBLOCK : value == 2 ? CG_EUCLIDEAN : CG_CHEBYSHEV;
    return value == 1 || value == 2 || value == INFINITY;
}

/* Whether scipy passes no keyword but `out`, weights that are None, and such an exponent. */
static bool read_keywords(PyObject *keywords, bool minkowski, cg_distance_call *call) {
    PyObject *name, *value;
    for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &name, &value);) {
        if (PyUnicode_CompareWithASCIIString(name, "out") == 0) {
            call->out = value;
        } else if (minkowski && PyUnicode_CompareWithASCIIString(name, "p") == 0) {
            if (!read_exponent(value, &call->metric))
                return false;
        } else if (value != Py_None || PyUnicode_CompareWithASCIIString(name, "w") != 0) {
            return false;
        }
    }
    return true;
}

/* A point whose values are all equal has no correlation. scipy gives NaN only if its mean comes out
 * exact, and else a number, on which a program may depend. Sums of a value that fits in float32 are
 * exact, so this looks for points of any other. */
static bool has_inexact_constant(PyObject *points) {
    PyArrayObject *array = (PyArrayObject *)points;
    const npy_intp d = PyArray_DIM(array, 1);
    const bool is_double = cg_type_of(PyArray_TYPE(array)) == CG_F64;
    for (npy_intp i = 0; is_double && d > 1 && i < PyArray_DIM(array, 0); i++) {
        uint64_t first;
        memcpy(&first, PyArray_GETPTR2(array, i, 0), sizeof first);
        const uint64_t bits = PyArray_ISBYTESWAPPED(array) ? __builtin_bswap64(first) : first;
        const uint64_t beyond_f32 = bits % ((uint64_t)1 << (DBL_MANT_DIG - FLT_MANT_DIG));
        npy_intp p = 1;
        while (beyond_f32 && p < d && !memcmp(&first, PyArray_GETPTR2(array, i, p), sizeof first))
            p++;
        if (p == d)
            return true;
    }
    return false;
}

static cg_verdict verdict_on(cg_distance_call *call, ptrdiff_t metric, PyObject *keywords) {
    if (metric == UNSERVED || !read_keywords(keywords, metric == MINKOWSKI, call) ||
        !cg_is_plain_distance_call(call))
        return CG_LEFT_UNSERVED;
    const cg_distances distances =
        cg_distances_of(call, cg_type_of(PyArray_TYPE((PyArrayObject *)call->x)),
                        cg_type_of(PyArray_TYPE((PyArrayObject *)(call->y ? call->y : call->x))));
    const cg_verdict verdict = cg_verdict_on_distances(&distances, call->mode);
    const bool differs =
        verdict == CG_TAKEN && call->metric == CG_CORRELATION &&
        (has_inexact_constant(call->x) || (call->y && has_inexact_constant(call->y)));
    return differs ? CG_LEFT_UNSERVED : verdict;
}

static PyObject *run_hook(PyObject *known, PyObject *arguments, PyObject *keywords) {
    PyObject *original = PyTuple_GetItem(known, ORIGINAL);
    const Py_ssize_t count = PyTuple_Size(arguments);
    if (!cg_accelerating.active || count < 1 || count > 2)
        return PyObject_Call(original, arguments, keywords);
    PyObject *arrays[] = {PyTuple_GetItem(arguments, 0), PyTuple_GetItem(arguments, count - 1)};
    const long metric = PyLong_AsLong(PyTuple_GetItem(known, METRIC));
    cg_distance_call call = {.x = arrays[0],
                             .y = count == 2 ? arrays[1] : NULL,
                             .out = Py_None,
                             .metric = metric < 0 ? CG_EUCLIDEAN : (cg_metric)metric,
                             .mode = cg_accelerating.mode,
                             .threads = cg_threads_for_numpy(),
                             .machine = cg_machine_in_force()};
    PyObject *name = PyTuple_GetItem(known, NAME);
    const cg_verdict verdict = verdict_on(&call, metric, keywords);
    const bool tallying = cg_accelerating.tallying;
    const double start = tallying ? cg_seconds() : 0;
    PyObject *result = verdict == CG_TAKEN ? cg_run_plain_distance_call(&call)
                                           : PyObject_Call(original, arguments, keywords);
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
    PyObject *original, *name;
    int metric;
    if (!PyArg_ParseTuple(arguments, "OiU", &original, &metric, &name))
        return NULL;
    return PyCFunction_New(&definition, arguments);
}
