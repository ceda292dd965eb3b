/* A contraction, as a network of tensors and the steps that compute it.
 *
 * Every contraction is planned here: those of our own functions, those that `accelerate` takes, and
 * the steps of those on a device. That takes a microsecond or two, so no plan is kept. */
#ifndef CG_EINSUM_NETWORK_H
#define CG_EINSUM_NETWORK_H

#define NO_IMPORT_ARRAY
#include "python/bridge.h"

#include "python/einsum/arrangement.h"

/* A network may have more operands than numpy's loop takes, if it is given its order. */
enum { CG_LABELS = 64, CG_MOST_OPERANDS = 64 };
enum { CG_LETTERS = 52 }; /* the labels that numpy's loop can be told */

/* A set of labels. An axis of one element is as good as absent. */
typedef uint64_t cg_labels;

/* An operand, or the result of a step. */
typedef struct cg_tensor {
    cg_labels labels;
    cg_type type;
    bool swapped;
    bool is_used;              /* by a step */
    bool has_gaps;             /* its array may not be one piece of memory */
    PyArrayObject *array;      /* a step has none until it has run */
    const unsigned char *axes; /* an operand's labels, one for each axis */
    int inputs;                /* a step's; only numpy's loop computes one of more than two */
    struct cg_tensor *input[CG_MOST_OPERANDS];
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

/* The order in memory of a new result. */
typedef enum {
    CG_LIKE_EINSUM,
    CG_STACK_APART, /* the same, unless that interleaves members of a stack that lie apart */
    CG_IN_C_ORDER,
} cg_result_order;

/* `labels` are what `numbers` in _ops/einsum/_network.py returns, and have to outlast the network,
 * as the arrays do. Returns NULL if sizes disagree or one is 0, or if there is no memory. */
cg_network *cg_new_network(PyArrayObject *const *arrays, int count, const unsigned char *labels,
                           int number, cg_result_order order);
/* Has the result go to `out`, if that is of its shape. */
bool cg_aim_at(cg_network *network, PyArrayObject *out);
/* Sorts the labels as numpy's iterator does for these tensors, with the innermost first. */
void cg_sort_labels(const cg_network *network, const cg_tensor *const *tensors, int count,
                    unsigned char order[CG_LABELS]);

CG_INLINE bool cg_has_label(cg_labels labels, int label) {
    return labels >> label & 1;
}

/* The label with the least stride among some that the tensor has. */
int cg_innermost(const cg_tensor *tensor, cg_labels among);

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

/* Adds the step that contracts these tensors, and returns it. What one of a pair alone sums over
 * is summed first, in a step of its own. */
cg_tensor *cg_add_group(cg_network *network, cg_tensor **inputs, int count, bool is_last);
/* Adds all steps, in a good order. Returns whether the intermediates keep within einsum's limit. */
bool cg_add_steps(cg_network *network);
/* Of all steps' results but the last. */
double cg_intermediate_bytes(cg_network *network);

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
    bool guards;       /* the values must be those of one loop, up to rounding */
    bool adds;         /* the result is added to what it holds; not for a last step of over two */
    /* That loop. It takes the subscripts, the operands and `out`, which is the last of `count`. */
    PyObject *(*loop)(PyObject *self, PyObject *const *values, Py_ssize_t count);
    PyObject *self;
} cg_step_runner;

bool cg_numpy_can_run(const cg_network *network, const cg_tensor *step);
/* A runner's loop that calls `function` with `out` as a keyword, unless that is NULL. */
PyObject *cg_call_with_out(PyObject *function, PyObject *const *values, Py_ssize_t count);
/* Returns the result. If it guards, it returns NULL with no exception set where a step has left the
 * range of its type, or met an infinity, so that one loop might give other values. */
PyArrayObject *cg_run_steps(cg_network *network, const cg_step_runner *runner);

#endif
