/* Products that fit in L1, alone or by the thousand: no blocking, and one kernel call for many. */
#include "drivers/drivers.h"
#include "drivers/strips.h"
#include "drivers/triangle.h"
#include "output/epilogue.h"
#include "pack/copy.h"

/* Copies `count` matrices, `*next` bytes apart, into rows of the kernel's type, in one go if their
 * rows or their columns are evenly spaced. Returns the first, and sets `*next` for the copies. */
static cg_matrix stage(const cg_kernel *kernel, cg_type type, char *buffer, cg_matrix from,
                       ptrdiff_t rows, ptrdiff_t cols, ptrdiff_t count, ptrdiff_t *next) {
    const ptrdiff_t apart = *next, row_bytes = cols * kernel->word;
    cg_matrix to = cg_row_major(buffer, type, row_bytes);
    *next = apart ? rows * row_bytes : 0;
    if (!apart || count == 1) {
        cg_copy(kernel->loops, to, from, rows, cols);
    } else if (!cg_is_scattered(&from) && (rows == 1 || apart == rows * from.row_stride)) {
        from.row_stride = apart / rows;
        cg_copy(kernel->loops, to, from, count * rows, cols);
    } else if (cg_stages_side_by_side(&from, rows, cols, apart)) {
        from.col_stride = apart / cols;
        to.row_stride = count * row_bytes;
        *next = row_bytes;
        cg_copy(kernel->loops, to, from, rows, count * cols);
    } else {
        for (ptrdiff_t i = 0; i < count; i++, from.data += apart)
            cg_copy(kernel->loops, cg_from(to, i * rows, 0), from, rows, cols);
    }
    return to;
}

static void output_members(const cg_plan *plan, cg_problem p, const cg_axis *axis, ptrdiff_t count,
                           cg_matrix c, ptrdiff_t c_next) {
    if (count == 1 || cg_join_rows(&p, axis, count)) {
        cg_output_sums(plan, &p, 0, 0, p.m, p.n, plan->route.direct ? p.out : c);
        return;
    }
    for (ptrdiff_t i = 0; i < count; i++, c.data += c_next, p.out.data += axis->out) {
        cg_output_sums(plan, &p, 0, 0, p.m, p.n, c);
        p.alpha.data += axis->alpha;
        if (p.bias.data)
            p.bias.data += axis->bias;
    }
}

void cg_run_small(const cg_plan *plan, const cg_problem *first, ptrdiff_t members, char *scratch) {
    static const cg_axis no_axis;
    const cg_kernel *kernel = plan->route.kernel;
    const cg_axis *axis =
        plan->problem.axes ? &plan->problem.stack[plan->problem.axes - 1] : &no_axis;
    const ptrdiff_t m = first->m, n = first->n, k = first->k;
    cg_matrix a = first->a, b = first->b, c = first->out;
    ptrdiff_t a_next = axis->a, b_next = axis->b, c_next = axis->out;
    if (plan->route.a == CG_PACKED)
        a = stage(kernel, kernel->a.type, scratch + plan->layout.thread.a, a, m, k, members,
                  &a_next);
    if (plan->route.b == CG_PACKED && plan->route.form == CG_FORM_DOT)
        b = cg_transposed(stage(kernel, kernel->b.type, scratch + plan->layout.thread.b,
                                cg_transposed(b), n, k, members, &b_next));
    else if (plan->route.b == CG_PACKED)
        b = stage(kernel, kernel->b.type, scratch + plan->layout.thread.b, b, k, n, members,
                  &b_next);
    if (!plan->route.direct) {
        c = cg_kernel_sums(plan, scratch + plan->layout.thread.c, n * kernel->word);
        c_next = m * c.row_stride;
    }

    cg_tiles tiles;
    cg_start_tiles(plan, &tiles);
    cg_aim_a(plan, &tiles, &a, NULL);
    cg_aim_b(plan, &tiles, &b, NULL);
    cg_aim_c(&tiles, &c);
    tiles.cols = n;
    if (first->triangle) {
        cg_multiply_triangle(plan, &tiles, first->first_row - first->first_col, m, k, true);
    } else if (plan->route.form == CG_FORM_MEMBERS || m <= plan->blocks.mr) {
        /* One call takes them all, since any form can walk members that are one strip each. */
        tiles.rows = m;
        tiles.k = k;
        tiles.count = members;
        tiles.a_next = a_next;
        tiles.b_next = b_next;
        tiles.c_next = c_next;
        tiles.update = &plan->first;
        cg_kernel_entry(plan)(&tiles);
    } else {
        for (ptrdiff_t i = 0; i < members; i++) {
            tiles.a = a.data + i * a_next;
            tiles.b = b.data + i * b_next;
            tiles.c = c.data + i * c_next;
            cg_multiply_rows(plan, &tiles, m, k, true);
        }
    }
    if (!plan->route.direct || first->bias.data || first->activation)
        output_members(plan, *first, axis, members, c, c_next);
}
