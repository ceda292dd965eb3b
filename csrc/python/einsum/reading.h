/* Reads plain calls of einsum and tensordot, for `accelerate` and for our own functions alike. */
#ifndef CG_EINSUM_READING_H
#define CG_EINSUM_READING_H

#include "python/einsum/network.h"

enum { CG_MOST_EINSUM_VALUES = 2 * CG_MOST_OPERANDS + 1 };

/* The caller fills in the first three: at least one positional value, and `out` or NULL. */
typedef struct {
    PyObject *const *values;
    Py_ssize_t count;
    PyObject *out;
    PyArrayObject *arrays[CG_MOST_OPERANDS];
    int operands;
} cg_einsum_call;

/* Returns false unless all are arrays. */
bool cg_find_operands(cg_einsum_call *c);
/* Returns the subscripts, or a tuple of the sublists as tuples; NULL for anything else. */
PyObject *cg_form_of(const cg_einsum_call *c);
/* Whether `out` can be written where it lies, and the operands' types settle the result's. */
bool cg_is_plain_einsum(const cg_einsum_call *c);
/* Mixes the form and the layouts into the key of a decision. That of `out` counts if `is_plain`. */
uint64_t cg_mix_einsum(uint64_t key, const cg_einsum_call *c, PyObject *form, bool is_plain);
/* Calls `numbered` of _ops/einsum/_network.py, which returns None for subscripts at fault. */
PyObject *cg_read_labels(const cg_einsum_call *c, PyObject *form, PyObject *numbered);
/* Returns the network of those labels, which may be None or NULL; or NULL. */
cg_network *cg_network_of_einsum(const cg_einsum_call *c, PyObject *labels, int number,
                                 cg_result_order order);
/* Has the result go to the call's `out`, if it has one. Returns false if that does not fit. */
bool cg_aim_at_out(cg_network *network, const cg_einsum_call *c);

/* The caller fills in the arrays. */
typedef struct {
    PyArrayObject *arrays[2];
    int count, summed[2][CG_LABELS]; /* the axes of each that meet */
    unsigned char labels[2 * CG_LABELS + 1];
} cg_tensordot_call;

/* `axes` is NULL if it was left out. Returns false for a call that is not plain, or at fault. */
bool cg_read_tensordot(cg_tensordot_call *c, PyObject *axes);
/* The same for dot, where a has an axis and b at least two. */
bool cg_read_dot(cg_tensordot_call *c);

#endif
