/* Multiplies a CPU tensor by a Packed. A small model's token takes hundreds of products of some ten
 * microseconds each, so even reading the tensors' attributes in Python would show. DLPack's table
 * of C functions describes a tensor without that, and needs no build against torch. */
#define NO_IMPORT_ARRAY
#include "python/torch/layer.h"

#include "python/torch/team.h"

/* DLTensor and DLPackExchangeAPI, as far as they are needed. */
typedef struct {
    char *data;
    int32_t device, device_index, axes;
    uint8_t kind, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t offset;
} dl_tensor;

typedef struct {
    uint32_t major, minor;
    void *others[4];
    int (*describe)(void *object, dl_tensor *tensor);
} dl_functions;

enum { DL_MAJOR = 1, DL_CPU = 1, DL_FLOAT = 2, DL_BFLOAT = 4 };

static struct {
    const dl_functions *dlpack;
    PyObject *tensor, *parameter, *new_empty, *is_neg;
    int (*threads)(void);
    cg_openmp *openmp;
} torch;

PyObject *cg_set_up_layers(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *tensor, *parameter;
    unsigned long long threads;
    if (!PyArg_ParseTuple(arguments, "OOK", &tensor, &parameter, &threads))
        return NULL;
    PyObject *capsule = PyObject_GetAttrString(tensor, "__dlpack_c_exchange_api__");
    const dl_functions *dlpack =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    torch.new_empty = dlpack ? PyObject_GetAttrString(tensor, "new_empty") : NULL;
    torch.is_neg = torch.new_empty ? PyObject_GetAttrString(tensor, "is_neg") : NULL;
    if (!torch.is_neg)
        return NULL;
    torch.tensor = Py_NewRef(tensor);
    torch.parameter = Py_NewRef(parameter);
    torch.threads = (int (*)(void))threads;
    torch.openmp = threads ? cg_openmp_of((const void *)threads) : NULL;
    torch.dlpack = threads && dlpack->major == DL_MAJOR && dlpack->describe ? dlpack : NULL;
    return Py_NewRef(Py_None);
}

static cg_type type_of(const dl_tensor *t) {
    if (t->kind == DL_FLOAT)
        return t->bits == 32 ? CG_F32 : t->bits == 64 ? CG_F64 : CG_F16;
    return t->kind == DL_BFLOAT ? CG_BF16 : CG_TYPE_COUNT;
}

/* Sees a plain tensor of real floats as a matrix, whose rows run over all axes but the last. */
static bool read_tensor(PyObject *object, dl_tensor *t, cg_matrix *m, ptrdiff_t *rows) {
    const PyObject *type = (PyObject *)Py_TYPE(object);
    if (type != torch.tensor && type != torch.parameter)
        return false;
    if (torch.dlpack->describe(object, t) != 0) { /* it is nested or sparse, for example */
        PyErr_Clear();
        return false;
    }
    if (t->device != DL_CPU || !t->data || !t->axes || type_of(t) == CG_TYPE_COUNT)
        return false;
    const ptrdiff_t size = t->bits / 8;
    *m = cg_row_major(t->data + t->offset, type_of(t), t->shape[t->axes - 1] * size);
    m->col_stride = t->strides[t->axes - 1] * size;
    *rows = 1;
    for (int i = t->axes - 2; i >= 0; *rows *= t->shape[i--])
        if (*rows == 1 && t->shape[i] != 1)
            m->row_stride = t->strides[i] * size;
        else if (t->shape[i] != 1 && t->strides[i] * size != *rows * m->row_stride)
            return false;
    return true;
}

/* The same for an operand of this width. DLPack does not tell of a negation that is yet to come. */
static bool read_operand(PyObject *object, ptrdiff_t cols, dl_tensor *t, cg_matrix *m,
                         ptrdiff_t *rows) {
    if (!read_tensor(object, t, m, rows) || t->shape[t->axes - 1] != cols || !*rows || !cols)
        return false;
    PyObject *negated = PyObject_CallFunctionObjArgs(torch.is_neg, object, NULL);
    const bool plain = negated == Py_False;
    Py_XDECREF(negated);
    return plain;
}

static PyObject *new_result(PyObject *input, const dl_tensor *like, ptrdiff_t cols) {
    PyObject *shape = PyTuple_New(like->axes);
    bool ready = shape;
    for (int i = 0; ready && i < like->axes; i++) {
        PyObject *size = PyLong_FromLongLong(i + 1 < like->axes ? like->shape[i] : cols);
        ready = size && PyTuple_SetItem(shape, i, size) == 0;
    }
    PyObject *result =
        ready ? PyObject_CallFunctionObjArgs(torch.new_empty, input, shape, NULL) : NULL;
    Py_XDECREF(shape);
    return result;
}

static bool multiply(cg_problem *p) {
    static const cg_scalar zero[2];
    const cg_types types = cg_choose_types(p->a.type, p->b.type, p->out.type);
    p->sum = types.sum;
    p->scale = p->alpha.type = types.scale;
    p->alpha.data = (char *)cg_one(p->scale);
    p->beta = zero;
    p->threads = (int)cg_clamp(torch.threads(), 1, CG_MAX_THREADS);
    const uint64_t float_mode = cg_use_default_float_mode();
    cg_openmp *before = cg_use_openmp(torch.openmp);
    const bool done = cg_execute(p, cg_defaults.machine, NULL);
    cg_use_openmp(before);
    cg_restore_float_mode(float_mode);
    return done;
}

PyObject *cg_run_layer(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (count != 4)
        return PyErr_Format(PyExc_TypeError, "needs an input, contents, a bias and a mode");
    PyObject *input = arguments[0], *contents = arguments[1], *bias = arguments[2],
             *mode = arguments[3];
    if (!torch.dlpack || !cg_defaults.machine || contents == Py_None)
        return Py_NewRef(Py_None);
    const cg_packed *b = PyLong_AsVoidPtr(PyTuple_GetItem(contents, 1));
    cg_problem p = {.n = b->n, .k = b->k, .b = b->matrix};
    p.mode = mode == Py_None ? cg_defaults.mode : (cg_mode)PyLong_AsLong(mode);
    dl_tensor a, other;
    ptrdiff_t rows;
    if (!p.n || !read_operand(input, p.k, &a, &p.a, &p.m) || !cg_can_hold(p.a.type, p.b.type) ||
        (bias != Py_None && (!read_operand(bias, p.n, &other, &p.bias, &rows) || other.axes > 1)))
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    p.bias.row_stride = 0;
    PyObject *result = new_result(input, &a, p.n);
    if (result && !(read_tensor(result, &other, &p.out, &rows) && multiply(&p))) {
        Py_DECREF(result);
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    }
    return result;
}
