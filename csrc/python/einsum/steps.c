/* Orders a network into steps, and lays out what each of them makes. */
#include "python/einsum/network.h"

#include <math.h>

#include "python/calls.h"

enum {
    MOST_SEARCHED = 4,        /* tensors for which every order is tried */
    TERMS_FOR_AN_ELEMENT = 8, /* that take as long as reading or writing one */
};

/* The labels that the result and the waiting tensors have at least twice, and three times. */
typedef struct {
    cg_labels twice, thrice;
} sharing;

static sharing sharing_of(const cg_network *network, const cg_labels *labels, int count) {
    cg_labels once = network->result.labels;
    sharing found = {0, 0};
    for (int i = 0; i < count; i++) {
        found.thrice |= found.twice & labels[i];
        found.twice |= once & labels[i];
        once |= labels[i];
    }
    return found;
}

/* What the result or a third tensor has too. */
static cg_labels kept_of(sharing shared, cg_labels x, cg_labels y) {
    return ((x ^ y) & shared.twice) | (x & y & shared.thrice);
}

/* Tries every order. Returns the least cost of all steps, and the first pair on the way to it. */
/* NOLINTNEXTLINE(misc-no-recursion): up to MOST_SEARCHED deep */
static double search_pair(const cg_network *network, const cg_labels *labels, int count,
                          int pair[2]) {
    const sharing shared = sharing_of(network, labels, count);
    double least = INFINITY;
    for (int j = 1; j < count; j++)
        for (int i = 0; i < j; i++) {
            const cg_labels made = kept_of(shared, labels[i], labels[j]);
            const double moved = cg_extent_of(network, labels[i]) +
                                 cg_extent_of(network, labels[j]) + cg_extent_of(network, made);
            double cost =
                cg_extent_of(network, labels[i] | labels[j]) + TERMS_FOR_AN_ELEMENT * moved;
            if (count > 2 && cost < least) {
                cg_labels rest[MOST_SEARCHED];
                memcpy(rest, labels, (size_t)count * sizeof *rest);
                rest[i] = made;
                rest[j] = rest[count - 1];
                cost += search_pair(network, rest, count - 1, (int[2]){0});
            }
            if (cost < least) {
                least = cost;
                pair[0] = i;
                pair[1] = j;
            }
        }
    return least;
}

/* As numpy's greedy search does, this takes the pair that shrinks the network most, and of those
 * the one with the least work. Outer products come last, since each ties more labels together. */
static void pick_pair(const cg_network *network, const cg_labels *labels, int count, int pair[2]) {
    const sharing shared = sharing_of(network, labels, count);
    double least = INFINITY, least_work = INFINITY;
    bool found_inner = false;
    for (int j = 1; j < count; j++)
        for (int i = 0; i < j; i++) {
            const bool is_inner = labels[i] & labels[j];
            if (found_inner && !is_inner)
                continue;
            const double growth = cg_extent_of(network, kept_of(shared, labels[i], labels[j])) -
                                  cg_extent_of(network, labels[i]) -
                                  cg_extent_of(network, labels[j]),
                         work = cg_extent_of(network, labels[i] | labels[j]);
            if (is_inner != found_inner || growth < least ||
                (growth == least && work < least_work)) {
                found_inner = is_inner;
                least = growth;
                least_work = work;
                pair[0] = i;
                pair[1] = j;
            }
        }
}

/* Gives some labels the next strides, in the order that they have in a model. */
static void lay_out(const cg_network *network, cg_tensor *step, cg_labels labels,
                    const cg_tensor *model, ptrdiff_t *stride) {
    while (labels) {
        const int label = cg_innermost(model, labels);
        labels ^= (cg_labels)1 << label;
        step->strides[label] = *stride;
        /* It wraps only for a step that no memory holds. */
        *stride = (ptrdiff_t)((size_t)*stride * (size_t)network->sizes[label]);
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
    if (step->inputs > 2) {
        cg_labels left = step->labels;
        for (int i = step->inputs - 1; i >= 0; left &= ~step->input[i--]->labels)
            lay_out(network, step, left & step->input[i]->labels, step->input[i], &stride);
        return;
    }
    if (!(own & small->labels)) {
        lay_out(network, step, step->labels, large, &stride);
        return;
    }
    const bool inside = stack && cg_has_label(stack, cg_innermost(large, large->labels)) &&
                        cg_extent_of(network, stack) >= cg_extent_of(network, own);
    lay_out(network, step, inside ? stack : 0, large, &stride);
    lay_out(network, step, own & small->labels, small, &stride);
    lay_out(network, step, own & large->labels, large, &stride);
    lay_out(network, step, inside ? 0 : stack, large, &stride);
}

/* Half types are rounded only once, at the end. */
static cg_tensor *add_step(cg_network *network, cg_tensor *const *inputs, int count,
                           cg_labels labels, bool is_last) {
    const cg_tensor *result = &network->result;
    const bool is_half = result->type == CG_F16 || result->type == CG_BF16;
    cg_tensor *step = cg_step(network, network->steps++);
    step->labels = labels;
    step->type = is_half && !is_last ? CG_F32 : result->type;
    step->swapped = is_last && result->swapped;
    step->has_gaps = is_last && result->has_gaps;
    step->is_used = false;
    step->array = NULL;
    step->axes = NULL;
    step->inputs = count;
    step->input[1] = NULL;
    for (int i = 0; i < count; i++) {
        step->input[i] = inputs[i];
        inputs[i]->is_used = true;
    }
    if (is_last)
        memcpy(step->strides, result->strides, (size_t)network->result_axes * sizeof(ptrdiff_t));
    else
        lay_out_step(network, step);
    return step;
}

cg_tensor *cg_add_group(cg_network *network, cg_tensor **inputs, int count, bool is_last) {
    cg_labels any = 0, needed = network->result.labels;
    for (int i = 0; i < count; i++) {
        inputs[i]->is_used = true;
        any |= inputs[i]->labels;
    }
    for (int i = 0; i < network->operands + network->steps; i++)
        needed |= network->tensors[i].is_used ? 0 : network->tensors[i].labels;
    for (int i = 0; count == 2 && i < 2; i++) {
        const cg_labels kept = inputs[i]->labels & (needed | inputs[1 - i]->labels);
        if (kept != inputs[i]->labels)
            inputs[i] = add_step(network, &inputs[i], 1, kept, false);
    }
    return add_step(network, inputs, count, any & needed, is_last);
}

bool cg_add_steps(cg_network *network) {
    cg_tensor *tensors[CG_MOST_OPERANDS];
    cg_labels labels[CG_MOST_OPERANDS];
    int count = network->operands;
    for (int i = 0; i < count; i++) {
        tensors[i] = &network->tensors[i];
        labels[i] = tensors[i]->labels;
    }
    const cg_labels shared = sharing_of(network, labels, count).twice;
    for (int i = 0; i < count; i++)
        labels[i] &= shared;
    for (; count > 1; count--) {
        int pair[2] = {0, 1};
        if (count > MOST_SEARCHED)
            pick_pair(network, labels, count, pair);
        else if (count > 2)
            search_pair(network, labels, count, pair);
        const int i = pair[0], j = pair[1];
        tensors[i] = cg_add_group(network, (cg_tensor *[]){tensors[i], tensors[j]}, 2, count == 2);
        labels[i] = tensors[i]->labels;
        labels[j] = labels[count - 1];
        tensors[j] = tensors[count - 1];
    }
    return cg_intermediate_bytes(network) <= CG_INTERMEDIATE_BYTES;
}

double cg_intermediate_bytes(cg_network *network) {
    double bytes = 0;
    for (int i = 0; i < network->steps - 1; i++) {
        const cg_tensor *step = cg_step(network, i);
        bytes += cg_extent_of(network, step->labels) * (double)cg_size_of(step->type);
    }
    return bytes;
}

/* It has its data, if there is any yet, so that a plan sees an array times itself. */
static cg_matrix matrix_of(const cg_tensor *tensor) {
    return (cg_matrix){tensor->array ? PyArray_DATA(tensor->array) : NULL, .type = tensor->type,
                       .swapped = tensor->swapped};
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
