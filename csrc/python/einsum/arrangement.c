/* Orders a contraction's axes so that blocks read whole cache lines, and tries some in the stack.
 */
#include "python/einsum/arrangement.h"

#include <math.h>
#include <stdlib.h>

#include "drivers/gemm.h"

enum { A, B, OUT };
enum {
    /* A block should take at least so many neighbouring elements of a tensor at a time. More would
     * read memory faster, but a block that does so for two tensors has the square of this many
     * terms. */
    NEAR = 16,
    /* A tensor that is so many times smaller than another is read in whichever order suits that. */
    NEGLIGIBLE = 8,
    ALL = -1, /* in place of the one axis that is not moved to the stack */
};

/* The larger of two tensors, and the other one unless that is negligible. */
typedef struct {
    int first, second;
} tensors;

static cg_matrix *matrix_of(cg_pair *pair, int tensor) {
    return tensor == A ? &pair->problem.a : tensor == B ? &pair->problem.b : &pair->problem.out;
}

static double bytes_of(cg_pair *pair, int tensor) {
    double bytes = (double)cg_size_of(matrix_of(pair, tensor)->type);
    const cg_tensor_axes *const lists[] = {&pair->kept, &pair->summed};
    for (int list = 0; list < 2; list++)
        for (int i = 0; i < lists[list]->count; i++)
            bytes *= lists[list]->axes[i].strides[tensor] ? (double)lists[list]->axes[i].size : 1;
    return bytes;
}

static tensors that_matter(cg_pair *pair, int x, int y) {
    const double of_x = bytes_of(pair, x), of_y = bytes_of(pair, y);
    if (of_x >= of_y)
        return (tensors){x, of_x >= NEGLIGIBLE * of_y ? x : y};
    return (tensors){y, of_y >= NEGLIGIBLE * of_x ? y : x};
}

/* The stride in elements. */
static double step_in(cg_pair *pair, const cg_tensor_axis *axis, int tensor) {
    const double size = (double)cg_size_of(matrix_of(pair, tensor)->type);
    return axis->strides[tensor] ? (double)cg_abs(axis->strides[tensor]) / size : INFINITY;
}

static double least_step(cg_pair *pair, const cg_tensor_axis *axis, tensors in) {
    return fmin(step_in(pair, axis, in.first), step_in(pair, axis, in.second));
}

/* Joins the axis to the last one, if it continues that one in all three tensors. */
static void append(cg_tensor_axes *list, cg_tensor_axis axis) {
    cg_tensor_axis *last = &list->axes[list->count ? list->count - 1 : 0];
    bool continues = list->count > 0;
    for (int tensor = A; continues && tensor <= OUT; tensor++)
        continues = axis.strides[tensor] == last->size * last->strides[tensor];
    if (continues)
        last->size *= axis.size;
    else
        list->axes[list->count++] = axis;
}

/* Removes the first of the axes with the least step. */
static cg_tensor_axis take_nearest(cg_pair *pair, cg_tensor_axes *list, tensors in) {
    int best = 0;
    for (int i = 1; i < list->count; i++)
        if (least_step(pair, &list->axes[i], in) < least_step(pair, &list->axes[best], in))
            best = i;
    const cg_tensor_axis axis = list->axes[best];
    list->count--;
    memmove(&list->axes[best], &list->axes[best + 1], (size_t)(list->count - best) * sizeof axis);
    return axis;
}

/* A divisor of `size` near `wanted`, by preference no less, and then a multiple of 8; or `size`. */
static ptrdiff_t inner_size(ptrdiff_t size, ptrdiff_t wanted) {
    ptrdiff_t best = size, least = PTRDIFF_MAX;
    for (ptrdiff_t x = wanted / 2 + 1; x < 3 * wanted && x <= size; x++) {
        const ptrdiff_t rank = (2 * (x < wanted) + (x % 8 > 0)) * 2 * wanted + cg_abs(x - wanted);
        if (rank < least && cg_mod(size, x) == 0) {
            best = x;
            least = rank;
        }
    }
    return best;
}

/* Whether a tensor has one stride through all of these axes. */
static bool is_even(const cg_tensor_axes *list, int tensor) {
    for (const cg_tensor_axis *axis = list->axes + 1; axis < list->axes + list->count; axis++)
        if (axis->strides[tensor] != axis[-1].size * axis[-1].strides[tensor])
            return false;
    return true;
}

/* Orders the axes so that consecutive indices stay within few cache lines of each tensor. Where two
 * tensors run along different axes, a short piece of each comes first. That scatters both.
 * So if the larger can be read in place, it sets the order for one of up to `cached` bytes. */
static void put_in_order(cg_pair *pair, cg_tensor_axes *list, int x, int y, double cached) {
    if (list->count < 2)
        return;
    const tensors in = that_matter(pair, x, y);
    cg_tensor_axes *left = &pair->spare;
    for (left->count = 0; list->count;)
        append(left, take_nearest(pair, list, (tensors){in.first, in.first}));
    if (bytes_of(pair, in.second) <= cached && is_even(left, in.first)) {
        list->count = left->count;
        memcpy(list->axes, left->axes, (size_t)left->count * sizeof *left->axes);
        return;
    }
    while (left->count) {
        cg_tensor_axis axis = take_nearest(pair, left, in);
        const double step = least_step(pair, &axis, in);
        const bool may_cut =
            step < NEAR && left->count && left->count + list->count + 1 < CG_MAX_AXES;
        const ptrdiff_t size =
            may_cut ? inner_size(axis.size, (ptrdiff_t)ceil(NEAR / step)) : axis.size;
        if (size < axis.size)
            left->axes[left->count++] = (cg_tensor_axis){
                axis.size / size,
                {axis.strides[A] * size, axis.strides[B] * size, axis.strides[OUT] * size}};
        axis.size = size;
        append(list, axis);
    }
}

/* Lists the axes that are worth trying as the only one of the rows, or of the columns: with one
 * axis the kernels can work on the tensors in place. Returns their count, with ALL first among
 * them. */
static int list_choices(cg_pair *pair, const cg_tensor_axes *list, int owner, int choices[3]) {
    int count = 1, longest = 0;
    choices[0] = ALL;
    if (list->count < 2)
        return count;
    const tensors in = that_matter(pair, OUT, owner);
    for (int i = 1; i < list->count; i++)
        longest = list->axes[i].size > list->axes[longest].size ? i : longest;
    for (int turn = 0; turn < 1 + (longest > 0); turn++) {
        bool others_are_far = true;
        for (int i = 0; i < list->count; i++)
            others_are_far &= i == turn * longest || least_step(pair, &list->axes[i], in) >= NEAR;
        if (others_are_far)
            choices[count++] = turn * longest;
    }
    return count;
}

/* Keeps the stack sorted, with the axis that varies fastest at its end. */
static void add_to_stack(cg_pair *pair, const cg_tensor_axis *axis) {
    const cg_axis added = {axis->size, axis->strides[A], axis->strides[B], axis->strides[OUT], 0,
                           0};
    const ptrdiff_t reach = cg_abs(added.a) + cg_abs(added.b) + cg_abs(added.out);
    cg_axis *place = &pair->stack[pair->problem.axes++];
    for (; place > pair->stack &&
           cg_abs(place[-1].a) + cg_abs(place[-1].b) + cg_abs(place[-1].out) < reach;
         place--)
        *place = place[-1];
    *place = added;
}

typedef struct {
    const cg_tensor_axis *axes;
    int count;
    ptrdiff_t size;
} side;

/* Moves all axes but the chosen one to the stack. */
static side side_of(cg_pair *pair, const cg_tensor_axes *list, int choice) {
    side s = {&list->axes[choice == ALL ? 0 : choice], choice == ALL ? list->count : 1, 1};
    for (int i = 0; i < list->count; i++)
        if (choice == ALL || i == choice)
            s.size *= list->axes[i].size;
        else
            add_to_stack(pair, &list->axes[i]);
    return s;
}

/* Lists a side's axes as one tensor has them, and gives their least stride that is not 0. Returns
 * whether they are more than one. */
static bool list_extents(side s, int tensor, cg_extent *extents, ptrdiff_t *least) {
    cg_extent *end = extents;
    *least = 0;
    for (int i = 0; i < s.count; i++) {
        const ptrdiff_t stride = s.axes[i].strides[tensor];
        if (end > extents && stride == end[-1].size * end[-1].stride) {
            end[-1].size *= s.axes[i].size;
            continue;
        }
        *end++ = (cg_extent){s.axes[i].size, stride};
        if (stride && (!*least || cg_abs(stride) < cg_abs(*least)))
            *least = stride;
    }
    *end = (cg_extent){0};
    return end > extents + 1;
}

static void set_matrix(cg_pair *pair, int tensor, side rows, side cols) {
    cg_matrix *m = matrix_of(pair, tensor);
    cg_extent *of_rows = pair->extents[tensor][0], *of_cols = pair->extents[tensor][1];
    const bool many_rows = list_extents(rows, tensor, of_rows, &m->row_stride);
    const bool many_cols = list_extents(cols, tensor, of_cols, &m->col_stride);
    m->row_axes = many_rows || many_cols ? of_rows : NULL;
    m->col_axes = many_rows || many_cols ? of_cols : NULL;
}

static void set_problem(cg_pair *pair, int row_choice, int col_choice) {
    cg_problem *p = &pair->problem;
    p->axes = 0;
    p->stack = pair->stack;
    for (int i = 0; i < pair->kept.count; i++)
        if (pair->kept.axes[i].strides[A] && pair->kept.axes[i].strides[B])
            add_to_stack(pair, &pair->kept.axes[i]);
    const side m = side_of(pair, &pair->rows, row_choice),
               n = side_of(pair, &pair->cols, col_choice);
    const side k = side_of(pair, &pair->terms, ALL);
    p->m = m.size;
    p->n = n.size;
    p->k = k.size;
    set_matrix(pair, A, m, k);
    set_matrix(pair, B, k, n);
    set_matrix(pair, OUT, m, n);
}

void cg_arrange(cg_pair *pair, const cg_machine *machine) {
    pair->rows.count = pair->cols.count = pair->terms.count = 0;
    for (int i = 0; i < pair->kept.count; i++) {
        const cg_tensor_axis *axis = &pair->kept.axes[i];
        cg_tensor_axes *list = !axis->strides[B]   ? &pair->rows
                               : !axis->strides[A] ? &pair->cols
                                                   : NULL;
        if (list)
            list->axes[list->count++] = *axis;
    }
    for (int i = pair->summed.count - 1; i >= 0; i--)
        append(&pair->terms, pair->summed.axes[i]);
    if (!cg_promises_bits(pair->problem.mode))
        put_in_order(pair, &pair->terms, A, B, (double)machine->l2.size / 2);
    put_in_order(pair, &pair->rows, OUT, A, 0);
    put_in_order(pair, &pair->cols, OUT, B, 0);

    int rows[3], cols[3], best = 0;
    const int across = list_choices(pair, &pair->cols, B, cols);
    const int ways = list_choices(pair, &pair->rows, A, rows) * across;
    double least = INFINITY;
    for (int way = 0; ways > 1 && way < ways; way++) {
        set_problem(pair, rows[way / across], cols[way % across]);
        const double cycles = cg_estimate_cycles(&pair->problem, machine);
        best = cycles < least ? way : best;
        least = fmin(cycles, least);
    }
    set_problem(pair, rows[best / across], cols[best % across]);
}

static void add_if_long(cg_tensor_axes *list, cg_tensor_axis axis) {
    if (axis.size > 1)
        list->axes[list->count++] = axis;
}

cg_pair *cg_new_rearranged(const cg_problem *p, const cg_machine *machine) {
    bool is_stacked = false;
    for (int i = 0; i < p->axes; i++)
        is_stacked |= p->stack[i].b && p->stack[i].size > 1;
    cg_pair *pair = is_stacked ? malloc(sizeof *pair) : NULL;
    if (!pair)
        return NULL;
    pair->problem = *p;
    pair->kept.count = pair->summed.count = 0;
    for (const cg_axis *axis = p->stack; axis < p->stack + p->axes; axis++)
        add_if_long(&pair->kept, (cg_tensor_axis){axis->size, {axis->a, axis->b, axis->out}});
    add_if_long(&pair->kept, (cg_tensor_axis){p->m, {p->a.row_stride, 0, p->out.row_stride}});
    add_if_long(&pair->kept, (cg_tensor_axis){p->n, {0, p->b.col_stride, p->out.col_stride}});
    add_if_long(&pair->summed, (cg_tensor_axis){p->k, {p->a.col_stride, p->b.row_stride, 0}});
    cg_arrange(pair, machine);
    return pair;
}
