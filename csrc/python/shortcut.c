/* The shortcut: plain calls go to the core without the checks in Python, which take longer than a
 * small product. Its readers return false for anything else, faults included, and raise nothing;
 * those checks then take over. */
#define NO_IMPORT_ARRAY
#include "python/shortcut.h"

#include <math.h>

#include "kernels/kernel.h"
#include "pack/scan.h"
#include "runtime/stack_room.h"

typedef cg_plain_call reading;
enum { MAX_AXES = CG_PLAIN_AXES };

static PyObject *unless_none(PyObject *object) {
    return object == Py_None ? NULL : object;
}

static bool spells(PyObject *object, const char *word) {
    return PyUnicode_CheckExact(object) && PyUnicode_CompareWithASCIIString(object, word) == 0;
}

/* ml_dtypes registers bfloat16 with numpy, which gives it the next free number. */
CG_NOINLINE bool is_bfloat16(const PyArray_Descr *dtype) {
    static int known;
    if (dtype->type_num != known) {
        PyObject *name = PyType_GetName(dtype->typeobj);
        known = name && spells(name, "bfloat16") ? dtype->type_num : known;
        Py_XDECREF(name);
    }
    return dtype->type_num == known;
}

CG_INLINE bool read_type(const PyArray_Descr *dtype, cg_type *type) {
    *type = PyTypeNum_ISUSERDEF(dtype->type_num) && is_bfloat16(dtype)
                ? CG_BF16
                : cg_type_of(dtype->type_num);
    return *type != CG_TYPE_COUNT && PyArray_ISNBO(dtype->byteorder);
}

/* Reads the last two axes of a or b, or the only one. */
CG_INLINE bool read_matrix(PyArrayObject *array, PyObject *trans, bool is_left, cg_matrix *m,
                           ptrdiff_t *rows, ptrdiff_t *cols) {
    const int last = PyArray_NDIM(array) - 1;
    const bool plain = !trans || trans == Py_False || spells(trans, "N");
    const bool conjugate = !plain && trans != Py_True && !spells(trans, "T");
    if (last < 0 || last >= MAX_AXES || (conjugate && !spells(trans, "C")))
        return false;
    const npy_intp *shape = PyArray_DIMS(array) + last, *strides = PyArray_STRIDES(array) + last;
    const npy_intp outer = last ? shape[-1] : 1, outer_stride = last ? strides[-1] : 0;
    const bool upright = last ? plain : is_left;
    *rows = upright ? outer : *shape;
    *cols = upright ? *shape : outer;
    m->data = PyArray_DATA(array);
    m->row_stride = upright ? outer_stride : *strides;
    m->col_stride = upright ? *strides : outer_stride;
    m->conjugate = conjugate && cg_is_complex(m->type);
    return true;
}

/* Broadcasts an axis of an array, counted from its last, to `*size`, and gives its stride. */
CG_INLINE bool read_axis(PyArrayObject *array, int back, ptrdiff_t *size, ptrdiff_t *stride) {
    const int axis = array ? PyArray_NDIM(array) - 1 - back : -1;
    const npy_intp own = axis < 0 ? 1 : PyArray_DIMS(array)[axis];
    *stride = own == 1 ? 0 : PyArray_STRIDES(array)[axis];
    *size = *size == 1 ? own : *size;
    return own == 1 || own == *size;
}

/* With `packed`, b is the array that holds its memory. */
CG_INLINE bool read_inputs(reading *r, PyObject *const *given, PyArrayObject *b,
                           const cg_packed *packed) {
    cg_problem *p = &r->problem;
    PyArrayObject *a = (PyArrayObject *)given[CG_A];
    ptrdiff_t b_rows = 0;
    if (packed) {
        p->b = packed->matrix;
        b_rows = packed->k;
        p->n = packed->n;
        b = NULL;
    }
    const bool has_b = b ? read_matrix(b, given[CG_TRANS_B], false, &p->b, &b_rows, &p->n)
                         : !given[CG_TRANS_B] || given[CG_TRANS_B] == Py_False;
    if (!has_b || !read_matrix(a, given[CG_TRANS_A], true, &p->a, &p->m, &p->k) || p->k != b_rows)
        return false;
    const int b_axes = b ? PyArray_NDIM(b) : 2;
    r->axes = p->axes = (int)cg_max(cg_max(PyArray_NDIM(a), b_axes), 2) - 2;
    p->stack = r->stack;
    for (int i = 0; i < p->axes; i++) {
        cg_axis *axis = &r->stack[i];
        const int back = p->axes + 1 - i;
        *axis = (cg_axis){.size = 1};
        if (!read_axis(a, back, &axis->size, &axis->a) ||
            !read_axis(b, back, &axis->size, &axis->b) || !axis->size)
            return false;
        r->shape[i] = axis->size;
    }
    r->has_m = PyArray_NDIM(a) > 1;
    r->has_n = b_axes > 1;
    if (r->has_m)
        r->shape[r->axes++] = p->m;
    if (r->has_n)
        r->shape[r->axes++] = p->n;
    return p->m && p->n && p->k;
}

/* Takes the strides of out or bias along each of the result's axes. */
CG_INLINE void set_strides(reading *r, bool of_bias, void *data, const npy_intp *strides) {
    cg_matrix *m = of_bias ? &r->problem.bias : &r->problem.out;
    for (int i = 0; i < r->problem.axes; i++)
        *(of_bias ? &r->stack[i].bias : &r->stack[i].out) = strides[i];
    m->data = data;
    m->row_stride = r->has_m ? strides[r->problem.axes] : 0;
    m->col_stride = r->has_n ? strides[r->axes - 1] : 0;
}

static bool read_bias(reading *r, PyArrayObject *bias) {
    npy_intp strides[MAX_AXES] = {0};
    for (int i = 0; i < r->axes; i++) {
        ptrdiff_t size = r->shape[i], stride;
        if (!read_axis(bias, r->axes - 1 - i, &size, &stride) || size != r->shape[i])
            return false;
        strides[i] = stride;
    }
    set_strides(r, true, PyArray_DATA(bias), strides);
    cg_problem *p = &r->problem;
    return PyArray_NDIM(bias) <= r->axes && read_type(PyArray_DESCR(bias), &p->bias.type) &&
           cg_check_bias_type(p->bias.type, p->out.type) == CG_ALLOWED;
}

/* Spans decide at once for separate arrays, and the exact test for blocks of one. */
CG_INLINE bool is_apart(PyArrayObject *out, cg_span own, PyArrayObject *input) {
    return !cg_spans_meet(own, cg_span_of(cg_strided_of(input))) ||
           !cg_overlap(cg_strided_of(out), cg_strided_of(input));
}

CG_INLINE bool read_output(reading *r, PyArrayObject *out, PyArrayObject *a, PyArrayObject *b,
                           PyArrayObject *bias) {
    if (PyArray_NDIM(out) != r->axes || !PyArray_ISWRITEABLE(out))
        return false;
    for (int i = 0; i < r->axes; i++)
        if (PyArray_DIMS(out)[i] != r->shape[i])
            return false;
    set_strides(r, false, PyArray_DATA(out), PyArray_STRIDES(out));
    const cg_span own = cg_span_of(cg_strided_of(out));
    return (PyArray_IS_C_CONTIGUOUS(out) || !cg_overlaps_itself(cg_strided_of(out))) &&
           is_apart(out, own, a) && is_apart(out, own, b) && (!bias || is_apart(out, own, bias));
}

/* A Python number, or one of numpy's scalars of the usual types. */
static bool read_number(PyObject *object, double *value) {
    int overflow = 0;
    if (PyLong_CheckExact(object))
        *value = (double)PyLong_AsLongAndOverflow(object, &overflow);
    else if (PyFloat_CheckExact(object) || Py_IS_TYPE(object, &PyDoubleArrType_Type) ||
             Py_IS_TYPE(object, &PyFloatArrType_Type) || Py_IS_TYPE(object, &PyLongArrType_Type) ||
             Py_IS_TYPE(object, &PyIntArrType_Type) || Py_IS_TYPE(object, &PyLongLongArrType_Type))
        *value = PyFloat_AsDouble(object);
    else
        return false;
    return !overflow && !(*value == -1 && PyErr_Occurred());
}

static bool read_factor(PyObject *object, cg_type type, cg_scalar factor[2]) {
    double value;
    if (!read_number(object, &value) ||
        (cg_is_integer(type) ? value != 0 && value != 1 : !(fabs(value) < 0x1p53)))
        return false;
    if (value != 0 && fabs(value) < 0x1p-53) /* it might round to zero, which has other rules */
        return false;
    const cg_scalar real = cg_scalar_of(type, value);
    memcpy(factor, &real, (size_t)(cg_size_of(cg_real_of(type)) == 4 ? 4 : 8));
    return true;
}

/* One value for each column, or for each row, of the type that it is applied in. */
static bool read_alphas(reading *r, PyArrayObject *alpha, PyArrayObject *out) {
    cg_problem *p = &r->problem;
    const int axes = PyArray_NDIM(alpha), type = p->scale == CG_F32 ? NPY_FLOAT : NPY_DOUBLE;
    if ((p->scale != CG_F32 && p->scale != CG_F64) || PyArray_TYPE(alpha) != type ||
        !PyArray_ISNOTSWAPPED(alpha) || axes < 1 || axes > 2 || !r->has_n)
        return false;
    const npy_intp rows = axes == 2 ? PyArray_DIM(alpha, 0) : 1,
                   cols = PyArray_DIM(alpha, axes - 1);
    if (rows == 1 && cols == p->n && cols > 1)
        p->alpha.col_stride = PyArray_STRIDE(alpha, axes - 1);
    else if (rows == p->m && cols == 1 && rows > 1)
        p->alpha.row_stride = PyArray_STRIDE(alpha, 0);
    p->alpha.data = PyArray_DATA(alpha);
    return !cg_has_one_alpha(p) && !(out && cg_arrays_may_overlap(out, alpha));
}

static bool read_factors(reading *r, PyObject *alpha, PyObject *beta, PyArrayObject *out) {
    cg_problem *p = &r->problem;
    memset(r->alpha, 0, sizeof r->alpha);
    memset(r->beta, 0, sizeof r->beta);
    p->alpha.type = p->scale;
    p->alpha.data = alpha ? (char *)r->alpha : (char *)cg_one(p->scale);
    p->beta = r->beta;
    return (!alpha || (PyArray_CheckExact(alpha) ? read_alphas(r, (PyArrayObject *)alpha, out)
                                                 : read_factor(alpha, p->scale, r->alpha))) &&
           (!beta || read_factor(beta, p->scale, r->beta));
}

static bool read_mode(cg_problem *p, PyObject *mode) {
    p->mode = !mode                             ? cg_defaults.mode
              : spells(mode, "reproducible")    ? CG_REPRODUCIBLE
              : spells(mode, "fast")            ? CG_FAST
              : spells(mode, "batch_invariant") ? CG_BATCH_INVARIANT
                                                : CG_STANDARD;
    return !mode || p->mode != CG_STANDARD || spells(mode, "standard");
}

static bool read_activation(cg_problem *p, PyObject *activation) {
    static const char *const names[CG_ACTIVATION_COUNT] = {
        [CG_RELU] = "relu", [CG_GELU] = "gelu",       [CG_GELU_TANH] = "gelu_tanh",
        [CG_SILU] = "silu", [CG_SIGMOID] = "sigmoid", [CG_TANH] = "tanh"};
    p->activation = CG_RELU;
    while (p->activation < CG_ACTIVATION_COUNT && !spells(activation, names[p->activation]))
        p->activation++;
    return p->activation < CG_ACTIVATION_COUNT &&
           cg_check_activation(p->activation, p->mode, p->out.type) == CG_ALLOWED;
}

static bool read_threads(cg_problem *p, PyObject *threads) {
    int overflow;
    const long count =
        PyLong_CheckExact(threads) ? PyLong_AsLongAndOverflow(threads, &overflow) : 0;
    p->threads = (int)cg_clamp(count, 0, CG_MAX_THREADS);
    return count >= 1;
}

bool cg_read_mode_and_threads(cg_problem *p, PyObject *mode, PyObject *threads) {
    return read_mode(p, unless_none(mode)) && (!unless_none(threads) || read_threads(p, threads));
}

static bool read_options(cg_problem *p, PyObject *const *given) {
    return cg_read_mode_and_threads(p, given[CG_MODE], given[CG_THREADS]) &&
           (!unless_none(given[CG_ACTIVATION]) || read_activation(p, given[CG_ACTIVATION])) &&
           (!unless_none(given[CG_BACKEND]) || spells(given[CG_BACKEND], "cpu")) &&
           !unless_none(given[CG_DEVICE]);
}

/* Reads the argument `dtype`, and numpy's number for it. numpy takes as long to parse a name as a
 * tiny product does, so the last one is remembered. */
static bool read_dtype(PyObject *asked, cg_type *type, int *number) {
    static PyObject *last_name;
    static PyArray_Descr *last_dtype;
    const bool is_name = PyUnicode_CheckExact(asked);
    if (!is_name && !PyArray_DescrCheck(asked) && !PyType_CheckExact(asked))
        return false;
    PyArray_Descr *dtype =
        asked == last_name ? (PyArray_Descr *)Py_NewRef((PyObject *)last_dtype) : NULL;
    if (!dtype && !PyArray_DescrConverter(asked, &dtype)) {
        PyErr_Clear();
        return false;
    }
    const bool known = read_type(dtype, type);
    *number = dtype->type_num;
    if (is_name && known && asked != last_name) {
        Py_XDECREF(last_name);
        Py_XDECREF((PyObject *)last_dtype);
        last_name = Py_NewRef(asked);
        last_dtype = (PyArray_Descr *)Py_NewRef((PyObject *)dtype);
    }
    Py_DECREF(dtype);
    return known;
}

/* numpy's number for a result that the inputs' types have chosen. Of long and long long, which are
 * the same to the core, it takes the one that an input has, and the latter if it can. On Windows,
 * numpy's int32 is long, but its promotions give int. */
static int number_of_result(const cg_problem *p, int of_a, int of_b, bool like_numpy) {
    static const int8_t numbers[CG_TYPE_COUNT] = {
        [CG_I16] = NPY_SHORT,  [CG_I32] = NPY_INT32,  [CG_I64] = NPY_INT64,   [CG_F32] = NPY_FLOAT,
        [CG_F64] = NPY_DOUBLE, [CG_C64] = NPY_CFLOAT, [CG_C128] = NPY_CDOUBLE};
    const bool like_a = p->out.type == p->a.type, like_b = p->out.type == p->b.type;
    if (like_a || like_b)
        return (int)cg_max(like_a ? of_a : 0, like_b ? of_b : 0);
    return like_numpy && p->out.type == CG_I32 ? NPY_INT : numbers[p->out.type];
}

/* Sets the types of out, the sums and the scale, once a and b have been read. An alpha that the
 * shortcut takes for integers is 0 or 1, and `keeps_default` looks at the bias. */
CG_INLINE bool read_result_types(reading *r, PyArrayObject *out, PyObject *asked, bool like_numpy) {
    cg_problem *p = &r->problem;
    const cg_type a = p->a.type, b = p->b.type;
    cg_type named = CG_TYPE_COUNT;
    if ((asked && !read_dtype(asked, &named, &r->result_number)) ||
        (out && (!read_type(PyArray_DESCR(out), &p->out.type) || (asked && named != p->out.type))))
        return false;
    named = out ? p->out.type : named;
    cg_types types;
    if (a == b && (a == CG_F32 || a == CG_F64) && (named == a || (!out && !asked))) {
        types = (cg_types){a, a, a}; /* the usual call is spared the rules */
    } else if (like_numpy) {
        types = cg_types_like_numpy(a, b);
        if (a == CG_BF16 || b == CG_BF16 || (out && named != types.result))
            return false;
    } else if (!out && !asked) {
        types = cg_choose_types(a, b, cg_default_result(a, b, p->k, 1, 0));
        if (types.sum != types.scale) /* uint64 with a signed type, whose sum goes by the mode */
            return false;
    } else if (cg_can_hold(named, a) && cg_can_hold(named, b)) {
        types = cg_choose_types(a, b, named);
    } else {
        return false;
    }
    p->out.type = types.result;
    p->sum = types.sum;
    p->scale = types.scale;
    return true;
}

/* Whether it is certain that the bias does not change the type of a result from bytes. */
CG_NOINLINE bool keeps_default(const cg_problem *p, const cg_machine *machine) {
    if (p->bias.type == CG_U64 || !cg_has_stack_room())
        return false;
    for (int i = 0; i < p->axes; i++)
        if (p->stack[i].bias)
            return false;
    const double bias =
        cg_scan_block(machine->isa->loops, p->bias, p->bias.type == CG_I32 ? CG_I32 : CG_I64,
                      p->bias.row_stride ? p->m : 1, p->bias.col_stride ? p->n : 1);
    return cg_default_result(p->a.type, p->b.type, p->k, 1, bias) == p->out.type;
}

PyObject *cg_new_plain_result(cg_plain_call *r, npy_intp *strides) {
    PyArrayObject *result = (PyArrayObject *)PyArray_NewFromDescr(
        &PyArray_Type, PyArray_DescrFromType(r->result_number), r->axes, r->shape, strides, NULL, 0,
        NULL);
    if (result)
        set_strides(r, false, PyArray_DATA(result), PyArray_STRIDES(result));
    else
        PyErr_Clear(); /* Python's checks say what is too large */
    return (PyObject *)result;
}

static PyObject *multiply(PyObject *const *given, PyArrayObject *b, const cg_packed *packed,
                          bool like_numpy) {
    PyArrayObject *a = (PyArrayObject *)given[CG_A];
    PyArrayObject *out = (PyArrayObject *)unless_none(given[CG_OUT]);
    PyArrayObject *bias = (PyArrayObject *)unless_none(given[CG_BIAS]);
    PyObject *asked = unless_none(given[CG_DTYPE]);
    const cg_machine *machine = cg_defaults.machine;
    if (!machine || !PyArray_CheckExact(a) || (out && !PyArray_CheckExact(out)) ||
        (bias && !PyArray_CheckExact(bias)))
        return NULL;
    reading r;
    cg_problem *p = &r.problem;
    cg_clear(p, sizeof *p);
    if (!read_type(PyArray_DESCR(a), &p->a.type) || !read_type(PyArray_DESCR(b), &p->b.type) ||
        !read_inputs(&r, given, b, packed) || !read_result_types(&r, out, asked, like_numpy) ||
        !read_options(p, given) || !read_factors(&r, given[CG_ALPHA], given[CG_BETA], out) ||
        (bias && !read_bias(&r, bias)) ||
        !(out ? read_output(&r, out, a, b, bias) : cg_equals(p->scale, p->beta, 0)))
        return NULL;
    if (!out && !asked) {
        const bool of_bytes = cg_size_of(p->a.type) == 1 && cg_size_of(p->b.type) == 1;
        if (of_bytes && bias && p->out.type == CG_I32 && !keeps_default(p, machine))
            return NULL;
        r.result_number = number_of_result(p, PyArray_TYPE(a), PyArray_TYPE(b), like_numpy);
    }
    PyObject *result = out ? Py_NewRef((PyObject *)out) : cg_new_plain_result(&r, NULL);
    if (result && !cg_execute(p, machine, NULL))
        Py_CLEAR(result);
    return result && !out && !r.axes ? PyArray_Return((PyArrayObject *)result) : result;
}

/* Lists the result's axes from the innermost on. numpy moves an axis of the stack inside another if
 * every operand that runs along both has the shorter stride on it. */
static void order_like_numpy(const reading *r, int *order) {
    for (int place = 0; place < r->axes; place++) {
        const int axis = r->axes - 1 - place;
        int target = place;
        for (int inner = place - 1; inner >= 0 && order[inner] < r->problem.axes; inner--) {
            const cg_axis *x = &r->stack[axis], *y = &r->stack[order[inner]];
            const bool in_a = x->a && y->a, in_b = x->b && y->b;
            if ((in_a && cg_abs(y->a) <= cg_abs(x->a)) || (in_b && cg_abs(y->b) <= cg_abs(x->b)))
                break;
            target = in_a || in_b ? inner : target;
        }
        for (int i = place; i > target; i--)
            order[i] = order[i - 1];
        order[target] = axis;
    }
}

bool cg_read_matmul(cg_plain_call *r, PyObject *left, PyObject *right, PyObject *given_out) {
    PyArrayObject *a = (PyArrayObject *)left, *b = (PyArrayObject *)right;
    PyArrayObject *out = (PyArrayObject *)given_out;
    cg_problem *p = &r->problem;
    if (!PyArray_CheckExact(a) || !PyArray_CheckExact(b) || (out && !PyArray_CheckExact(out)))
        return false;
    cg_clear(p, sizeof *p);
    if (!read_type(PyArray_DESCR(a), &p->a.type) || !read_type(PyArray_DESCR(b), &p->b.type) ||
        !read_inputs(r, (PyObject * [CG_TRANS_B + 1]){[CG_A] = left}, b, NULL) ||
        !read_result_types(r, out, NULL, true))
        return false;
    if (out)
        return read_output(r, out, a, b, NULL);
    r->result_number = number_of_result(p, PyArray_TYPE(a), PyArray_TYPE(b), true);
    int order[MAX_AXES];
    order_like_numpy(r, order);
    npy_intp stride = cg_size_of(p->out.type);
    for (int i = 0; i < r->axes; i++) {
        r->strides[order[i]] = stride;
        if (__builtin_mul_overflow(stride, r->shape[order[i]], &stride))
            return false;
    }
    set_strides(r, false, NULL, r->strides);
    return true;
}

/* Returns `PackedStorage.for_shortcut`. */
static PyObject *contents_of(PyObject *packed) {
    static PyObject *outer, *inner;
    outer = outer ? outer : PyUnicode_InternFromString("_storage");
    inner = inner ? inner : PyUnicode_InternFromString("for_shortcut");
    PyObject *storage = outer && inner ? PyObject_GetAttr(packed, outer) : NULL;
    PyObject *contents = storage ? PyObject_GetAttr(storage, inner) : NULL;
    Py_XDECREF(storage);
    return contents;
}

PyObject *cg_shortcut(PyObject *const given[CG_ARGUMENTS], bool like_numpy) {
    if (!cg_defaults.machine)
        return NULL;
    if (PyArray_CheckExact(given[CG_B]))
        return multiply(given, (PyArrayObject *)given[CG_B], NULL, like_numpy);
    PyObject *contents =
        PyObject_TypeCheck(given[CG_B], cg_defaults.packed_type) ? contents_of(given[CG_B]) : NULL;
    const cg_packed *packed =
        unless_none(contents) ? PyLong_AsVoidPtr(PyTuple_GetItem(contents, 1)) : NULL;
    PyObject *result =
        packed ? multiply(given, (PyArrayObject *)PyTuple_GetItem(contents, 0), packed, like_numpy)
               : NULL;
    Py_XDECREF(contents);
    return result;
}
