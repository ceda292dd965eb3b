/* A plain call of einsum, as a network of tensors and the steps that contract it.
 *
 * Python's einsum takes a third of a millisecond to plan a call that it has not seen. A program
 * under `accelerate` has not asked for that, so its plain calls are planned here, in a microsecond
 * or two. */
#ifndef CG_EINSUM_NETWORK_H
#define CG_EINSUM_NETWORK_H

#define NO_IMPORT_ARRAY
#include "python/bridge.h"

#include "python/einsum/arrangement.h"

enum { CG_LABELS = 64, CG_MOST_OPERANDS = 64 };

/* A set of labels. An axis of one element is as good as absent. */
typedef uint64_t cg_labels;

/* An operand, or the result of a step. */
typedef struct cg_tensor {
    cg_labels labels;
    cg_type type;
    bool swapped;
    PyArrayObject *array;      /* a step has none until it has run */
    const unsigned char *axes; /* an operand's labels, one for each axis */
    int inputs;                /* a step's: one or two */
    const struct cg_tensor *input[2];
    ptrdiff_t strides[CG_LABELS]; /* of those in `labels` */
} cg_tensor;

typedef struct {
    int operands, steps;
    int labels, result_axes; /* counts; the result's axes have the first labels, in their order */
    int number;              /* numpy's, for the type of the result */
    cg_labels any;
    ptrdiff_t sizes[CG_LABELS];
    unsigned char order[CG_LABELS]; /* of numpy's loops, from the innermost on */
    cg_tensor result;
    cg_pair pair;        /* room for one step's product */
    cg_tensor tensors[]; /* the operands and then the steps, of which the last gives the result */
} cg_network;

/* network.c */

/* `labels` are what `numbered` in _ops/einsum/_network.py returns, and have to outlast the network,
 * as the arrays do. The result is laid out as einsum's, unless it is
 * `in_c_order`. Returns NULL if sizes disagree or one is 0, or if there is no memory. */
cg_network *cg_new_network(PyArrayObject *const *arrays, int count, const unsigned char *labels,
                           int number, bool in_c_order);
/* Has the result go to `out`, if that is of its shape and type. */
bool cg_aim_at(cg_network *network, PyArrayObject *out);
/* Sorts the labels as numpy's iterator does for these tensors, with the innermost first. */
void cg_sort_labels(const cg_network *network, const cg_tensor *const *tensors, int count,
                    unsigned char order[CG_LABELS]);

CG_INLINE bool cg_has_label(cg_labels labels, int label) {
    return labels >> label & 1;
}

CG_INLINE ptrdiff_t cg_stride_along(const cg_tensor *tensor, int label) {
    return cg_has_label(tensor->labels, label) ? tensor->strides[label] : 0;
}

/* The number of combinations of these labels. */
CG_INLINE double cg_extent_of(const cg_network *network, cg_labels labels) {
    double product = 1;
    for (; labels; labels &= labels - 1)
        product *= (double)network->sizes[__builtin_ctzll(labels)];
    return product;
}

/* steps.c */

/* Adds the steps, in a good order. Returns whether the intermediates keep within einsum's limit. */
bool cg_add_steps(cg_network *network);

CG_INLINE cg_tensor *cg_step(cg_network *network, int index) {
    return &network->tensors[network->operands + index];
}

/* Returns a step as a product without data, which lasts until the next call. */
cg_problem *cg_product_of(cg_network *network, const cg_tensor *step, const cg_problem *options,
                          const cg_machine *machine);

/* running.c */

/* How to run the steps. */
typedef struct {
    cg_problem options; /* its mode and threads */
    const cg_machine *machine;
    unsigned by_numpy; /* a bit for each of the first steps that numpy's loop is to compute */
    /* That loop. It takes the subscripts, the operands and `out`, which is the last of `count`. */
    PyObject *(*loop)(PyObject *self, PyObject *const *values, Py_ssize_t count);
    PyObject *self;
} cg_step_runner;

bool cg_numpy_can_run(const cg_network *network, const cg_tensor *step);
/* Returns the result. It returns NULL with no exception set where a step has left
 * the range of its type, or met an infinity, so that one loop might give other values. */
PyArrayObject *cg_run_steps(cg_network *network, const cg_step_runner *runner);

#endif
