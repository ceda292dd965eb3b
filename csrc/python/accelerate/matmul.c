/* The hook at the entry of the ufunc matmul, which `@` calls too. numpy's set-up takes several
 * times as long as a small product, converts operands whole, and hands a stack's outer axes to the
 * loop one index at a time. A plain call is spared all that. Any other goes on, and meets the hook
 * in the loop.
 */
#include "python/accelerate/accelerate.h"

#include <numpy/ufuncobject.h>

#include "python/shortcut.h"

typedef PyObject *vector_call(PyObject *, PyObject *const *, size_t, PyObject *);
static vector_call *original;

/* numpy orders a new result's stack as the operands' strides do. */
static bool is_stack_in_order(const cg_problem *p) {
    ptrdiff_t a = 0, b = 0;
    for (int i = p->axes - 1; i >= 0 && p->axes > 1; i--) {
        const cg_axis *axis = &p->stack[i];
        if ((axis->a && cg_abs(axis->a) < a) || (axis->b && cg_abs(axis->b) < b))
            return false;
        a = cg_max(a, cg_abs(axis->a));
        b = cg_max(b, cg_abs(axis->b));
    }
    return true;
}

/* The original gets tiny operands that raise the same flags, and warns or raises as it would have.
 */
CG_NOINLINE bool report_errors(PyObject *ufunc, PyObject *result, int flags) {
    PyObject *pair = cg_operands_raising(flags, PyArray_TYPE((PyArrayObject *)result));
    if (!pair)
        return false;
    cg_loops_pass_on = true;
    PyObject *dropped = original(
        ufunc, (PyObject *[]){PyTuple_GetItem(pair, 0), PyTuple_GetItem(pair, 1)}, 2, NULL);
    cg_loops_pass_on = false;
    Py_DECREF(pair);
    Py_XDECREF(dropped);
    return dropped != NULL;
}

/* Returns NULL with no exception set to leave the call to numpy. */
CG_INLINE PyObject *try_product(PyObject *ufunc, PyObject *a, PyObject *b, PyObject *out) {
    const double start = cg_accelerating.tallying ? cg_seconds() : 0;
    cg_plain_call call;
    cg_problem *p = &call.problem;
    if (!cg_read_matmul(&call, a, b, out) || !(out || is_stack_in_order(p)))
        return NULL;
    cg_set_options_for_numpy(p, cg_accelerating.mode);
    if (cg_verdict_on(p, CG_BY_UFUNC) != CG_TAKEN)
        return NULL;
    PyObject *result = out ? Py_NewRef(out) : cg_new_plain_result(&call);
    int flags;
    if (result &&
        (!cg_multiply_with_gil(p, &flags) || (flags && !report_errors(ufunc, result, flags))))
        Py_CLEAR(result);
    if (result && start != 0)
        cg_tally_product(
            "matmul", p,
            (int[]){PyArray_TYPE((PyArrayObject *)a), PyArray_TYPE((PyArrayObject *)b)}, CG_TAKEN,
            cg_seconds() - start);
    return result && !out && !call.axes ? PyArray_Return((PyArrayObject *)result) : result;
}

static PyObject *matmul(PyObject *ufunc, PyObject *const *values, size_t flagged_count,
                        PyObject *names) {
    const size_t count =
        flagged_count << 1 >> 1; /* the top bit is PY_VECTORCALL_ARGUMENTS_OFFSET */
    const bool names_out = names && count == 2 && PyTuple_Size(names) == 1 &&
                           PyUnicode_CompareWithASCIIString(PyTuple_GetItem(names, 0), "out") == 0;
    if (cg_accelerating.active && (names_out || (!names && (count == 2 || count == 3)))) {
        PyObject *result =
            try_product(ufunc, values[0], values[1], names || count == 3 ? values[2] : NULL);
        if (result || PyErr_Occurred())
            return result;
    }
    return original(ufunc, values, flagged_count, names);
}

/* Where another's hook has come on top, ours stays under it and passes every call on. */
PyObject *cg_hook_matmul(PyObject *module, PyObject *arguments) {
    (void)module;
    static bool hooked;
    PyUFuncObject *ufunc;
    int on;
    if ((!PyUFunc_API && _import_umath() < 0) ||
        !PyArg_ParseTuple(arguments, "O!p", &PyUFunc_Type, &ufunc, &on))
        return NULL;
    vector_call **slot = (vector_call **)&ufunc->vectorcall;
    if (on && !hooked && *slot) {
        original = *slot;
        *slot = matmul;
        hooked = true;
    }
    if (!on && *slot == matmul) {
        *slot = original;
        hooked = false;
    }
    return PyBool_FromLong(*slot != NULL);
}
