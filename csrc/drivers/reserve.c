/* Products in a workspace of a fixed size: the result is halved until each part's plan fits. k is
 * never cut, so any types and any epilogue will do, and mode "reproducible" keeps its bits. */
#include "drivers/drivers.h"
#include "runtime/arena.h"

typedef struct {
    const cg_problem *whole;
    const cg_machine *machine;
    char *workspace;
    ptrdiff_t bytes;
} room;

/* Returns false if the part is too large. It is not inlined, to keep the recursion's frames small.
 */
CG_NOINLINE bool run_part(const room *r, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows, ptrdiff_t cols) {
    const cg_problem p = cg_window(r->whole, i, j, rows, cols);
    cg_plan plan;
    cg_make_plan(&plan, &p, NULL, cg_bounds_of_types(&p), r->machine);
    if (plan.layout.bytes > r->bytes)
        return false;
    cg_run_stack(&plan, r->workspace);
    return true;
}

static void run_halves(const room *r, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows, ptrdiff_t cols) {
    if (run_part(r, i, j, rows, cols))
        return;
    const ptrdiff_t down = rows >= cols ? rows / 2 : 0, right = down ? 0 : cols / 2;
    run_halves(r, i, j, down ? down : rows, down ? cols : right);
    run_halves(r, i + down, j + right, rows - down, cols - right);
}

void cg_run_within(const cg_problem *p, const cg_machine *machine, char *workspace,
                   ptrdiff_t bytes) {
    if (run_part(&(room){p, machine, workspace, bytes}, 0, 0, p->m, p->n))
        return;
    /* With short runs a single element always fits, whatever the caches or a profile ask for. */
    cg_machine frugal = *machine;
    frugal.tuning[p->sum] = (cg_tuning){.kc = CG_REPRODUCIBLE_RUN};
    run_halves(&(room){p, &frugal, workspace, bytes}, 0, 0, p->m, p->n);
}

void cg_run_in_reserve(const cg_problem *p, const cg_machine *machine) {
    cg_watch unwatched = {0};
    for (ptrdiff_t i = 0; p->m && p->n && i < cg_count_members(p); i++) {
        cg_problem member = cg_member(p, i);
        member.threads = 1;
        member.watch = &unwatched;
        cg_run_within(&member, machine, cg_hold_reserve(), CG_RESERVE_BYTES);
        cg_release_reserve();
    }
}
