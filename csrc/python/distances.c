/* Hands numpy's arrays to the core's distances. A plain call runs no Python on its way, whose
 * checks would take longer than scipy does over a few points. */
#define NO_IMPORT_ARRAY
#include "python/distances.h"

#include "include/cachegemm.h"

static cg_type type_of(PyObject *array) {
    return cg_type_of(PyArray_TYPE((PyArrayObject *)array));
}

static cg_matrix matrix_of(PyObject *points, cg_type type) {
    PyArrayObject *array = (PyArrayObject *)points;
    return (cg_matrix){.data = PyArray_DATA(array),
                       .row_stride = PyArray_STRIDE(array, 0),
                       .col_stride = PyArray_STRIDE(array, 1),
                       .type = type,
                       .swapped = PyArray_ISBYTESWAPPED(array)};
}

static npy_intp size_of(PyObject *array, int axis) {
    return PyArray_DIM((PyArrayObject *)array, axis);
}

/* pdist's pairs are those of all points but the last with all but the first, from the diagonal on.
 */
cg_distances cg_distances_of(const cg_distance_call *call, cg_type x, cg_type y) {
    const bool condensed = !call->y;
    PyObject *others = condensed ? call->x : call->y;
    return (cg_distances){
        .m = size_of(call->x, 0) - condensed,
        .n = size_of(others, 0) - condensed,
        .d = size_of(call->x, 1),
        .x = matrix_of(call->x, x),
        .y = cg_transposed(cg_from(matrix_of(others, y), condensed, 0)),
        .metric = call->metric,
        .out_type = CG_F64,
        .condensed = condensed,
        .reproducible = cg_promises_bits(call->mode),
        .threads = call->threads,
    };
}

static bool compute(const cg_distance_call *call, PyArrayObject *out, cg_type x, cg_type y) {
    if (!PyArray_SIZE(out))
        return true;
    cg_distances distances = cg_distances_of(call, x, y);
    distances.out = PyArray_DATA(out);
    distances.out_type = type_of((PyObject *)out);
    const uint64_t float_mode = cg_use_default_float_mode();
    const bool done = cg_execute_distances(&distances, call->machine);
    cg_restore_float_mode(float_mode);
    return done;
}

/* Returns the number of the result's axes. */
static int find_shape(const cg_distance_call *call, npy_intp shape[2]) {
    const npy_intp m = size_of(call->x, 0);
    shape[0] = call->y ? m : m * (m - 1) / 2;
    shape[1] = call->y ? size_of(call->y, 0) : 1;
    return call->y ? 2 : 1;
}

static bool are_plain_points(PyObject *points, cg_metric metric) {
    if (!PyArray_CheckExact(points) || PyArray_NDIM((PyArrayObject *)points) != 2 ||
        size_of(points, 0) > INT32_MAX || size_of(points, 1) > CG_MOST_BITS / 8)
        return false;
    const cg_type type = type_of(points);
    if (metric == CG_BIT_HAMMING || metric == CG_BIT_JACCARD)
        return type == CG_U8;
    return type != CG_TYPE_COUNT && !cg_is_complex(type);
}

static bool is_plain_out(const cg_distance_call *call) {
    PyArrayObject *out = (PyArrayObject *)call->out;
    npy_intp shape[2];
    const int axes = find_shape(call, shape);
    return PyArray_Check(call->out) && PyArray_TYPE(out) == NPY_DOUBLE && PyArray_ISCARRAY(out) &&
           PyArray_NDIM(out) == axes && PyArray_CompareLists(PyArray_DIMS(out), shape, axes) &&
           !cg_arrays_may_overlap(out, (PyArrayObject *)call->x) &&
           !(call->y && cg_arrays_may_overlap(out, (PyArrayObject *)call->y));
}

bool cg_is_plain_distance_call(const cg_distance_call *call) {
    if (!are_plain_points(call->x, call->metric))
        return false;
    if (call->y &&
        (!are_plain_points(call->y, call->metric) || size_of(call->y, 1) != size_of(call->x, 1)))
        return false;
    return call->out == Py_None || is_plain_out(call);
}

PyObject *cg_run_plain_distance_call(const cg_distance_call *call) {
    npy_intp shape[2];
    const int axes = find_shape(call, shape);
    PyObject *out =
        call->out == Py_None ? PyArray_SimpleNew(axes, shape, NPY_DOUBLE) : Py_NewRef(call->out);
    if (out && !compute(call, (PyArrayObject *)out, type_of(call->x),
                        type_of(call->y ? call->y : call->x)))
        Py_CLEAR(out);
    return out;
}

PyObject *cg_plain_distances(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    const long metric = count == 3 || count == 4 ? PyLong_AsLong(arguments[0]) : -1;
    if (metric < 0 || metric >= CG_DOT)
        return PyErr_Format(PyExc_TypeError, "needs a metric's number, out, and one or two arrays");
    const cg_distance_call call = {.x = arguments[2],
                                   .y = count == 4 ? arguments[3] : NULL,
                                   .out = arguments[1],
                                   .metric = (cg_metric)metric,
                                   .mode = cg_defaults.mode,
                                   .threads = cachegemm_get_num_threads(),
                                   .machine = cg_defaults.machine};
    if (!call.machine || !cg_is_plain_distance_call(&call) ||
        (call.out != Py_None && !PyArray_CheckExact(call.out)))
        return Py_NewRef(Py_None);
    return cg_run_plain_distance_call(&call);
}

PyObject *cg_run_distances(PyObject *module, PyObject *arguments) {
    (void)module;
    cg_distance_call call;
    int metric, x, y, mode;
    unsigned long long machine;
    if (!PyArg_ParseTuple(arguments, "iO!O!iOiiiK", &metric, &PyArray_Type, &call.out,
                          &PyArray_Type, &call.x, &x, &call.y, &y, &mode, &call.threads, &machine))
        return NULL;
    call.y = call.y == Py_None ? NULL : call.y;
    call.metric = (cg_metric)metric;
    call.mode = (cg_mode)mode;
    call.machine = (const cg_machine *)machine;
    return compute(&call, (PyArrayObject *)call.out, (cg_type)x, (cg_type)y) ? Py_NewRef(Py_None)
                                                                             : NULL;
}
