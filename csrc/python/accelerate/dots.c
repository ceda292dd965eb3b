/* The hooks for dot, ndarray.dot, inner and vdot. numpy has resolved overrides by then. A call that
 * is at fault goes on to numpy, which has the words for it. */
#include "python/accelerate/accelerate.h"

#include <fenv.h>

#include "python/einsum/arrangement.h"
#include "runtime/stack_room.h"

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

/* The result's axes are a's and then b's, less the summed ones. Each becomes an axis of the stack,
 * and the last of each operand's then moves out of it, to be m or n. */
CG_INLINE int list_axes(const call *c, PyArrayObject *a, PyArrayObject *b, cg_axis *axes) {
    int count = 0;
    for (int i = 0; i < PyArray_NDIM(a) - 1; i++)
        axes[count++] = (cg_axis){.size = PyArray_DIM(a, i), .a = PyArray_STRIDE(a, i)};
    for (int i = 0; i < PyArray_NDIM(b); i++)
        if (i != summed_axis(c, b))
            axes[count++] = (cg_axis){.size = PyArray_DIM(b, i), .b = PyArray_STRIDE(b, i)};
    return count;
}

CG_INLINE cg_axis take_axis(cg_axis *axes, int *count, int index) {
    const cg_axis taken = axes[index];
    if (--*count > index)
        memmove(&axes[index], &axes[index + 1], (size_t)(*count - index) * sizeof *axes);
    return taken;
}

/* A call as a product into a dense result, which has no data yet. */
typedef struct {
    cg_problem problem;
    cg_axis stack[CG_MAX_AXES];
    npy_intp shape[CG_MAX_AXES];
    int axes, number;
} product;

CG_INLINE void set_matrix(cg_matrix *m, PyArrayObject *array, ptrdiff_t row_stride,
                          ptrdiff_t col_stride) {
    m->data = PyArray_DATA(array);
    m->row_stride = row_stride;
    m->col_stride = col_stride;
    m->type = cg_type_of(PyArray_TYPE(array));
    m->swapped = PyArray_ISBYTESWAPPED(array);
}

/* Returns false for shapes that are at fault. Neither operand is a scalar. */
static bool read_product(const call *c, PyArrayObject *a, PyArrayObject *b, product *x) {
    static const cg_axis absent = {.size = 1};
    const int last = PyArray_NDIM(a) - 1, summed = summed_axis(c, b);
    if (PyArray_DIM(a, last) != PyArray_DIM(b, summed) ||
        last + PyArray_NDIM(b) - 1 > cg_min(NPY_MAXDIMS, CG_MAX_AXES))
        return false;
    cg_problem *p = &x->problem;
    cg_clear(p, sizeof *p);
    p->out.type = cg_type_of(x->number);
    x->axes = p->axes = list_axes(c, a, b, x->stack);
    ptrdiff_t stride = cg_size_of(p->out.type);
    for (int i = x->axes - 1; i >= 0; i--) {
        x->shape[i] = x->stack[i].size;
        x->stack[i].out = stride;
        if (__builtin_mul_overflow(stride, x->shape[i], &stride))
            return false;
    }
    const cg_axis n = PyArray_NDIM(b) > 1 ? take_axis(x->stack, &p->axes, p->axes - 1) : absent;
    const cg_axis m = last ? take_axis(x->stack, &p->axes, last - 1) : absent;
    p->m = m.size;
    p->n = n.size;
    p->k = PyArray_DIM(a, last);
    p->stack = x->stack;
    set_matrix(&p->a, a, m.a, PyArray_STRIDE(a, last));
    set_matrix(&p->b, b, PyArray_STRIDE(b, summed), n.b);
    p->a.conjugate = c->method == &cg_vdot && cg_is_complex(p->a.type);
    p->out.row_stride = m.out;
    p->out.col_stride = n.out;
    cg_set_options_for_numpy(p, cg_accelerating.mode);
    return true;
}

/* Only newer releases of numpy look at the flags after these functions, and not after each. So the
 * original gets tiny operands that raise the same flags, and warns or raises as it would have. */
static bool report_errors(const call *c, PyArrayObject *result, int flags) {
    PyObject *pair = cg_operands_raising(flags, PyArray_TYPE(result));
    PyObject *values[2], *dropped = NULL;
    if (pair && PyArg_ParseTuple(pair, "OO", &values[0], &values[1]))
        dropped = c->method->of_array ? call_original(c->method, values[0], values + 1, 1, NULL)
                                      : call_original(c->method, c->self, values, 2, NULL);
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

/* Returns NULL with no exception set to leave the call to numpy after all. The result is dense, but
 * its class may have given it another shape, as numpy.matrix does. */
static PyObject *multiply(const call *c, PyArrayObject *a, PyArrayObject *b, product *x) {
    if (c->out && !accepts(c->out, x->number, x->axes, x->shape))
        return NULL;
    PyArrayObject *out = (PyArrayObject *)c->out;
    PyObject *made = !out ? new_result(a, b, x->number, x->axes, x->shape)
                     : cg_arrays_may_overlap(out, a) || cg_arrays_may_overlap(out, b)
                         ? PyArray_NewLikeArray(out, NPY_CORDER, NULL, 0)
                         : Py_NewRef(c->out);
    if (!made)
        return NULL;
    PyArrayObject *result = (PyArrayObject *)made;
    x->problem.out.data = PyArray_DATA(result);
    cg_pair *pair = x->problem.axes && cg_has_stack_room()
                        ? cg_new_rearranged(&x->problem, cg_machine_in_force())
                        : NULL;
    int flags;
    const bool done = cg_multiply_with_gil(&x->problem, pair ? &pair->problem : NULL, &flags) &&
                      (!out || out == result || PyArray_CopyInto(out, result) == 0) &&
                      (!flags || !cg_is_worth_reporting(flags) ||
                       (!PyErr_Occurred() && report_errors(c, result, flags)));
    free(pair);
    PyObject *returned = done ? Py_NewRef(out ? c->out : made) : NULL;
    Py_DECREF(made);
    return returned ? PyArray_Return((PyArrayObject *)returned) : NULL;
}

/* A list, a frame, or an array that vdot has to copy, is converted here only where every product is
 * wanted: for numpy's sake it would have to be converted again. A subclass may keep more axes when
 * it is flattened, as numpy.matrix does, and vdot then reads only a part of it. */
CG_INLINE PyArrayObject *as_array(const call *c, PyObject *value) {
    const bool wanted = cg_accelerating.everything;
    PyObject *array = PyArray_Check(value) ? Py_NewRef(value)
                      : wanted             ? PyArray_FromAny(value, NULL, 0, 0, 0, NULL)
                                           : NULL;
    PyArrayObject *given = (PyArrayObject *)array;
    if (!array || c->method != &cg_vdot || PyArray_NDIM(given) < 2)
        return given;
    const bool is_view = PyArray_CheckExact(array) && PyArray_IS_C_CONTIGUOUS(given);
    PyObject *line = wanted || is_view ? PyArray_Ravel(given, NPY_CORDER) : NULL;
    Py_DECREF(array);
    if (line && PyArray_NDIM((PyArrayObject *)line) != 1)
        Py_CLEAR(line);
    return (PyArrayObject *)line;
}

CG_INLINE bool is_plain_vector(PyArrayObject *x, const PyArrayObject *model) {
    return PyArray_NDIM(x) == 1 && PyArray_DESCR(x) == PyArray_DESCR(model) &&
           PyArray_DIM(x, 0) == PyArray_DIM(model, 0) && PyArray_ISCARRAY_RO(x);
}

CG_INLINE bool are_short_vectors(PyArrayObject *a, PyArrayObject *b) {
    enum { LONGEST = 1024 };
    return (PyArray_TYPE(a) == NPY_DOUBLE || PyArray_TYPE(a) == NPY_FLOAT) &&
           PyArray_NDIM(a) == 1 && is_plain_vector(b, a) && is_plain_vector(a, b) &&
           PyArray_DIM(a, 0) >= 2 && PyArray_DIM(a, 0) <= LONGEST;
}

static cg_verdict verdict_on(const call *c, PyArrayObject *a, PyArrayObject *b, product *x) {
    x->number = cg_common_number((PyArrayObject *[]){a, b}, 2);
    if (x->number == NPY_NOTYPE)
        return CG_LEFT_UNSERVED;
    const bool has_shortcut = c->method != &cg_vdot && are_short_vectors(a, b);
    if (!PyArray_NDIM(a) || !PyArray_NDIM(b) || (has_shortcut && !cg_accelerating.everything))
        return CG_LEFT_AS_FAST;
    if (!read_product(c, a, b, x) ||
        (x->problem.k == 1 && !cg_is_integer(x->problem.sum) &&
         !cg_promises_bits(x->problem.mode) && (cg_is_lone_zero(a) || cg_is_lone_zero(b))))
        return CG_LEFT_UNSERVED;
    return cg_verdict_on(&x->problem,
                         PyArray_NDIM(a) <= 2 && PyArray_NDIM(b) <= 2 ? CG_BY_DOT : CG_BY_ELEMENTS);
}

/* With the verdict CG_TAKEN, it returns the result, or NULL with an exception set. That may be from
 * a conversion, which numpy would have begun with too. */
static PyObject *try_product(const call *c, cg_verdict *verdict) {
    PyArrayObject *a = as_array(c, c->a), *b = a ? as_array(c, c->b) : NULL;
    product x;
    *verdict = b ? verdict_on(c, a, b, &x) : CG_LEFT_UNSERVED;
    PyObject *result = *verdict == CG_TAKEN ? multiply(c, a, b, &x) : NULL;
    if (!result && (!b || *verdict == CG_TAKEN))
        *verdict = PyErr_Occurred() ? CG_TAKEN : CG_LEFT_UNSERVED;
    Py_XDECREF((PyObject *)a);
    Py_XDECREF((PyObject *)b);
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
    if (tallying && result && !cg_is_replaying)
        cg_tally_arrays(method->name, (PyObject *[]){c.a, c.b}, 2, verdict, cg_seconds() - start);
    return result;
}

/* For two short vectors, numpy's conversions take far longer than its sum. This goes straight to
 * the function that numpy would reach, which is sooner done than any plan. Returns NULL,
 * with no exception set, for any other call. */
CG_INLINE PyObject *dot_of_short_vectors(PyArrayObject *a, PyArrayObject *b) {
    if (!are_short_vectors(a, b) || !cg_accelerating.active || !cg_accelerating.screens)
        return NULL;
    double sum; /* room for either type */
    const npy_intp size = PyArray_STRIDE(a, 0);
    PyDataType_GetArrFuncs(PyArray_DESCR(a))
        ->dotfunc(PyArray_DATA(a), size, PyArray_DATA(b), size, &sum, PyArray_DIM(a, 0), NULL);
    return fetestexcept(CG_FLOAT_ERRORS) ? NULL : PyArray_Scalar(&sum, PyArray_DESCR(a), NULL);
}

CG_INLINE PyObject *enter(const cg_method *method, PyObject *self, PyObject *const *values,
                          Py_ssize_t count, PyObject *keywords) {
    const int first = method->of_array;
    if (first + count != 2 || keywords || method == &cg_vdot)
        return serve(method, self, values, count, keywords);
    PyObject *a = first ? self : values[0], *b = values[1 - first];
    const bool plain = PyArray_CheckExact(a) && PyArray_CheckExact(b);
    PyObject *sum = plain ? dot_of_short_vectors((PyArrayObject *)a, (PyArrayObject *)b) : NULL;
    return sum || PyErr_Occurred() ? sum : serve(method, self, values, count, keywords);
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

cg_method cg_dot = {"dot", false, METH_FASTCALL | METH_KEYWORDS, (void (*)(void))dot, NULL, NULL};
cg_method cg_array_dot = {"dot", true, METH_FASTCALL | METH_KEYWORDS, (void (*)(void))array_dot,
                          NULL,  NULL};
cg_method cg_inner = {"inner", false, METH_FASTCALL, (void (*)(void))inner, NULL, NULL};
cg_method cg_vdot = {"vdot", false, METH_FASTCALL, (void (*)(void))vdot, NULL, NULL};
