/* Reads the sizes and strides of einsum's operands, and lays out its result as numpy would. */
#include "python/einsum/network.h"

/* A label that occurs twice in one operand walks its diagonal, which does not broadcast. */
static bool read_operand(cg_network *network, cg_tensor *tensor) {
    cg_labels seen = 0;
    tensor->labels = 0;
    tensor->type = cg_type_of(PyArray_TYPE(tensor->array));
    tensor->swapped = PyArray_ISBYTESWAPPED(tensor->array);
    tensor->is_used = false;
    tensor->has_gaps = !PyArray_ISONESEGMENT(tensor->array);
    for (int axis = 0; axis < PyArray_NDIM(tensor->array); axis++) {
        const int label = tensor->axes[axis];
        const ptrdiff_t size = PyArray_DIM(tensor->array, axis);
        if (label >= CG_LABELS || !size ||
            (cg_has_label(seen, label) && cg_has_label(tensor->labels, label) != (size > 1)))
            return false;
        while (network->labels <= label)
            network->sizes[network->labels++] = 1;
        seen |= (cg_labels)1 << label;
        if (size == 1)
            continue;
        if (network->sizes[label] != 1 && network->sizes[label] != size)
            return false;
        network->sizes[label] = size;
        tensor->strides[label] =
            cg_stride_along(tensor, label) + PyArray_STRIDE(tensor->array, axis);
        tensor->labels |= (cg_labels)1 << label;
    }
    network->any |= tensor->labels;
    return true;
}

/* 1 if a label belongs inside another, -1 if not, and 0 if no tensor has both. */
static int compare(const cg_tensor *const *tensors, int count, int label, int other) {
    int answer = 0;
    for (int i = 0; i < count; i++) {
        const ptrdiff_t own = cg_abs(cg_stride_along(tensors[i], label));
        const ptrdiff_t others = cg_abs(cg_stride_along(tensors[i], other));
        if (own && others && others <= own)
            return -1;
        answer |= own && others;
    }
    return answer;
}

void cg_sort_labels(const cg_network *network, const cg_tensor *const *tensors, int count,
                    unsigned char order[CG_LABELS]) {
    for (int sorted = 0; sorted < network->labels; sorted++) {
        const int label = network->labels - 1 - sorted;
        int place = sorted;
        for (int i = sorted - 1, answer = 0; i >= 0 && answer >= 0; i--) {
            answer = compare(tensors, count, label, order[i]);
            place = answer > 0 ? i : place;
        }
        for (int i = sorted; i > place; i--)
            order[i] = order[i - 1];
        order[place] = (unsigned char)label;
    }
}

int cg_innermost(const cg_tensor *tensor, cg_labels among) {
    int best = __builtin_ctzll(among);
    for (; among; among &= among - 1)
        if (cg_abs(tensor->strides[__builtin_ctzll(among)]) < cg_abs(tensor->strides[best]))
            best = __builtin_ctzll(among);
    return best;
}

static void sort_loops(cg_network *network) {
    const cg_tensor *tensors[CG_MOST_OPERANDS + 1];
    const int count = (int)cg_min(network->operands, CG_MOST_OPERANDS);
    for (int i = 0; i < count; i++)
        tensors[i] = &network->tensors[i];
    tensors[count] = &network->result;
    cg_sort_labels(network, tensors, count + (network->result.array != NULL), network->order);
}

/* The labels that the result and all operands have, unless one is innermost in an operand. A result
 * that has them inside is slow to write. */
static cg_labels stack_that_lies_apart(const cg_network *network) {
    cg_labels stack = network->result.labels;
    for (int i = 0; i < network->operands; i++)
        stack &= network->tensors[i].labels;
    for (int i = 0; stack && i < network->operands; i++)
        if (cg_has_label(stack, cg_innermost(&network->tensors[i], network->tensors[i].labels)))
            return 0;
    return stack;
}

/* Gives the result's axes their strides, with those in `outer` outermost. */
static bool set_strides(cg_network *network, bool in_c_order, cg_labels outer) {
    ptrdiff_t stride = cg_size_of(network->result.type);
    for (int turn = 0; turn < 1 + (outer != 0); turn++)
        for (int i = 0; i < network->labels; i++) {
            const int label = in_c_order ? network->labels - 1 - i : network->order[i];
            if (label >= network->result_axes || cg_has_label(outer, label) != turn)
                continue;
            network->result.strides[label] = stride;
            if (__builtin_mul_overflow(stride, network->sizes[label], &stride))
                return false;
        }
    return true;
}

static bool lay_out_result(cg_network *network, cg_result_order order) {
    cg_tensor *result = &network->result;
    result->array = NULL;
    result->type = cg_type_of(network->number);
    result->swapped = result->has_gaps = false;
    result->labels = network->any;
    if (network->result_axes < CG_LABELS)
        result->labels &= ((cg_labels)1 << network->result_axes) - 1;
    if (order != CG_IN_C_ORDER)
        sort_loops(network);
    if (!set_strides(network, order == CG_IN_C_ORDER, 0))
        return false;
    const cg_labels stack = order == CG_STACK_APART ? stack_that_lies_apart(network) : 0;
    return !stack || !cg_has_label(stack, cg_innermost(result, result->labels)) ||
           set_strides(network, false, stack);
}

cg_network *cg_new_network(PyArrayObject *const *arrays, int count, const unsigned char *labels,
                           int number, cg_result_order order) {
    /* Each operand may take a step of its own, and all but one another. */
    cg_network *network = malloc(sizeof *network + 3 * (size_t)count * sizeof(cg_tensor));
    if (!network)
        return NULL;
    network->operands = count;
    network->steps = network->labels = 0;
    network->number = number;
    network->any = 0;
    bool agree = true;
    for (int i = 0; agree && i < count; labels += PyArray_NDIM(arrays[i++])) {
        network->tensors[i].array = arrays[i];
        network->tensors[i].axes = labels;
        agree = read_operand(network, &network->tensors[i]);
    }
    network->result_axes = *labels;
    if (agree && network->labels <= NPY_MAXDIMS && lay_out_result(network, order))
        return network;
    free(network);
    return NULL;
}

bool cg_aim_at(cg_network *network, PyArrayObject *out) {
    if (PyArray_NDIM(out) != network->result_axes ||
        !PyArray_CompareLists(PyArray_DIMS(out), network->sizes, network->result_axes))
        return false;
    network->result.array = out;
    network->result.swapped = PyArray_ISBYTESWAPPED(out);
    network->result.has_gaps = !PyArray_ISONESEGMENT(out);
    for (int label = 0; label < network->result_axes; label++)
        network->result.strides[label] = PyArray_STRIDE(out, label);
    sort_loops(network);
    return true;
}
