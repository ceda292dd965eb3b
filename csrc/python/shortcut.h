/* The shortcut's reading of a plain call, which `accelerate` shares. */
#ifndef CG_PYTHON_SHORTCUT_H
#define CG_PYTHON_SHORTCUT_H

#include "python/bridge.h"

enum { CG_PLAIN_STACK_AXES = 6, CG_PLAIN_AXES = CG_PLAIN_STACK_AXES + 2 };

/* The result has the stack's axes, then m unless a is a vector, then n unless b is. */
typedef struct {
    cg_problem problem;
    cg_axis stack[CG_PLAIN_STACK_AXES];
    cg_scalar alpha[2], beta[2];
    bool has_m, has_n;
    int axes;
    npy_intp shape[CG_PLAIN_AXES], strides[CG_PLAIN_AXES];
    int result_number; /* numpy's, for the type of a new result */
} cg_plain_call;

/* Reads the sizes, the types and the three matrices of numpy.matmul(a, b, out), if that call is
 * plain. Where `out` is NULL, the result gets the strides that numpy would give it, but no data
 * yet. It raises nothing. */
bool cg_read_matmul(cg_plain_call *r, PyObject *left, PyObject *right, PyObject *given_out);
/* Makes the result, in C's order unless it has `strides`, and aims the problem at it. Returns NULL,
 * with no exception set, on failure. */
PyObject *cg_new_plain_result(cg_plain_call *r, npy_intp *strides);
/* Either may be NULL or None. Returns false, and raises nothing, for one that is not plain. */
bool cg_read_mode_and_threads(cg_problem *p, PyObject *mode, PyObject *threads);

#endif
