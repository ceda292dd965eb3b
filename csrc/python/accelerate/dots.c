/* The hooks for dot, ndarray.dot, inner and vdot. numpy has resolved overrides by then. A call that
 * is at fault goes on to numpy, which has the words for it. */
#include "python/accelerate/accelerate.h"

#include <fenv.h>

typedef struct {
    const cg_method *method;
    PyObject *self, *a, *b, *out;
} call;

CG_INLINE PyObject *call_original(const cg_method *method, PyObject *self, PyObject *const *values,
                                  Py_ssize_t count, PyObject *keywords) {
    if (method->flags & METH_KEYWORDS)
        return ((cg_fast_call)method->original)(self, values, count, keywords);
    typedef PyObject *(*plain_call)(PyObject *, PyObject *const *, Py_ssize_t);
    return ((plain_call)method->original)(self, values, count);
}

/* The axis of b that is summed over. That of a is its last. */
static int summed_axis(const call *c, PyArrayObject *b) {
    return PyArray_NDIM(b) - (c->method == &cg_inner || PyArray_NDIM(b) == 1 ? 1 : 2);
}

/* A subclass may keep more axes, as numpy.matrix does, and vdot then reads only a part of it. */
static bool can_be_flat(PyArrayObject *array) {
    if (PyArray_CheckExact((PyObject *)array))
        return true;
    PyObject *line = cg_accelerating.everything ? PyArray_Ravel(array, NPY_CORDER) : NULL;
    const bool flat = line && PyArray_NDIM((PyArrayObject *)line) == 1;
    Py_XDECREF(line);
    return flat;
}

static cg_verdict verdict_on(const call *c, PyArrayObject *a, PyArrayObject *b, int number) {
    const int axes = PyArray_NDIM(a) + PyArray_NDIM(b) - 2;
    const double a_size = (double)PyArray_SIZE(a), b_size = (double)PyArray_SIZE(b);
    if (!PyArray_NDIM(a) || !PyArray_NDIM(b) || a_size == 0 || b_size == 0)
        return CG_LEFT_AS_FAST;
    const bool flat = c->method == &cg_vdot;
    if (flat && !(can_be_flat(a) && can_be_flat(b)))
        return CG_LEFT_UNSERVED;
    const double k = flat ? a_size : (double)PyArray_DIM(a, PyArray_NDIM(a) - 1);
    if (k != (flat ? b_size : (double)PyArray_DIM(b, summed_axis(c, b))) || axes > NPY_MAXDIMS ||
        axes > CG_MAX_AXES)
        return CG_LEFT_UNSERVED;
    /* numpy has the BLAS multiply matrices only. Beyond those it sums each element by itself. */
    const bool matrices = flat || (PyArray_NDIM(a) <= 2 && PyArray_NDIM(b) <= 2);
    const double n = flat || PyArray_NDIM(b) == 1 || c->method == &cg_inner
                         ? b_size / k
                         : (double)PyArray_DIM(b, PyArray_NDIM(b) - 1);
    return cg_verdict_on(&(cg_outline){b_size / k / n, a_size / k, n, k, .type = cg_type_of(number),
                                       .rival = matrices ? CG_BY_MATRICES : CG_BY_ELEMENTS});
}

/* The result's axes are a's and then b's, less the summed ones. Each becomes an axis of the stack,
 * and the last of each operand's then moves out of it, to be m or n. */
static int list_axes(const call *c, PyArrayObject *a, PyArrayObject *b, cg_axis *axes) {
    int count = 0;
    for (int i = 0; i < PyArray_NDIM(a) - 1; i++)
        axes[count++] = (cg_axis){.size = PyArray_DIM(a, i), .a = PyArray_STRIDE(a, i)};
    for (int i = 0; i < PyArray_NDIM(b); i++)
        if (i != summed_axis(c, b))
            axes[count++] = (cg_axis){.size = PyArray_DIM(b, i), .b = PyArray_STRIDE(b, i)};
    return count;
}

static cg_axis take_axis(cg_axis *axes, int *count, int index) {
    const cg_axis taken = axes[index];
    --*count;
    memmove(&axes[index], &axes[index + 1], (size_t)(*count - index) * sizeof *axes);
    return taken;
}

/* The result is dense, but its class may have given it another shape, as numpy.matrix does. */
static bool compute(const call *c, PyArrayObject *a, PyArrayObject *b, PyArrayObject *result,
                    cg_axis *axes, int count) {
    static const cg_axis absent = {.size = 1};
    for (int i = count - 1; i >= 0; i--)
        axes[i].out = i == count - 1 ? PyArray_ITEMSIZE(a) : axes[i + 1].out * axes[i + 1].size;
    const cg_axis n = PyArray_NDIM(b) > 1 ? take_axis(axes, &count, count - 1) : absent;
    const cg_axis m = PyArray_NDIM(a) > 1 ? take_axis(axes, &count, PyArray_NDIM(a) - 2) : absent;
    const cg_type type = cg_type_of(PyArray_TYPE(a));
    cg_problem p = {
        .m = m.size,
        .n = n.size,
        .k = PyArray_DIM(a, PyArray_NDIM(a) - 1),
        .a = {PyArray_DATA(a), m.a, PyArray_STRIDE(a, PyArray_NDIM(a) - 1), .type = type},
        .b = {PyArray_DATA(b), PyArray_STRIDE(b, summed_axis(c, b)), n.b, .type = type},
        .out = {PyArray_DATA(result), m.out, n.out, .type = type},
        .axes = count,
        .stack = axes};
    p.a.conjugate = c->method == &cg_vdot && cg_is_complex(type);
    const bool long_one = (double)PyArray_SIZE(result) * (double)p.k > CG_KEEP_GIL_WORK;
    PyThreadState *thread = long_one ? PyEval_SaveThread() : NULL;
    const bool done = cg_multiply_for_numpy(&p, cg_accelerating.mode);
    if (thread)
        PyEval_RestoreThread(thread);
    if (!done)
        PyErr_SetString(PyExc_MemoryError, "no memory for the product's workspace");
    return done;
}

/* Only newer releases of numpy look at the flags after these functions, and not after each. So the
 * original gets tiny operands that raise the same flags, and warns or raises as it would have. */
static bool report_errors(const call *c, PyArrayObject *result, int flags) {
    PyObject *stacked = cg_operands_raising(flags, PyArray_TYPE(result));
    PyObject *pair = stacked ? PySequence_Tuple(stacked) : NULL;
    PyObject *values[2], *dropped = NULL;
    if (pair && PyArg_ParseTuple(pair, "OO", &values[0], &values[1]))
        dropped = c->method->of_array ? call_original(c->method, values[0], values + 1, 1, NULL)
                                      : call_original(c->method, c->self, values, 2, NULL);
    Py_XDECREF(stacked);
    Py_XDECREF(pair);
    Py_XDECREF(dropped);
    return dropped != NULL;
}

static bool accepts(PyObject *out, int number, int axes, const npy_intp *shape) {
    PyArrayObject *array = (PyArrayObject *)out;
    return PyArray_Check(out) && PyArray_TYPE(array) == number && PyArray_ISCARRAY(array) &&
           PyArray_NDIM(array) == axes && PyArray_CompareLists(PyArray_DIMS(array), shape, axes);
}

/* As in numpy, the result has the class of the operand with the higher __array_priority__. */
static PyObject *new_result(PyArrayObject *a, PyArrayObject *b, int number, int axes,
                            npy_intp *shape) {
    PyObject *left = (PyObject *)a, *right = (PyObject *)b, *model = left;
    if (Py_TYPE(left) != Py_TYPE(right) &&
        PyArray_GetPriority(right, 0) > PyArray_GetPriority(left, 0))
        model = right;
    return PyArray_New(Py_TYPE(model), axes, shape, number, NULL, NULL, 0, 0, model);
}

/* The operands have the type `number`, or its twin: long for long long. Returns NULL with no
 * exception set if `out` is unfit. */
static PyObject *multiply(const call *c, PyArrayObject *a, PyArrayObject *b, int number) {
    cg_axis axes[CG_MAX_AXES];
    npy_intp shape[CG_MAX_AXES];
    const int count = list_axes(c, a, b, axes);
    for (int i = 0; i < count; i++)
        shape[i] = axes[i].size;
    if (c->out && !accepts(c->out, number, count, shape))
        return NULL;
    PyArrayObject *out = (PyArrayObject *)c->out;
    PyObject *made = !out ? new_result(a, b, number, count, shape)
                     : cg_arrays_may_overlap(out, a) || cg_arrays_may_overlap(out, b)
                         ? PyArray_NewLikeArray(out, NPY_CORDER, NULL, 0)
                         : Py_NewRef(c->out);
    if (!made)
        return NULL;
    PyArrayObject *result = (PyArrayObject *)made;
    if (fetestexcept(CG_FLOAT_ERRORS))
        feclearexcept(CG_FLOAT_ERRORS);
    bool done = compute(c, a, b, result, axes, count);
    const int flags = fetestexcept(CG_FLOAT_ERRORS);
    done = done && (!out || out == result || PyArray_CopyInto(out, result) == 0) &&
           (!flags || report_errors(c, result, flags));
    PyObject *returned = done ? Py_NewRef(out ? c->out : made) : NULL;
    Py_DECREF(made);
    return returned ? PyArray_Return((PyArrayObject *)returned) : NULL;
}

static PyArrayObject *converted(const call *c, PyObject *array, int number) {
    PyObject *cast = PyArray_FromAny(array, PyArray_DescrFromType(number), 0, 0, 0, NULL);
    if (!cast || c->method != &cg_vdot)
        return (PyArrayObject *)cast;
    PyObject *line = PyArray_Ravel((PyArrayObject *)cast, NPY_CORDER);
    Py_DECREF(cast);
    return (PyArrayObject *)line;
}

/* A list or a frame is converted here only where every product is wanted: for numpy's sake it
 * would have to be converted again. */
static PyObject *as_array(PyObject *value) {
    if (PyArray_Check(value))
        return Py_NewRef(value);
    return cg_accelerating.everything ? PyArray_FromAny(value, NULL, 0, 0, 0, NULL) : NULL;
}

/* With the verdict CG_TAKEN, it returns the result, or NULL with an exception set. */
static PyObject *try_product(const call *c, cg_verdict *verdict) {
    PyObject *left = as_array(c->a), *right = left ? as_array(c->b) : NULL, *result = NULL;
    *verdict = CG_LEFT_UNSERVED;
    PyArrayObject *const arrays[] = {(PyArrayObject *)left, (PyArrayObject *)right};
    const int number = right ? cg_common_number(arrays, 2) : NPY_NOTYPE;
    if (cg_type_of(number) != CG_TYPE_COUNT)
        *verdict = verdict_on(c, arrays[0], arrays[1], number);
    if (*verdict == CG_TAKEN) {
        PyArrayObject *a = converted(c, left, number), *b = a ? converted(c, right, number) : NULL;
        result = b ? multiply(c, a, b, number) : NULL;
        Py_XDECREF((PyObject *)a);
        Py_XDECREF((PyObject *)b);
        *verdict = result || PyErr_Occurred() ? CG_TAKEN : CG_LEFT_UNSERVED;
    } else if (PyErr_Occurred()) { /* from a conversion, which numpy would have begun with too */
        *verdict = CG_TAKEN;
    }
    Py_XDECREF(left);
    Py_XDECREF(right);
    return result;
}

static bool bind(call *c, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
    static const char *const names[] = {"a", "b", "out"};
    const int first = c->method->of_array, places = c->method->flags & METH_KEYWORDS ? 3 : 2;
    PyObject *given[3] = {first ? c->self : NULL};
    if (first + count > places)
        return false;
    for (Py_ssize_t i = 0; i < count; i++)
        given[first + i] = values[i];
    for (Py_ssize_t i = keywords ? PyTuple_Size(keywords) : 0; i-- > 0;) {
        int place = first ? 2 : 0; /* the method's name for b depends on the release */
        while (place < places &&
               PyUnicode_CompareWithASCIIString(PyTuple_GetItem(keywords, i), names[place]) != 0)
            place++;
        if (place == places || given[place])
            return false;
        given[place] = values[count + i];
    }
    c->a = given[0];
    c->b = given[1];
    c->out = given[2] == Py_None ? NULL : given[2];
    return c->a && c->b;
}

CG_NOINLINE PyObject *serve(const cg_method *method, PyObject *self, PyObject *const *values,
                            Py_ssize_t count, PyObject *keywords) {
    call c = {.method = method, .self = self};
    if (!cg_accelerating.active || !bind(&c, values, count, keywords))
        return call_original(method, self, values, count, keywords);
    const bool tallying = cg_accelerating.tallying;
    const double start = tallying ? cg_seconds() : 0;
    cg_verdict verdict;
    PyObject *result = try_product(&c, &verdict);
    if (verdict != CG_TAKEN)
        result = call_original(method, self, values, count, keywords);
    if (tallying && result)
        cg_tally_arrays(method->name, (PyObject *[]){c.a, c.b}, 2, verdict, cg_seconds() - start);
    return result;
}

CG_INLINE bool is_matrix_or_vector(PyObject *value) {
    return PyArray_CheckExact(value) && (unsigned)PyArray_NDIM((PyArrayObject *)value) - 1 < 2;
}

/* Either of b's axes may be the one that is summed over. */
CG_INLINE bool is_too_small(PyArrayObject *a, PyArrayObject *b) {
    const npy_intp size = PyArray_DIM(a, 0) * (PyArray_NDIM(a) == 2 ? PyArray_DIM(a, 1) : 1);
    const npy_intp n = PyArray_NDIM(b) == 2 ? cg_max(PyArray_DIM(b, 0), PyArray_DIM(b, 1)) : 1;
    return cg_is_too_small((double)size * (double)n, PyArray_TYPE(a), true);
}

CG_INLINE bool is_plain_vector(PyArrayObject *x, const PyArrayObject *model) {
    return PyArray_NDIM(x) == 1 && PyArray_DESCR(x) == PyArray_DESCR(model) &&
           PyArray_DIM(x, 0) == PyArray_DIM(model, 0) && PyArray_ISCARRAY_RO(x);
}

/* For two short vectors, numpy's conversions take far longer than its sum. This goes straight to
 * the function that numpy would reach, so the bits are the same, and the time that it saves pays
 * for the hooks. Returns NULL, with no exception set, to leave the call to numpy after all. */
CG_INLINE PyObject *dot_of_short_vectors(PyArrayObject *a, PyArrayObject *b) {
    const npy_intp k = PyArray_DIM(a, 0);
    if ((PyArray_TYPE(a) != NPY_DOUBLE && PyArray_TYPE(a) != NPY_FLOAT) || k < 2 ||
        k > CG_LEAST_WORK || !is_plain_vector(a, b) || !is_plain_vector(b, a) ||
        !cg_accelerating.active)
        return NULL;
    double sum; /* room for either type */
    const npy_intp size = PyArray_STRIDE(a, 0);
    PyDataType_GetArrFuncs(PyArray_DESCR(a))
        ->dotfunc(PyArray_DATA(a), size, PyArray_DATA(b), size, &sum, k, NULL);
    return fetestexcept(CG_FLOAT_ERRORS) ? NULL : PyArray_Scalar(&sum, PyArray_DESCR(a), NULL);
}

CG_INLINE PyObject *enter(const cg_method *method, PyObject *self, PyObject *const *values,
                          Py_ssize_t count, PyObject *keywords) {
    const int first = method->of_array;
    if (first + count < 2)
        return serve(method, self, values, count, keywords);
    PyObject *a = first ? self : values[0], *b = values[1 - first];
    if (!is_matrix_or_vector(a) || !is_matrix_or_vector(b) ||
        !is_too_small((PyArrayObject *)a, (PyArrayObject *)b))
        return serve(method, self, values, count, keywords);
    const bool plain = first + count == 2 && !keywords && method != &cg_vdot;
    PyObject *sum = plain ? dot_of_short_vectors((PyArrayObject *)a, (PyArrayObject *)b) : NULL;
    return sum || PyErr_Occurred() ? sum : call_original(method, self, values, count, keywords);
}

static PyObject *dot(PyObject *self, PyObject *const *values, Py_ssize_t count, PyObject *names) {
    return enter(&cg_dot, self, values, count, names);
}

static PyObject *array_dot(PyObject *self, PyObject *const *values, Py_ssize_t count,
                           PyObject *names) {
    return enter(&cg_array_dot, self, values, count, names);
}

static PyObject *inner(PyObject *self, PyObject *const *values, Py_ssize_t count) {
    return enter(&cg_inner, self, values, count, NULL);
}

static PyObject *vdot(PyObject *self, PyObject *const *values, Py_ssize_t count) {
    return enter(&cg_vdot, self, values, count, NULL);
}

cg_method cg_dot = {"dot", false, METH_FASTCALL | METH_KEYWORDS, (void (*)(void))dot, NULL};
cg_method cg_array_dot = {"dot", true, METH_FASTCALL | METH_KEYWORDS, (void (*)(void))array_dot,
                          NULL};
cg_method cg_inner = {"inner", false, METH_FASTCALL, (void (*)(void))inner, NULL};
cg_method cg_vdot = {"vdot", false, METH_FASTCALL, (void (*)(void))vdot, NULL};
