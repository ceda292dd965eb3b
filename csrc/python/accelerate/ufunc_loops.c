/* The hooks in the loops of matmul, matvec, vecmat and vecdot. numpy has checked, converted and
 * broadcast the operands by then, and it turns the floating-point flags into warnings afterwards.
 */
#include "python/accelerate/accelerate.h"

#include <numpy/ufuncobject.h>

enum { MATMUL, MATVEC, VECMAT, VECDOT, UFUNCS };
enum { TYPES = NPY_HALF + 1 };

/* Where a loop finds each size among its dimensions, and each stride among its steps. Both lists
 * begin with the stack's, so 0 can stand for an axis that the ufunc lacks. */
typedef struct {
    const char *name;
    int m, n, k, a_row, a_col, b_row, b_col, out_row, out_col;
    bool conjugates;
} loop_form;

static const loop_form forms[UFUNCS] = {
    [MATMUL] = {"matmul", 1, 3, 2, 3, 4, 5, 6, 7, 8, false},
    [MATVEC] = {"matvec", 1, 0, 2, 3, 4, 5, 0, 6, 0, false},
    [VECMAT] = {"vecmat", 0, 2, 1, 0, 3, 4, 5, 0, 6, true},
    [VECDOT] = {"vecdot", 0, 0, 1, 0, 3, 4, 0, 0, 0, true},
};

static PyUFuncGenericFunction originals[UFUNCS][TYPES];

typedef struct {
    int ufunc, number;
    char **arrays;
    const npy_intp *sizes, *steps;
    void *data;
} call;

static ptrdiff_t size_at(const call *c, int place) {
    return place ? c->sizes[place] : 1;
}

static cg_matrix matrix_at(const call *c, int array, int row, int col) {
    return (cg_matrix){.data = c->arrays[array],
                       .row_stride = row ? c->steps[row] : 0,
                       .col_stride = col ? c->steps[col] : 0,
                       .type = cg_type_of(c->number)};
}

/* numpy copies an input that overlaps out, unless it is the very same array. It lets out overlap
 * itself, as a view made by as_strided may. */
static bool has_own_elements(const cg_problem *p) {
    const ptrdiff_t sizes[] = {p->stack->size, p->m, p->n};
    const ptrdiff_t strides[] = {p->stack->out, p->out.row_stride, p->out.col_stride};
    const cg_strided out = {p->out.data, cg_size_of(p->out.type), 3, sizes, strides};
    return !cg_overlaps_itself(out) && p->out.data != p->a.data && p->out.data != p->b.data;
}

/* Computes into new memory, and copies that to out in numpy's order. */
static bool multiply_apart(const cg_problem *p) {
    const ptrdiff_t size = cg_size_of(p->out.type), bytes = p->m * p->n * size;
    char *memory = malloc((size_t)bytes);
    for (ptrdiff_t index = 0; memory && index < p->stack->size; index++) {
        cg_problem member = cg_member(p, index);
        const cg_matrix out = member.out;
        member.out = cg_row_major(memory, out.type, p->n * size);
        cg_multiply_for_numpy(&member);
        for (ptrdiff_t i = 0; i < p->m * p->n; i++)
            memcpy(out.data + i / p->n * out.row_stride + i % p->n * out.col_stride,
                   memory + i * size, (size_t)size);
    }
    const bool done = memory != NULL;
    free(memory);
    return done;
}

CG_INLINE cg_problem problem_of(const call *c, cg_axis *axis, cg_mode mode) {
    const loop_form *form = &forms[c->ufunc];
    *axis = (cg_axis){c->sizes[0], c->steps[0], c->steps[1], c->steps[2], 0, 0};
    cg_problem p = {.m = size_at(c, form->m),
                    .n = size_at(c, form->n),
                    .k = size_at(c, form->k),
                    .a = matrix_at(c, 0, form->a_row, form->a_col),
                    .b = matrix_at(c, 1, form->b_row, form->b_col),
                    .out = matrix_at(c, 2, form->out_row, form->out_col),
                    .axes = axis->size != 1,
                    .stack = axis};
    if (p.out.type != CG_TYPE_COUNT) {
        p.a.conjugate = form->conjugates && cg_is_complex(p.a.type);
        cg_set_options_for_numpy(&p, mode);
    }
    return p;
}

/* Never leaves the product to numpy, which would give other bits. */
static void multiply_reproducibly(const cg_problem *p) {
    if (has_own_elements(p) ? cg_multiply_for_numpy(p) : multiply_apart(p))
        return;
    const PyGILState_STATE state = PyGILState_Ensure();
    PyErr_SetString(PyExc_MemoryError, "no memory for a result whose out overlaps");
    PyGILState_Release(state);
}

static cg_verdict try_product(const cg_problem *p) {
    const cg_verdict verdict =
        p->out.type == CG_TYPE_COUNT ? CG_LEFT_UNSERVED : cg_verdict_on(p, CG_BY_UFUNC_LOOP);
    if (verdict != CG_TAKEN)
        return verdict;
    if (!cg_promises_bits(p->mode))
        return has_own_elements(p) && cg_multiply_for_numpy(p) ? CG_TAKEN : CG_LEFT_UNSERVED;
    multiply_reproducibly(p);
    return CG_TAKEN;
}

static PyObject *describe(const cg_problem *p, bool of_b, int number) {
    PyObject *type = (PyObject *)PyArray_DescrFromType(number);
    const ptrdiff_t rows = of_b ? p->k : p->m, cols = of_b ? p->n : p->k;
    ptrdiff_t members = 1;
    for (int i = 0; i < p->axes; i++)
        members *= (of_b ? p->stack[i].b : p->stack[i].a) ? p->stack[i].size : 1;
    if (members != 1)
        return Py_BuildValue("(nnn)N", members, rows, cols, type);
    return Py_BuildValue("(nn)N", rows, cols, type);
}

void cg_tally_product(const char *function, const cg_problem *p, const int numbers[2],
                      cg_verdict verdict, double seconds) {
    const PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred()) /* as the loop for objects may have left one */
        cg_tally(function,
                 Py_BuildValue("NN", describe(p, false, numbers[0]), describe(p, true, numbers[1])),
                 verdict, seconds);
    PyGILState_Release(state);
}

CG_NOINLINE void serve(const call *c) {
    const double start = cg_accelerating.tallying ? cg_seconds() : 0;
    cg_axis axis;
    const cg_problem p = problem_of(c, &axis, cg_accelerating.mode);
    const cg_verdict verdict = try_product(&p);
    if (verdict != CG_TAKEN)
        originals[c->ufunc][c->number](c->arrays, c->sizes, c->steps, c->data);
    if (start != 0)
        cg_tally_product(forms[c->ufunc].name, &p, (int[]){c->number, c->number}, verdict,
                         cg_seconds() - start);
}

CG_INLINE void run_loop(const call *c) {
    const loop_form *form = &forms[c->ufunc];
    const double work = (double)c->sizes[0] * (double)size_at(c, form->m) *
                        (double)size_at(c, form->n) * (double)size_at(c, form->k);
    if (cg_may_gain(work) && !cg_is_replaying)
        serve(c);
    else
        originals[c->ufunc][c->number](c->arrays, c->sizes, c->steps, c->data);
}

/* A loop is not told its ufunc or its type, so each pair needs a function of its own. The types
 * that the kernels lack are here for the report's sake. */
// clang-format off
#define FOR_EACH_TYPE(X, ufunc) \
    X(ufunc, BOOL) X(ufunc, BYTE) X(ufunc, UBYTE) X(ufunc, SHORT) X(ufunc, USHORT) X(ufunc, INT) \
    X(ufunc, UINT) X(ufunc, LONG) X(ufunc, ULONG) X(ufunc, LONGLONG) X(ufunc, ULONGLONG) \
    X(ufunc, HALF) X(ufunc, FLOAT) X(ufunc, DOUBLE) X(ufunc, LONGDOUBLE) X(ufunc, CFLOAT) \
    X(ufunc, CDOUBLE) X(ufunc, CLONGDOUBLE) X(ufunc, OBJECT)
#define FOR_EACH_LOOP(X) \
    FOR_EACH_TYPE(X, MATMUL) FOR_EACH_TYPE(X, MATVEC) FOR_EACH_TYPE(X, VECMAT) FOR_EACH_TYPE(X, VECDOT)
#define DEFINE_HOOK(ufunc, type) \
    static void hook_##ufunc##_##type(char **arrays, const npy_intp *sizes, const npy_intp *steps, \
                                      void *data) { \
        run_loop(&(call){ufunc, NPY_##type, arrays, sizes, steps, data}); \
    }
#define LIST_HOOK(ufunc, type) [ufunc][NPY_##type] = hook_##ufunc##_##type,
FOR_EACH_LOOP(DEFINE_HOOK)
static const PyUFuncGenericFunction hooks[UFUNCS][TYPES] = {FOR_EACH_LOOP(LIST_HOOK)};
// clang-format on

/* Where another's hook has come on top, ours stays under it and passes every call on. */
static bool swap_loop(PyUFuncObject *object, int ufunc, int number, bool on) {
    static bool hooked[UFUNCS][TYPES];
    const int signature[] = {number, number, number};
    PyUFuncGenericFunction *original = &originals[ufunc][number], found;
    if (on == hooked[ufunc][number])
        return true;
    if (PyUFunc_ReplaceLoopBySignature(object, on ? hooks[ufunc][number] : *original, signature,
                                       on ? original : &found) != 0)
        return false;
    if (on || found == hooks[ufunc][number])
        hooked[ufunc][number] = on;
    else
        PyUFunc_ReplaceLoopBySignature(object, found, signature, NULL);
    return true;
}

/* hook_ufunc(ufunc, name, on) tells whether it has a loop for each type that the kernels serve.
 * The caller has checked its signature, on which the meaning of a loop's arguments rests. */
PyObject *cg_hook_ufunc(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *object;
    const char *name;
    int on, ufunc = 0;
    if ((!PyUFunc_API && _import_umath() < 0) ||
        !PyArg_ParseTuple(arguments, "O!sp", &PyUFunc_Type, &object, &name, &on))
        return NULL;
    while (ufunc < UFUNCS && strcmp(forms[ufunc].name, name) != 0)
        ufunc++;
    bool complete = ufunc < UFUNCS;
    for (int number = 0; ufunc < UFUNCS && number < TYPES; number++)
        if (hooks[ufunc][number] && !swap_loop((PyUFuncObject *)object, ufunc, number, on))
            complete &= cg_type_of(number) == CG_TYPE_COUNT;
    return PyBool_FromLong(complete);
}

/* `types` are those of the loop's three arrays. */
static void reproducible_loop(char **arrays, const npy_intp *sizes, const npy_intp *steps,
                              void *types) {
    cg_axis axis;
    const cg_problem p = problem_of(&(call){MATMUL, *(char *)types, arrays, sizes, steps, NULL},
                                    &axis, CG_REPRODUCIBLE);
    if (p.m && p.n && axis.size)
        multiply_reproducibly(&p);
}

/* Returns a ufunc like numpy.matmul, with all its keywords, whose loops give the promised bits. */
PyObject *cg_new_reproducible_matmul(PyObject *module, PyObject *nothing) {
    (void)module;
    (void)nothing;
    /* numpy takes the first that can hold both operands. */
    static const char numbers[] = {NPY_BOOL,   NPY_BYTE,     NPY_UBYTE,     NPY_SHORT,
                                   NPY_USHORT, NPY_INT,      NPY_UINT,      NPY_LONG,
                                   NPY_ULONG,  NPY_LONGLONG, NPY_ULONGLONG, NPY_HALF,
                                   NPY_FLOAT,  NPY_DOUBLE,   NPY_CFLOAT,    NPY_CDOUBLE};
    enum { COUNT = sizeof numbers };
    static PyUFuncGenericFunction loops[COUNT];
    static char types[COUNT][3];
    static void *data[COUNT];
    for (int i = 0; i < COUNT; i++) {
        loops[i] = reproducible_loop;
        data[i] = memset(types[i], numbers[i], sizeof types[i]);
    }
    if (!PyUFunc_API && _import_umath() < 0)
        return NULL;
    return PyUFunc_FromFuncAndDataAndSignature(loops, data, types[0], COUNT, 2, 1, PyUFunc_None,
                                               "matmul", NULL, 0, "(n?,k),(k,m?)->(n?,m?)");
}
