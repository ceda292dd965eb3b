/* Bounds the magnitudes in an operand, which can prove a faster method exact or safe. */
#include "pack/scan.h"

#include "runtime/pool.h"

enum { TASK_ELEMENTS = 64 * CG_KIB }; /* tens of microseconds of reading */

typedef struct {
    cg_problem stack; /* the operand is its `a`, m by k, and runs along its rows */
    cg_type type;
    const cg_loops *loops;
    ptrdiff_t task_rows, task_cols, tasks_down, tasks_across;
    double enough;
    _Atomic double largest;
} scan;

double cg_scan_block(const cg_loops *loops, cg_matrix m, cg_type type, ptrdiff_t rows,
                     ptrdiff_t cols) {
    const ptrdiff_t room = CG_PIECE / cg_size_of(type);
    const ptrdiff_t width = cg_min(cols, room),
                    height = cg_is_dense(&m, rows, cols) || width < 64 ? room / width : 1;
    cg_piece buffer;
    double largest = 0;
    for (ptrdiff_t i = 0; i < rows; i += height)
        for (ptrdiff_t j = 0; j < cols; j += width) {
            const ptrdiff_t high = cg_min(height, rows - i), wide = cg_min(width, cols - j);
            const char *values = cg_read(loops, &buffer, type, cg_from(m, i, j), high, wide);
            const double found =
                loops->magnitude[cg_real_of(type)](values, high * wide * cg_reals_in(type));
            largest = found > largest ? found : largest;
        }
    return largest;
}

static void scan_task(void *argument, int thread, ptrdiff_t index) {
    (void)thread;
    scan *s = argument;
    double known = atomic_load(&s->largest);
    if (known > s->enough)
        return;
    const ptrdiff_t left = index % s->tasks_across * s->task_cols, line = index / s->tasks_across;
    const ptrdiff_t top = line % s->tasks_down * s->task_rows;
    const cg_matrix m = cg_from(cg_member(&s->stack, line / s->tasks_down).a, top, left);
    const ptrdiff_t rows = cg_min(s->task_rows, s->stack.m - top);
    const ptrdiff_t cols = cg_min(s->task_cols, s->stack.k - left);
    const double largest = cg_scan_block(s->loops, m, s->type, rows, cols);
    while (largest > known && !atomic_compare_exchange_weak(&s->largest, &known, largest)) {
    }
}

double cg_scan(const cg_problem *p, bool of_b, cg_type type, double enough, const cg_loops *loops) {
    if (of_b && p->b.bound && type == p->b.type)
        return p->b.bound;
    cg_axis axes[CG_MAX_AXES];
    scan s = {.stack = *p, .type = type, .loops = loops, .enough = enough};
    s.stack.stack = axes;
    s.stack.axes = 0;
    for (int i = 0; i < p->axes; i++) { /* what is broadcast is read once */
        const ptrdiff_t stride = of_b ? p->stack[i].b : p->stack[i].a;
        if (stride)
            axes[s.stack.axes++] = (cg_axis){.size = p->stack[i].size, .a = stride};
    }
    const cg_matrix m = of_b ? p->b : p->a;
    const ptrdiff_t rows = !m.row_stride ? 1 : of_b ? p->k : p->m;
    const ptrdiff_t cols = !m.col_stride ? 1 : of_b ? p->n : p->k;
    const bool along_rows = cg_runs_along_rows(&m, rows, cols);
    s.stack.a = along_rows ? m : cg_transposed(m);
    s.stack.m = along_rows ? rows : cols;
    s.stack.k = along_rows ? cols : rows;
    s.task_cols = cg_min(s.stack.k, TASK_ELEMENTS);
    s.task_rows = TASK_ELEMENTS / s.task_cols;
    s.tasks_down = cg_ceil_div(s.stack.m, s.task_rows);
    s.tasks_across = cg_ceil_div(s.stack.k, s.task_cols);
    const ptrdiff_t tasks = cg_count_members(&s.stack) * s.tasks_down * s.tasks_across;
    const cg_team team = {.threads = (int)cg_clamp(tasks / 4, 1, p->threads), .watch = p->watch};
    cg_for_each(team, tasks, scan_task, &s);
    return s.largest;
}
