/* The hooks where numpy's matmul, dot, einsum and tensordot are entered.
 *
 * What numpy does before it reaches the other hooks takes several times as long as a small product.
 * A call on plain arrays, which override nothing, is spared that. Any other goes on unchanged. */
#include "python/accelerate/accelerate.h"

typedef PyObject *vector_call(PyObject *, PyObject *const *, size_t, PyObject *);

enum { MATMUL, DOT, EINSUM, TENSORDOT, FUNCTIONS };
static vector_call *originals[FUNCTIONS];

_Thread_local bool cg_is_replaying;

/* The original gets tiny operands that raise the same flags, and warns or raises as it would have.
 */
CG_NOINLINE bool replay_errors(int function, PyObject *callable, PyObject *result, int flags) {
    PyObject *pair = cg_operands_raising(flags, PyArray_TYPE((PyArrayObject *)result));
    PyObject *axes = pair ? PyLong_FromLong(1) : NULL, *dropped = NULL;
    if (axes) {
        PyObject *const values[] = {PyTuple_GetItem(pair, 0), PyTuple_GetItem(pair, 1), axes};
        cg_is_replaying = true;
        dropped = originals[function](callable, values, function == TENSORDOT ? 3 : 2, NULL);
        cg_is_replaying = false;
    }
    Py_XDECREF(pair);
    Py_XDECREF(axes);
    Py_XDECREF(dropped);
    return dropped != NULL;
}

/* Whether the call has two values, and perhaps a third, which may be passed by this name. */
CG_INLINE bool has_two_or_three(Py_ssize_t count, PyObject *names, const char *third) {
    if (!names)
        return count == 2 || count == 3;
    return count == 2 && PyTuple_Size(names) == 1 &&
           PyUnicode_CompareWithASCIIString(PyTuple_GetItem(names, 0), third) == 0;
}

/* Returns NULL with no exception set to pass the call on. */
CG_INLINE PyObject *try_pair(int function, PyObject *callable, PyObject *const *values,
                             Py_ssize_t count, PyObject *names) {
    if (!has_two_or_three(count, names, function == TENSORDOT ? "axes" : "out") ||
        !PyArray_CheckExact(values[0]) || !PyArray_CheckExact(values[1]))
        return NULL;
    PyObject *third = names || count == 3 ? values[2] : NULL;
    if (function == DOT)
        return !third || PyArray_CheckExact(third)
                   ? ((cg_fast_call)cg_dot.hook)(cg_dot.owner, values, count, names)
                   : NULL;
    int flags = 0;
    PyObject *result = (function == MATMUL ? cg_try_matmul : cg_try_tensordot)(values[0], values[1],
                                                                               third, &flags);
    if (result && flags && cg_is_worth_reporting(flags) &&
        (PyErr_Occurred() || !replay_errors(function, callable, result, flags)))
        Py_CLEAR(result);
    return result && function == MATMUL && !third ? PyArray_Return((PyArrayObject *)result)
                                                  : result;
}

/* Without keywords, numpy.einsum only calls its loop. */
CG_INLINE PyObject *try_einsum(PyObject *const *values, Py_ssize_t count, PyObject *names) {
    bool plain = !names && count > 1;
    for (Py_ssize_t i = 0; plain && i < count; i++)
        plain = PyArray_CheckExact(values[i]) || PyUnicode_CheckExact(values[i]) ||
                PyList_CheckExact(values[i]);
    return plain ? ((cg_fast_call)cg_einsum.hook)(cg_einsum.owner, values, count, NULL) : NULL;
}

CG_INLINE PyObject *enter(int function, PyObject *callable, PyObject *const *values, size_t flagged,
                          PyObject *names) {
    const Py_ssize_t count = (Py_ssize_t)(flagged << 1 >> 1); /* the top bit is a flag */
    PyObject *result = !cg_accelerating.active ? NULL
                       : function == EINSUM    ? try_einsum(values, count, names)
                                               : try_pair(function, callable, values, count, names);
    return result || PyErr_Occurred() ? result
                                      : originals[function](callable, values, flagged, names);
}

#define DEFINE_HOOK(function)                                                                      \
    static PyObject *hook_##function(PyObject *callable, PyObject *const *values, size_t flagged,  \
                                     PyObject *names) {                                            \
        return enter(function, callable, values, flagged, names);                                  \
    }
DEFINE_HOOK(MATMUL)
DEFINE_HOOK(DOT)
DEFINE_HOOK(EINSUM)
DEFINE_HOOK(TENSORDOT)

/* Where another's hook has come on top, ours stays under it and passes every call on. */
PyObject *cg_hook_entry(PyObject *module, PyObject *arguments) {
    (void)module;
    static vector_call *const hooks[FUNCTIONS] = {hook_MATMUL, hook_DOT, hook_EINSUM,
                                                  hook_TENSORDOT};
    static bool hooked[FUNCTIONS];
    unsigned long long address;
    unsigned int function;
    int on;
    if (!PyArg_ParseTuple(arguments, "IKp", &function, &address, &on))
        return NULL;
    /* Two of them lead to a method's hook, which has to know its original. */
    if (function >= FUNCTIONS || (function == DOT && !cg_dot.original) ||
        (function == EINSUM && !cg_einsum.original))
        return Py_NewRef(Py_False);
    vector_call **slot = (vector_call **)address;
    if (on && !hooked[function]) {
        originals[function] = *slot;
        *slot = hooks[function];
        hooked[function] = true;
    }
    if (!on && *slot == hooks[function]) {
        *slot = originals[function];
        hooked[function] = false;
    }
    return Py_NewRef(Py_True);
}
