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

#include "core/overlap.h"
#include "core/views.h"
#include "drivers/gemm.h"
#include "pack/packed.h"
#include "runtime/float_mode.h"

/* Up to this many multiply-adds, a few microseconds, letting go of the interpreter would show. */
enum { CG_KEEP_GIL_WORK = 1 << 17 };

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

/* contract.c: returns bytes that tell calls apart by the defaults in force and by all but their
 * arrays' contents; or None for arguments of other kinds. */
PyObject *cg_signature(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
/* Whether the first array's range of addresses meets another's. */
PyObject *cg_may_share(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
/* Runs the cg_problem at an address on a, b and out. */
PyObject *cg_run_on(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

/* front.c: wraps gemm, matmul or dot in a callable that tries the shortcut first. */
PyObject *cg_new_front(PyObject *module, PyObject *arguments);

/* shortcut.c: `given` has NULL for what the caller left out. Returns the result; or NULL, with an
 * exception set if the product failed, and without one if the call is not plain. */
PyObject *cg_shortcut(PyObject *const given[CG_ARGUMENTS], bool like_numpy);

/* rules.c: what Python has told the shortcut. */

typedef struct {
    const cg_machine *machine; /* NULL turns the shortcut off */
    cg_mode mode;
    PyObject *type_rules, *packed_type;
} cg_settings;
extern cg_settings cg_defaults;
PyObject *cg_configure(PyObject *module, PyObject *arguments);

/* The dtypes of a call's arrays and its `dtype` argument, each NULL where there is none. */
typedef struct {
    PyObject *a, *b, *out, *bias, *asked;
    bool like_numpy;
} cg_question;

typedef struct {
    PyObject *result; /* the result's dtype, or None if these types are not for the shortcut */
    int a, b, out, bias, sum, scale;
} cg_answer;

/* The answer lasts until Python next runs. Returns NULL with an exception set, if it fails. */
const cg_answer *cg_ask_types(const cg_question *question);

#endif
