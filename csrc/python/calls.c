/* Entry points that Python calls without cffi's conversions, which cost more than a small product.
 * They join the cffi module, and are the only code here that knows of Python or numpy. */
#define Py_LIMITED_API 0x030b0000
#define NPY_NO_DEPRECATED_API NPY_1_25_API_VERSION
#define NPY_TARGET_VERSION NPY_1_25_API_VERSION
#include <Python.h>
#include <math.h>
#include <numpy/arrayobject.h>

#include "../job.h"
#include "calls.h"

/* Below this many multiply-adds, letting go of the interpreter takes longer than the product. */
enum { KEEP_GIL_WORK = 1 << 15 };

/* Set by `configure`. The machine is never freed, since another thread may be using it. */
static const cg_machine *default_machine;
static cg_mode default_mode;

/* Runs Python's signal handlers; true if one raised, as Ctrl-C's does. */
static bool check_signals(void *context) {
    PyThreadState **thread = context;
    PyEval_RestoreThread(*thread);
    const bool raised = PyErr_CheckSignals() < 0;
    *thread = PyEval_SaveThread();
    return raised;
}

/* Returns false with an exception set, if it fails. With a report, it only plans. */
static bool execute(cg_problem *problem, const cg_machine *machine, cg_report *report) {
    const double work = (double)problem->m * (double)problem->n * (double)(problem->k + 1);
    cg_status status;
    if (!report && work * (double)cg_count_members(problem) <= KEEP_GIL_WORK) {
        status = cg_gemm(problem, machine);
    } else {
        PyThreadState *thread = PyEval_SaveThread();
        problem->interrupted = check_signals;
        problem->context = (void *)&thread;
        status = report ? cg_explain(problem, machine, report) : cg_gemm(problem, machine);
        problem->interrupted = NULL;
        problem->context = NULL;
        PyEval_RestoreThread(thread);
    }
    if (status == CG_OUT_OF_MEMORY)
        PyErr_SetString(PyExc_MemoryError, "no memory for the product's workspace");
    return status == CG_OK;
}

static PyObject *run(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long long problem, machine, report;
    if (!PyArg_ParseTuple(arguments, "KKK", &problem, &machine, &report) ||
        !execute((cg_problem *)problem, (const cg_machine *)machine, (cg_report *)report))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *configure(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long long machine;
    int mode;
    if (!PyArg_ParseTuple(arguments, "Ki", &machine, &mode))
        return NULL;
    default_machine = (const cg_machine *)machine;
    default_mode = (cg_mode)mode;
    Py_RETURN_NONE;
}

static PyObject *address(PyObject *module, PyObject *array) {
    (void)module;
    if (!PyArray_Check(array))
        return PyErr_Format(PyExc_TypeError, "only a numpy array has an address");
    return PyLong_FromVoidPtr(PyArray_DATA((PyArrayObject *)array));
}

/* The shortcut. Each reader returns false for anything that is not plain, and raises nothing. */

/* Types that gemm and matmul both return unchanged. CG_TYPE_COUNT stands for any other. */
static cg_type plain_type(PyArrayObject *array) {
    switch (PyArray_TYPE(array)) {
    case NPY_FLOAT: return CG_F32;
    case NPY_DOUBLE: return CG_F64;
    case NPY_CFLOAT: return CG_C64;
    case NPY_CDOUBLE: return CG_C128;
    case NPY_HALF: return CG_F16;
    case NPY_BOOL: return CG_BOOL;
    case NPY_INT: return CG_I32;
    case NPY_LONG: return sizeof(long) == 8 ? CG_I64 : CG_I32;
    default: return CG_TYPE_COUNT;
    }
}

static bool is_plain_array(PyObject *object, PyObject *like) {
    PyArrayObject *array = (PyArrayObject *)object;
    return PyArray_CheckExact(object) && PyArray_ISNOTSWAPPED(array) &&
           PyArray_TYPE(array) == PyArray_TYPE((PyArrayObject *)like);
}

typedef struct {
    cg_matrix matrix;
    ptrdiff_t rows, cols;
    bool is_vector;
} operand;

static bool read_operand(PyObject *object, PyObject *trans, bool is_left, operand *x) {
    PyArrayObject *array = (PyArrayObject *)object;
    const int axes = PyArray_NDIM(array);
    if (axes < 1 || axes > 2 || !PyBool_Check(trans))
        return false;
    const npy_intp *shape = PyArray_DIMS(array), *strides = PyArray_STRIDES(array);
    const npy_intp sizes[2] = {shape[0], axes == 2 ? shape[1] : 1};
    const npy_intp steps[2] = {strides[0], axes == 2 ? strides[1] : 0};
    const int row_axis = axes == 2 ? trans == Py_True : is_left;
    *x = (operand){.matrix = {.data = PyArray_DATA(array),
                              .row_stride = steps[row_axis],
                              .col_stride = steps[!row_axis],
                              .type = plain_type(array)},
                   .rows = sizes[row_axis],
                   .cols = sizes[!row_axis],
                   .is_vector = axes == 1};
    return x->matrix.type != CG_TYPE_COUNT && x->rows && x->cols;
}

/* `object` is the array of a Packed with `cols` columns: panels, by k, by the width of one. */
static bool read_panels(PyObject *object, PyObject *trans, PyObject *cols, operand *x) {
    PyArrayObject *array = (PyArrayObject *)object;
    const npy_intp *shape = PyArray_DIMS(array), *strides = PyArray_STRIDES(array);
    const cg_type type = plain_type(array);
    if (type == CG_TYPE_COUNT || trans != Py_False || shape[0] < 2 || shape[1] < 1 || shape[2] < 2)
        return false;
    *x = (operand){.matrix = cg_row_major(PyArray_DATA(array), type, shape[2] * cg_size_of(type)),
                   .rows = shape[1],
                   .cols = PyLong_AsSsize_t(cols)};
    x->matrix.panel_cols = (int)shape[2];
    x->matrix.panel_stride = strides[0];
    return true;
}

static bool spans_overlap(const operand *x, const operand *y) {
    uintptr_t low[2], high[2];
    for (int i = 0; i < 2; i++) {
        const operand *o = i ? y : x;
        const ptrdiff_t down = (o->rows - 1) * o->matrix.row_stride;
        const ptrdiff_t across = (o->cols - 1) * o->matrix.col_stride;
        const uintptr_t first = (uintptr_t)o->matrix.data;
        low[i] = first + (uintptr_t)(cg_min(down, 0) + cg_min(across, 0));
        high[i] =
            first + (uintptr_t)(cg_max(down, 0) + cg_max(across, 0) + cg_size_of(o->matrix.type));
    }
    return low[0] < high[1] && low[1] < high[0];
}

static bool read_output(PyObject *out, const operand *a, const operand *b, operand *c) {
    const int axes = 2 - a->is_vector - b->is_vector;
    if (PyArray_NDIM((PyArrayObject *)out) != axes || !PyArray_ISWRITEABLE((PyArrayObject *)out) ||
        !read_operand(out, Py_False, a->is_vector, c) || c->rows != a->rows || c->cols != b->cols)
        return false;
    const ptrdiff_t down = cg_abs(c->matrix.row_stride), across = cg_abs(c->matrix.col_stride);
    const ptrdiff_t size = cg_size_of(c->matrix.type);
    const bool by_rows = (across >= size || c->cols == 1) &&
                         (down >= cg_max(c->cols * across, size) || c->rows == 1);
    const bool by_columns = down >= size && across >= c->rows * down;
    return (by_rows || by_columns) && !spans_overlap(c, a) &&
           (b->matrix.panel_cols || !spans_overlap(c, b));
}

static bool read_factor(PyObject *object, cg_type type, cg_scalar factor[2]) {
    int overflow = 0;
    if (!PyLong_CheckExact(object) && !PyFloat_CheckExact(object))
        return false;
    const double value = PyLong_CheckExact(object)
                             ? (double)PyLong_AsLongAndOverflow(object, &overflow)
                             : PyFloat_AsDouble(object);
    if (overflow || (cg_is_integer(type) ? value != 0 && value != 1 : !(fabs(value) < 0x1p53)))
        return false;
    if (value != 0 && fabs(value) < 0x1p-53) /* it might round to zero, which has other rules */
        return false;
    const cg_scalar real = cg_scalar_of(type, value);
    memset(factor, 0, 2 * sizeof *factor);
    memcpy(factor, &real, (size_t)(cg_size_of(cg_real_of(type)) == 4 ? 4 : 8));
    return true;
}

static bool spells(PyObject *object, const char *word) {
    return PyUnicode_CheckExact(object) && PyUnicode_CompareWithASCIIString(object, word) == 0;
}

static bool read_options(PyObject *mode, PyObject *backend, PyObject *threads, cg_problem *p) {
    if (mode == Py_None)
        p->mode = default_mode;
    else if (spells(mode, "reproducible"))
        p->mode = CG_REPRODUCIBLE;
    else if (spells(mode, "fast"))
        p->mode = CG_FAST;
    else if (!spells(mode, "standard"))
        return false;
    if (threads != Py_None) {
        int overflow;
        const long count =
            PyLong_CheckExact(threads) ? PyLong_AsLongAndOverflow(threads, &overflow) : 0;
        if (count < 1 || count > CG_MAX_THREADS)
            return false;
        p->threads = (int)count;
    }
    return backend == Py_None || spells(backend, "cpu");
}

static PyObject *new_result(PyObject *like, const operand *a, const operand *b, cg_matrix *out) {
    const npy_intp shape[2] = {a->rows, b->cols};
    const int axes = 2 - a->is_vector - b->is_vector, type = PyArray_TYPE((PyArrayObject *)like);
    PyObject *result = PyArray_SimpleNew(axes, shape + a->is_vector, type);
    if (result)
        *out = cg_row_major(PyArray_DATA((PyArrayObject *)result), a->matrix.type,
                            b->cols * cg_size_of(a->matrix.type));
    return result;
}

/* Multiplies plain vectors or matrices of one type that out does not overlap. For all else, faults
 * included, it returns None, and the checks in Python take over. */
static PyObject *shortcut(PyObject *module, PyObject *const *given, Py_ssize_t count) {
    (void)module;
    enum { A, B, OUT, ALPHA, BETA, TRANS_A, TRANS_B, MODE, BACKEND, THREADS, PACKED_COLS };
    operand a, b, c;
    cg_scalar alpha[2], beta[2];
    if (count < PACKED_COLS || !default_machine || !is_plain_array(given[A], given[A]) ||
        !is_plain_array(given[B], given[A]) || !read_operand(given[A], given[TRANS_A], true, &a) ||
        !(count > PACKED_COLS ? read_panels(given[B], given[TRANS_B], given[PACKED_COLS], &b)
                              : read_operand(given[B], given[TRANS_B], false, &b)) ||
        a.cols != b.rows)
        Py_RETURN_NONE;
    const cg_type type = a.matrix.type, sum = type == CG_F16    ? CG_F32
                                              : type == CG_BOOL ? CG_I32
                                                                : type;
    cg_problem p = {.m = a.rows,
                    .n = b.cols,
                    .k = a.cols,
                    .a = a.matrix,
                    .b = b.matrix,
                    .alpha = {.data = (char *)alpha, .type = sum},
                    .beta = beta,
                    .sum = sum,
                    .scale = sum};
    const bool allocates = given[OUT] == Py_None;
    if (!read_factor(given[ALPHA], sum, alpha) || !read_factor(given[BETA], sum, beta) ||
        !read_options(given[MODE], given[BACKEND], given[THREADS], &p) ||
        !(allocates ? cg_equals(sum, beta, 0)
                    : is_plain_array(given[OUT], given[A]) && read_output(given[OUT], &a, &b, &c)))
        Py_RETURN_NONE;
    PyObject *result = allocates ? new_result(given[A], &a, &b, &c.matrix) : Py_NewRef(given[OUT]);
    if (!result) {
        PyErr_Clear();
        Py_RETURN_NONE;
    }
    p.out = c.matrix;
    if (!execute(&p, default_machine, NULL)) {
        Py_DECREF(result);
        return NULL;
    }
    return allocates ? PyArray_Return((PyArrayObject *)result) : result;
}

bool cg_add_python_calls(void *module) {
    static PyMethodDef calls[] = {
        {"shortcut", (PyCFunction)(void (*)(void))shortcut, METH_FASTCALL, NULL},
        {"run", run, METH_VARARGS, NULL},
        {"configure", configure, METH_VARARGS, NULL},
        {"address", address, METH_O, NULL},
        {NULL, NULL, 0, NULL},
    };
    const PyGILState_STATE state = PyGILState_Ensure(); /* cffi lets go of it for every call */
    const bool added = _import_array() == 0 && PyModule_AddFunctions(module, calls) == 0;
    PyErr_Clear();
    PyGILState_Release(state);
    return added;
}
