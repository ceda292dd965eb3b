/* Batches of small members whose elements interleave, as when a stack's axis is the innermost.
 *
 * One row of every member is an ordinary matrix, with the members as its rows. That is how the
 * copies and the epilogue see a batch. */
#include "drivers/drivers.h"
#include "drivers/strips.h"
#include "output/epilogue.h"

static cg_matrix row_of_each(cg_matrix m, ptrdiff_t row, ptrdiff_t next) {
    m = cg_from(m, row, 0);
    m.row_stride = next;
    return m;
}

/* Whether a member's rows continue each other, so that they can be taken as one. */
static bool is_one_row(const cg_matrix *m, ptrdiff_t cols) {
    return m->row_stride == cols * m->col_stride;
}

static cg_matrix in_scratch(const cg_plan *plan, cg_matrix place, ptrdiff_t cols) {
    place.col_stride = plan->blocks.chunk * plan->route.kernel->word;
    place.row_stride = cols * place.col_stride;
    return place;
}

static cg_matrix stage(const cg_plan *plan, cg_matrix place, cg_matrix from, ptrdiff_t next,
                       ptrdiff_t rows, ptrdiff_t cols, ptrdiff_t members) {
    const cg_kernel *kernel = plan->route.kernel;
    const cg_matrix to = in_scratch(plan, place, cols);
    const ptrdiff_t joined = is_one_row(&from, cols) ? rows : 1;
    for (ptrdiff_t i = 0; i < rows; i += joined)
        cg_copy(kernel->loops, row_of_each(to, i, kernel->word), row_of_each(from, i, next),
                members, joined * cols);
    return to;
}

static void output_members(const cg_plan *plan, const cg_problem *first, const cg_axis *axis,
                           ptrdiff_t members, cg_matrix c) {
    const bool joins = is_one_row(&first->out, first->n) && is_one_row(&first->alpha, first->n) &&
                       is_one_row(&first->bias, first->n);
    const ptrdiff_t joined = joins ? first->m : 1;
    cg_problem rows = *first;
    for (ptrdiff_t i = 0; i < first->m; i += joined) {
        rows.out = row_of_each(first->out, i, axis->out);
        rows.bias = row_of_each(first->bias, i, axis->bias);
        rows.alpha = row_of_each(first->alpha, i, axis->alpha);
        cg_output_sums(plan, &rows, 0, 0, members, joined * first->n,
                       row_of_each(c, i, plan->route.kernel->word));
    }
}

void cg_run_across(const cg_plan *plan, const cg_problem *first, ptrdiff_t members, char *scratch) {
    const cg_kernel *kernel = plan->route.kernel;
    const cg_axis *axis = &plan->problem.stack[plan->problem.axes - 1];
    const ptrdiff_t m = first->m, n = first->n, k = first->k;
    cg_matrix a = first->a, b = first->b, c = first->out;
    if (plan->route.a == CG_PACKED)
        a = stage(plan, cg_row_major(scratch + plan->layout.thread.a, kernel->a.type, 0), a,
                  axis->a, m, k, members);
    if (plan->route.b == CG_PACKED)
        b = stage(plan, cg_row_major(scratch + plan->layout.thread.b, kernel->b.type, 0), b,
                  axis->b, k, n, members);
    if (!plan->route.direct)
        c = in_scratch(plan, cg_kernel_sums(plan, scratch + plan->layout.thread.c, 0), n);
    cg_tiles tiles = {.b = b.data,
                      .b_k = b.row_stride,
                      .b_panel = b.col_stride,
                      .rows = m,
                      .cols = n,
                      .k = k,
                      .count = members,
                      .update = &plan->first};
    cg_aim_a(plan, &tiles, &a, NULL);
    cg_aim_c(&tiles, &c);
    kernel->forms[CG_FORM_ACROSS](&tiles);
    if (!plan->route.direct || first->bias.data || first->activation)
        output_members(plan, first, axis, members, c);
}
