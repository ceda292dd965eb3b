/* Counts the work of the one loop in which numpy computes an einsum. */
#include "python/accelerate/work.h"

#include <math.h>

/* Beyond two operands or three loops, numpy's iterator works through buffers of so many elements.
 */
enum { UNBUFFERED_OPERANDS = 2, UNBUFFERED_LOOPS = 3, BUFFER = 8192 };

/* The nest that the iterator makes of some tensors, of which the last is written. */
typedef struct {
    const cg_tensor *tensors[CG_MOST_OPERANDS + 1];
    int count, depth;
    int labels[CG_LABELS]; /* the first of each loop, from the innermost on */
    double sizes[CG_LABELS + 1];
} nest;

/* It joins two labels into one loop where all tensors allow that. */
static void find_loops(nest *x, const cg_network *network, const unsigned char *order,
                       cg_labels any) {
    x->depth = x->labels[0] = 0;
    x->sizes[0] = 1;
    for (int i = 0, last = -1; i < network->labels; i++) {
        const int label = order[i];
        if (!cg_has_label(any, label))
            continue;
        bool joins = last >= 0;
        for (int t = 0; joins && t < x->count; t++)
            joins = cg_stride_along(x->tensors[t], label) ==
                    network->sizes[last] * cg_stride_along(x->tensors[t], last);
        if (!joins) {
            x->labels[x->depth++] = label;
            x->sizes[x->depth] = 1;
        }
        x->sizes[x->depth - 1] *= (double)network->sizes[label];
        last = label;
    }
}

static ptrdiff_t stride_in(const nest *x, int tensor, int loop) {
    return cg_stride_along(x->tensors[tensor], x->labels[loop]);
}

/* Whether a tensor has one stride through so many of the inner loops. */
static bool is_even(const nest *x, int tensor, int loops) {
    for (int loop = 1; loop < loops; loop++)
        if ((double)stride_in(x, tensor, loop) !=
            x->sizes[loop - 1] * (double)stride_in(x, tensor, loop - 1))
            return false;
    return true;
}

/* How many loops the buffers make into one, by copying the tensors that are uneven in them. Those
 * loops all sum, or none does, and they have to be longer by more than the copies are many. */
static int count_joined(const nest *x) {
    const int out = x->count - 1;
    double size = x->sizes[0];
    int loops = 1, copies = 0;
    for (; loops < x->depth && size < BUFFER && !stride_in(x, out, loops) == !stride_in(x, out, 0);
         loops++)
        size *= x->sizes[loops];
    for (int tensor = 0; tensor < x->count; tensor++)
        copies += !is_even(x, tensor, loops);
    return fmin(size * x->sizes[loops], BUFFER) >= (1 + copies) * x->sizes[0] ? loops : 1;
}

static cg_way way_of(cg_type type) {
    if (cg_is_integer(type))
        return type == CG_BOOL ? CG_EINSUM_BOOLS : CG_EINSUM_INTEGERS;
    return type == CG_F16        ? CG_EINSUM_HALVES
           : cg_is_complex(type) ? CG_EINSUM_COMPLEX
                                 : CG_EINSUM_FLOATS;
}

/* Of the tensors, as they reach the inner loop. */
typedef struct {
    double converted, singly_converted, copied, strided, missing_l1;
} counts;

static counts count_tensors(const nest *x, int joined, const cg_machine *machine) {
    counts found = {0};
    for (int i = 0; i < x->count; i++) {
        const cg_tensor *tensor = x->tensors[i];
        const ptrdiff_t stride = stride_in(x, i, 0);
        const bool converts = tensor->type != x->tensors[x->count - 1]->type || tensor->swapped;
        const bool copied = !is_even(x, i, joined);
        found.converted += converts;
        found.singly_converted += converts && stride != cg_size_of(tensor->type);
        found.copied += copied;
        found.strided += stride && !converts && !copied && stride != cg_size_of(tensor->type);
        found.missing_l1 +=
            cg_abs(stride) >= CG_LINE && x->sizes[0] * CG_LINE > (double)machine->l1.size;
    }
    return found;
}

/* For the call: `members` are the operands, `lines` is 1 with buffers, and `along` are their
 * fillings
 * (`serial`, for each tensor).
 * Elements are `steps` if they are converted into those, several each where that takes no vectors,
 * and `slow_steps` if they are copied, in `tails` straight walks.
 *
 * The inner loop is vectorised for up to two operands that are dense or constant along it. Then its
 * starts are `calls`, its turns `shared`, its bytes `serial` if it sums and else `steps`, and
 * `tails` what is left of them. Otherwise its starts are `lines`, its loads `slow_steps` (and
 * `written` too beyond three operands), and the turns `along` if each waits for the sum before it.
 * Loads that miss L1 are `across`. */
void cg_charge_einsum(cg_bill *bill, const cg_network *network, const cg_tensor *step) {
    enum { UNROLLED_BYTES = 64, UNROLLED_OPERANDS = 3, MORE_STEPS_WITHOUT_VECTORS = 3 };
    const cg_tensor *out = step ? step : &network->result;
    const int inputs = step ? step->inputs : network->operands;
    const double size = (double)cg_size_of(out->type),
                 result = cg_extent_of(network, out->labels) * size;
    nest x;
    x.count = inputs + 1;
    cg_labels any = 0;
    double bytes = result;
    for (int i = 0; i < inputs; i++) {
        x.tensors[i] = step ? step->input[i] : &network->tensors[i];
        any |= x.tensors[i]->labels;
        bytes +=
            cg_extent_of(network, x.tensors[i]->labels) * (double)cg_size_of(x.tensors[i]->type);
    }
    x.tensors[inputs] = out;
    unsigned char order[CG_LABELS];
    if (step)
        cg_sort_labels(network, x.tensors, x.count, order);
    find_loops(&x, network, step ? order : network->order, any);

    const bool buffered = inputs > UNBUFFERED_OPERANDS || x.depth > UNBUFFERED_LOOPS ||
                          count_tensors(&x, 1, bill->machine).converted > 0;
    const int joined = buffered && x.depth ? count_joined(&x) : 1;
    const counts found = count_tensors(&x, joined, bill->machine);
    double inner = 1;
    for (int loop = 0; loop < joined; loop++)
        inner *= x.sizes[loop];
    const double turns = cg_extent_of(network, any),
                 lines = turns / (joined > 1 ? fmin(inner, BUFFER) : inner);
    const double fillings =
        buffered ? turns / fmin(inner * x.sizes[cg_min(joined, x.depth)], BUFFER) : 0;
    const bool vectorised = inputs <= UNBUFFERED_OPERANDS && found.strided == 0,
               sums = !stride_in(&x, inputs, 0);
    cg_charge(bill, CG_EINSUM_CALL,
              &(cg_work){
                  .calls = 1,
                  .members = inputs,
                  .lines = buffered,
                  .steps = (found.converted + MORE_STEPS_WITHOUT_VECTORS * found.singly_converted) *
                           turns,
                  .slow_steps = found.copied * turns,
                  .tails = found.copied * turns / x.sizes[0],
                  .written = result,
                  .along = fillings,
                  .serial = fillings * (found.copied + found.converted)});
    cg_work work = {.across = found.missing_l1 * turns, .far = cg_far_bytes(bill, bytes, 1)};
    if (vectorised) {
        work.calls = lines;
        work.shared = turns;
        *(sums ? &work.serial : &work.steps) = turns * size;
        work.tails = lines * fmod(inner, UNROLLED_BYTES / size);
    } else {
        work.lines = lines;
        work.slow_steps = turns * inputs;
        work.written = inputs > UNROLLED_OPERANDS ? turns * inputs : 0;
        work.along = sums ? turns : 0;
    }
    cg_charge(bill, way_of(out->type), &work);
}
