/* The shortcut: plain vectors and matrices go to the core without the checks in Python, which take
 * longer than a small product. Its readers return false for anything else, faults included, and
 * raise nothing; those checks then take over. */
#define NO_IMPORT_ARRAY
#include "bridge.h"

#include <math.h>

/* Set by cg_configure. A machine is never freed, since another thread may be using it. */
static const cg_machine *default_machine;
static cg_mode default_mode;
static PyObject *type_rules;

PyObject *cg_configure(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long long machine;
    int mode;
    PyObject *rules;
    if (!PyArg_ParseTuple(arguments, "KiO", &machine, &mode, &rules))
        return NULL;
    default_machine = (const cg_machine *)machine;
    default_mode = (cg_mode)mode;
    Py_XDECREF(type_rules);
    type_rules = Py_NewRef(rules);
    Py_RETURN_NONE;
}

/* The type rules live in Python. This is one of their answers, which owns the dtypes that it names.
 */
typedef struct {
    PyObject *a, *b, *out; /* out is None where the result is to be allocated */
    bool like_numpy;
    PyObject *result; /* None if these types are not for the shortcut */
    int a_type, b_type, out_type, sum, scale;
} answer;

static PyObject *dtype_of(PyObject *array) {
    return array == Py_None ? Py_None : (PyObject *)PyArray_DESCR((PyArrayObject *)array);
}

/* Returns the answer, remembered if it is among the last few; it lasts until Python next runs. */
static const answer *find_types(PyObject *a, PyObject *b, PyObject *out, bool like_numpy) {
    enum { REMEMBERED = 16 };
    static answer known[REMEMBERED];
    static int oldest;
    for (const answer *x = known; x < known + REMEMBERED; x++)
        if (x->a == a && x->b == b && x->out == out && x->like_numpy == like_numpy)
            return x;
    answer fresh = {.a = a, .b = b, .out = out, .like_numpy = like_numpy};
    PyObject *reply = PyObject_CallFunction(type_rules, "OOOi", a, b, out, like_numpy);
    if (!reply || !PyArg_ParseTuple(reply, "Oiiiii", &fresh.result, &fresh.a_type, &fresh.b_type,
                                    &fresh.out_type, &fresh.sum, &fresh.scale)) {
        Py_XDECREF(reply);
        return NULL;
    }
    answer *slot = &known[oldest];
    oldest = (oldest + 1) % REMEMBERED;
    PyObject *const kept[] = {a, b, out, fresh.result}, *const dropped[] = {slot->a, slot->b,
                                                                            slot->out,
                                                                            slot->result};
    *slot = fresh;
    for (int i = 0; i < 4; i++) {
        Py_INCREF(kept[i]);
        Py_XDECREF(dropped[i]);
    }
    Py_DECREF(reply);
    return slot;
}

static bool spells(PyObject *object, const char *word) {
    return PyUnicode_CheckExact(object) && PyUnicode_CompareWithASCIIString(object, word) == 0;
}

typedef struct {
    cg_matrix matrix;
    ptrdiff_t rows, cols;
    bool is_vector;
} operand;

static bool read_operand(PyObject *object, cg_type type, PyObject *trans, bool is_left,
                         operand *x) {
    PyArrayObject *array = (PyArrayObject *)object;
    const int axes = PyArray_NDIM(array);
    const bool plain = trans == Py_False || spells(trans, "N"),
               conjugate = !plain && spells(trans, "C");
    if (axes < 1 || axes > 2 || !(plain || conjugate || trans == Py_True || spells(trans, "T")))
        return false;
    const npy_intp *shape = PyArray_DIMS(array), *strides = PyArray_STRIDES(array);
    const npy_intp sizes[2] = {shape[0], axes == 2 ? shape[1] : 1};
    const npy_intp steps[2] = {strides[0], axes == 2 ? strides[1] : 0};
    const int row_axis = axes == 2 ? !plain : is_left;
    *x = (operand){.matrix = {.data = PyArray_DATA(array),
                              .row_stride = steps[row_axis],
                              .col_stride = steps[!row_axis],
                              .type = type,
                              .conjugate = conjugate && cg_is_complex(type)},
                   .rows = sizes[row_axis],
                   .cols = sizes[!row_axis],
                   .is_vector = axes == 1};
    return x->rows && x->cols;
}

/* `object` is the array of a Packed with `cols` columns: panels, by k, by the width of one. */
static bool read_panels(PyObject *object, cg_type type, PyObject *trans, PyObject *cols,
                        operand *x) {
    PyArrayObject *array = (PyArrayObject *)object;
    const npy_intp *shape = PyArray_DIMS(array), *strides = PyArray_STRIDES(array);
    *x = (operand){.matrix = cg_row_major(PyArray_DATA(array), type, shape[2] * cg_size_of(type)),
                   .rows = shape[1],
                   .cols = PyLong_AsSsize_t(cols)};
    if (shape[2] == 1) {
        x->matrix.col_stride = strides[0];
    } else if (shape[0] > 1) {
        x->matrix.panel_cols = (int)shape[2];
        x->matrix.panel_stride = strides[0];
    }
    return trans == Py_False && x->rows && x->cols;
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

static bool read_output(PyObject *out, cg_type type, const operand *a, const operand *b,
                        operand *c) {
    const int axes = 2 - a->is_vector - b->is_vector;
    if (PyArray_NDIM((PyArrayObject *)out) != axes || !PyArray_ISWRITEABLE((PyArrayObject *)out) ||
        !read_operand(out, type, Py_False, a->is_vector, c) || c->rows != a->rows ||
        c->cols != b->cols)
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

static bool read_options(PyObject *mode, PyObject *backend, PyObject *threads, cg_problem *p) {
    if (spells(mode, "reproducible"))
        p->mode = CG_REPRODUCIBLE;
    else if (spells(mode, "fast"))
        p->mode = CG_FAST;
    else if (spells(mode, "standard"))
        p->mode = CG_STANDARD;
    else if (mode != Py_None)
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

static PyObject *new_result(const answer *types, const operand *a, const operand *b,
                            cg_matrix *out) {
    const npy_intp shape[2] = {a->rows, b->cols};
    const int axes = 2 - a->is_vector - b->is_vector;
    PyObject *result =
        PyArray_Empty(axes, shape + a->is_vector, (PyArray_Descr *)Py_NewRef(types->result), false);
    if (result)
        *out = cg_row_major(PyArray_DATA((PyArrayObject *)result), types->out_type,
                            b->cols * cg_size_of(types->out_type));
    return result;
}

/* matmul gives the first three arguments, gemm all but the last, and that too for a Packed. */
enum { A, B, OUT, ALPHA, BETA, TRANS_A, TRANS_B, MODE, BACKEND, THREADS, PACKED_COLS };

static bool read_inputs(PyObject *const *given, Py_ssize_t count, const answer *types, operand *a,
                        operand *b) {
    PyObject *trans_a = count > TRANS_A ? given[TRANS_A] : Py_False,
             *trans_b = count > TRANS_B ? given[TRANS_B] : Py_False;
    const bool has_b = count > PACKED_COLS
                           ? read_panels(given[B], types->b_type, trans_b, given[PACKED_COLS], b)
                           : read_operand(given[B], types->b_type, trans_b, false, b);
    return has_b && read_operand(given[A], types->a_type, trans_a, true, a) && a->cols == b->rows;
}

/* Returns the result, or None if the call is not plain. */
PyObject *cg_shortcut(PyObject *module, PyObject *const *given, Py_ssize_t count) {
    (void)module;
    const bool like_numpy = count == ALPHA, allocates = given[OUT] == Py_None;
    if (!type_rules || !PyArray_CheckExact(given[A]) || !PyArray_CheckExact(given[B]) ||
        !(allocates || PyArray_CheckExact(given[OUT])))
        Py_RETURN_NONE;
    const answer *types =
        find_types(dtype_of(given[A]), dtype_of(given[B]), dtype_of(given[OUT]), like_numpy);
    if (!types)
        return NULL;
    operand a, b, c;
    if (!default_machine || types->result == Py_None || !read_inputs(given, count, types, &a, &b))
        Py_RETURN_NONE;
    cg_scalar alpha[2], beta[2] = {{.i64 = 0}, {.i64 = 0}};
    cg_problem p = {.m = a.rows,
                    .n = b.cols,
                    .k = a.cols,
                    .a = a.matrix,
                    .b = b.matrix,
                    .alpha = {.data = like_numpy ? (char *)cg_one(types->scale) : (char *)alpha,
                              .type = types->scale},
                    .beta = beta,
                    .sum = types->sum,
                    .scale = types->scale,
                    .mode = default_mode};
    if (!like_numpy &&
        !(read_factor(given[ALPHA], p.scale, alpha) && read_factor(given[BETA], p.scale, beta) &&
          read_options(given[MODE], given[BACKEND], given[THREADS], &p)))
        Py_RETURN_NONE;
    if (allocates ? !cg_equals(p.scale, beta, 0)
                  : !read_output(given[OUT], types->out_type, &a, &b, &c))
        Py_RETURN_NONE;
    PyObject *result = allocates ? new_result(types, &a, &b, &c.matrix) : Py_NewRef(given[OUT]);
    if (!result) { /* Python's checks say what is too large */
        PyErr_Clear();
        Py_RETURN_NONE;
    }
    p.out = c.matrix;
    if (!cg_execute(&p, default_machine, NULL)) {
        Py_DECREF(result);
        return NULL;
    }
    return allocates ? PyArray_Return((PyArrayObject *)result) : result;
}
