/* Orders a network into steps of one or two tensors, and lays out what each of them makes. */
#include "python/einsum/network.h"

#include <math.h>

#include "python/calls.h"

enum {
    MOST_SEARCHED = 4,        /* tensors for which every order is tried */
    TERMS_FOR_AN_ELEMENT = 8, /* that take as long as reading or writing one */
};

/* What the result, or a waiting tensor other than these two, still has. */
static cg_labels needed_without(const cg_network *network, const cg_labels *labels, int count,
                                int i, int j) {
    cg_labels needed = network->result.labels;
    for (int other = 0; other < count; other++)
        needed |= other == i || other == j ? 0 : labels[other];
    return needed;
}

/* Returns the least cost of all steps, and the first pair on the way to it. With many tensors it
 * takes whichever pair shrinks them most, as numpy's greedy search does. */
static double find_pair(const cg_network *network, const cg_labels *labels, int count,
                        int pair[2]) {
    double least = INFINITY;
    pair[0] = 0;
    pair[1] = 1;
    for (int j = 1; j < count; j++)
        for (int i = 0; i < j; i++) {
            const cg_labels both = labels[i] | labels[j];
            const cg_labels made = both & needed_without(network, labels, count, i, j);
            const double read = cg_extent_of(network, labels[i]) + cg_extent_of(network, labels[j]);
            double cost = cg_extent_of(network, made) - read;
            if (count <= MOST_SEARCHED)
                cost = cg_extent_of(network, both) + TERMS_FOR_AN_ELEMENT * (cost + 2 * read);
            if (count <= MOST_SEARCHED && count > 2 && cost < least) {
                cg_labels rest[MOST_SEARCHED];
                memcpy(rest, labels, (size_t)count * sizeof *rest);
                rest[i] = made;
                rest[j] = rest[count - 1];
                cost += find_pair(network, rest, count - 1, (int[2]){0});
            }
            if (cost < least) {
                least = cost;
                pair[0] = i;
                pair[1] = j;
            }
        }
    return least;
}

/* The label with the least stride among some that the tensor has. */
static int innermost(const cg_tensor *tensor, cg_labels among) {
    int best = __builtin_ctzll(among);
    for (; among; among &= among - 1)
        if (cg_abs(tensor->strides[__builtin_ctzll(among)]) < cg_abs(tensor->strides[best]))
            best = __builtin_ctzll(among);
    return best;
}

/* Gives some labels the next strides, in the order that they have in a model. */
static void lay_out(const cg_network *network, cg_tensor *step, cg_labels labels,
                    const cg_tensor *model, ptrdiff_t *stride) {
    while (labels) {
        const int label = innermost(model, labels);
        labels ^= (cg_labels)1 << label;
        step->strides[label] = *stride;
        *stride *= network->sizes[label]; /* it wraps only far beyond the limit on bytes */
    }
}

/* A step that adds no axis to its larger input keeps the order of that. Otherwise the stack comes
 * outermost, unless it is long and innermost already. */
static void lay_out_step(const cg_network *network, cg_tensor *step) {
    const cg_tensor *first = step->input[0], *last = step->input[step->inputs - 1];
    const bool turned = cg_extent_of(network, last->labels) > cg_extent_of(network, first->labels);
    const cg_tensor *large = turned ? last : first, *small = turned ? first : last;
    const cg_labels stack = step->labels & large->labels & small->labels,
                    own = step->labels & ~stack;
    ptrdiff_t stride = cg_size_of(step->type);
    if (!(own & small->labels)) {
        lay_out(network, step, step->labels, large, &stride);
        return;
    }
    const bool inside = stack && cg_has_label(stack, innermost(large, large->labels)) &&
                        cg_extent_of(network, stack) >= cg_extent_of(network, own);
    lay_out(network, step, inside ? stack : 0, large, &stride);
    lay_out(network, step, own & small->labels, small, &stride);
    lay_out(network, step, own & large->labels, large, &stride);
    lay_out(network, step, inside ? 0 : stack, large, &stride);
}

/* `b` may be NULL. Half types are rounded only once, at the end. */
static const cg_tensor *add_step(cg_network *network, const cg_tensor *a, const cg_tensor *b,
                                 cg_labels labels, bool is_last) {
    const cg_tensor *result = &network->result;
    cg_tensor *step = cg_step(network, network->steps++);
    step->labels = labels;
    step->type = result->type == CG_F16 && !is_last ? CG_F32 : result->type;
    step->swapped = false;
    step->array = NULL;
    step->axes = NULL;
    step->inputs = b ? 2 : 1;
    step->input[0] = a;
    step->input[1] = b;
    if (is_last)
        memcpy(step->strides, result->strides, (size_t)network->result_axes * sizeof(ptrdiff_t));
    else
        lay_out_step(network, step);
    return step;
}

bool cg_add_steps(cg_network *network) {
    const cg_tensor *tensors[CG_MOST_OPERANDS];
    cg_labels labels[CG_MOST_OPERANDS];
    int count = network->operands;
    for (int i = 0; i < count; i++)
        labels[i] = network->tensors[i].labels;
    for (int i = 0; i < count; i++) { /* what one operand alone sums over is summed first */
        tensors[i] = &network->tensors[i];
        labels[i] &= needed_without(network, labels, count, i, i);
        if (labels[i] != tensors[i]->labels)
            tensors[i] = add_step(network, tensors[i], NULL, labels[i], false);
    }
    for (; count > 1; count--) {
        int pair[2] = {0, 1};
        if (count > 2)
            find_pair(network, labels, count, pair);
        const int i = pair[0], j = pair[1];
        labels[i] = (labels[i] | labels[j]) & needed_without(network, labels, count, i, j);
        tensors[i] = add_step(network, tensors[i], tensors[j], labels[i], count == 2);
        labels[j] = labels[count - 1];
        tensors[j] = tensors[count - 1];
    }
    double bytes = 0;
    for (int i = 0; i < network->steps - 1; i++) {
        const cg_tensor *step = cg_step(network, i);
        bytes += cg_extent_of(network, step->labels) * (double)cg_size_of(step->type);
    }
    return bytes <= CG_INTERMEDIATE_BYTES;
}

static cg_matrix matrix_of(const cg_tensor *tensor) {
    return (cg_matrix){.type = tensor->type, .swapped = tensor->swapped};
}

/* A step of one tensor is a product with ones. */
cg_problem *cg_product_of(cg_network *network, const cg_tensor *step, const cg_problem *options,
                          const cg_machine *machine) {
    static const double zero[2];
    static const bool truth = true;
    const cg_tensor *a = step->input[0], *b = step->input[1];
    cg_pair *pair = &network->pair;
    cg_problem *p = &pair->problem;
    *p = *options;
    p->sum = p->scale = p->alpha.type = cg_choose_types(step->type, step->type, step->type).sum;
    p->alpha.data = (char *)cg_one(p->sum);
    p->beta = zero;
    p->a = matrix_of(a);
    p->out = matrix_of(step);
    p->b = b                   ? matrix_of(b)
           : a->type == p->sum ? (cg_matrix){p->alpha.data, .type = p->sum}
                               : (cg_matrix){(char *)&truth, .type = CG_BOOL};
    if (network->steps == 1) { /* so that a plan sees an array times itself */
        p->a.data = PyArray_DATA(network->tensors[0].array);
        p->b.data = PyArray_DATA(network->tensors[1].array);
    }
    pair->kept.count = pair->summed.count = 0;
    for (cg_labels left = a->labels | (b ? b->labels : 0); left; left &= left - 1) {
        const int label = __builtin_ctzll(left);
        cg_tensor_axes *list = cg_has_label(step->labels, label) ? &pair->kept : &pair->summed;
        list->axes[list->count++] =
            (cg_tensor_axis){network->sizes[label],
                             {cg_stride_along(a, label), b ? cg_stride_along(b, label) : 0,
                              cg_stride_along(step, label)}};
    }
    cg_arrange(pair, machine);
    return p;
}
