/* Computes a plain call of numpy.matmul, without the ufunc's set-up. That would also convert
 * operands whole, and hand a stack's outer axes to the loop one index at a time. */
#include "python/accelerate/accelerate.h"

#include "python/shortcut.h"

PyObject *cg_try_matmul(PyObject *a, PyObject *b, PyObject *out, int *flags) {
    const double start = cg_accelerating.tallying ? cg_seconds() : 0;
    cg_plain_call call;
    cg_problem *p = &call.problem;
    if (!cg_read_matmul(&call, a, b, out))
        return NULL;
    cg_set_options_for_numpy(p, cg_accelerating.mode);
    if (cg_verdict_on(p, CG_BY_UFUNC) != CG_TAKEN)
        return NULL;
    PyObject *result = out ? Py_NewRef(out) : cg_new_plain_result(&call, call.strides);
    if (result && !cg_multiply_with_gil(p, NULL, flags))
        Py_CLEAR(result);
    if (result && start != 0)
        cg_tally_product(
            "matmul", p,
            (int[]){PyArray_TYPE((PyArrayObject *)a), PyArray_TYPE((PyArrayObject *)b)}, CG_TAKEN,
            cg_seconds() - start);
    return result;
}
