/* What the files that know of Python and numpy share. */
#ifndef CG_BRIDGE_H
#define CG_BRIDGE_H

#include <pyconfig.h>
#ifndef Py_GIL_DISABLED /* free-threaded Python has no limited API */
#define Py_LIMITED_API 0x030b0000
#endif
#define NPY_NO_DEPRECATED_API NPY_1_25_API_VERSION
#define NPY_TARGET_VERSION NPY_1_25_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL cg_numpy_api
#include <Python.h>
#include <numpy/arrayobject.h>
#include <stdlib.h> /* which Python.h leaves out of the limited API */

#include "core/overlap.h"
#include "core/rules.h"
#include "core/views.h"
#include "drivers/gemm.h"
#include "pack/packed.h"
#include "runtime/float_mode.h"

/* Up to this many multiply-adds, a few microseconds, letting go of the interpreter would show. */
enum { CG_KEEP_GIL_WORK = 1 << 17 };

/* The type of one of numpy's own type numbers; CG_TYPE_COUNT if no kernel takes it. */
CG_INLINE cg_type cg_type_of(int number) {
    switch (number) {
    case NPY_BOOL: return CG_BOOL;
    case NPY_BYTE: return CG_I8;
    case NPY_UBYTE: return CG_U8;
    case NPY_SHORT: return CG_I16;
    case NPY_USHORT: return CG_U16;
    case NPY_INT: return CG_I32;
    case NPY_UINT: return CG_U32;
    case NPY_LONG: return NPY_SIZEOF_LONG == 8 ? CG_I64 : CG_I32;
    case NPY_LONGLONG: return CG_I64;
    case NPY_ULONG: return NPY_SIZEOF_LONG == 8 ? CG_U64 : CG_U32;
    case NPY_ULONGLONG: return CG_U64;
    case NPY_HALF: return CG_F16;
    case NPY_FLOAT: return CG_F32;
    case NPY_DOUBLE: return CG_F64;
    case NPY_CFLOAT: return CG_C64;
    case NPY_CDOUBLE: return CG_C128;
    case NPY_LONGDOUBLE: return NPY_SIZEOF_LONGDOUBLE == 8 ? CG_F64 : CG_TYPE_COUNT;
    case NPY_CLONGDOUBLE: return NPY_SIZEOF_LONGDOUBLE == 8 ? CG_C128 : CG_TYPE_COUNT;
    default: return CG_TYPE_COUNT;
    }
}

CG_INLINE cg_strided cg_strided_of(PyArrayObject *array) {
    return (cg_strided){PyArray_DATA(array), PyArray_ITEMSIZE(array), PyArray_NDIM(array),
                        PyArray_DIMS(array), PyArray_STRIDES(array)};
}

/* The quick test of core/overlap.h: false proves the arrays apart. */
CG_INLINE bool cg_arrays_may_overlap(PyArrayObject *x, PyArrayObject *y) {
    return cg_spans_meet(cg_span_of(cg_strided_of(x)), cg_span_of(cg_strided_of(y)));
}

/* gemm's arguments, in its order. */
typedef enum {
    CG_A,
    CG_B,
    CG_OUT,
    CG_ALPHA,
    CG_BETA,
    CG_TRANS_A,
    CG_TRANS_B,
    CG_DTYPE,
    CG_BIAS,
    CG_ACTIVATION,
    CG_MODE,
    CG_BACKEND,
    CG_DEVICE,
    CG_THREADS,
    CG_ARGUMENTS
} cg_argument;

/* calls.c: runs a product, or with a report only plans it. On failure an exception is set. */
bool cg_execute(cg_problem *problem, const cg_machine *machine, cg_report *report);
cg_status cg_counted_gemm(const cg_problem *problem, const cg_machine *machine);
PyObject *cg_call_in_default_float_mode(PyObject *function, PyObject *tuple, PyObject *dict);

/* contract.c: signature(operands, out, *options) returns bytes that tell calls apart by the machine
 * in force and by all but the contents of operands and out; or None for arguments of other kinds.
 */
PyObject *cg_signature(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
/* Whether the first array's range of addresses meets another's. */
PyObject *cg_may_share(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

/* einsum/binding.c, for _ops/einsum/_steps.py and _running.py, which describe the arguments. */
PyObject *cg_plan_steps(PyObject *module, PyObject *arguments);
PyObject *cg_weigh_steps(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *cg_compute_steps(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

/* einsum/shortcut.c: these return what cg_shortcut does. set_up_einsum takes a function, which sets
 * up the machine, and returns `numbered` and numpy's loop. */
PyObject *cg_plain_einsum(PyObject *const *values, Py_ssize_t count, PyObject *names);
PyObject *cg_plain_tensordot(PyObject *const *values, Py_ssize_t count, PyObject *names);
PyObject *cg_plain_dot(PyObject *const given[CG_ARGUMENTS]);
PyObject *cg_set_up_einsum(PyObject *module, PyObject *function);

/* front.c: wraps a public function in a callable that tries a shortcut first. */
PyObject *cg_new_front(PyObject *module, PyObject *arguments);

/* shortcut.c: `given` has NULL for what the caller left out. Returns the result; or NULL, with an
 * exception set if the product failed, and without one if the call is not plain. */
PyObject *cg_shortcut(PyObject *const given[CG_ARGUMENTS], bool like_numpy);

/* defaults.c: what Python has told the shortcut. */
typedef struct {
    const cg_machine *machine; /* NULL turns the shortcut off */
    cg_mode mode;
    PyTypeObject *packed_type;
} cg_python_defaults;
extern cg_python_defaults cg_defaults;
PyObject *cg_configure(PyObject *module, PyObject *arguments);

#endif
