/* A product without memory of its own: it is halved until each part's workspace fits the reserve.
 * k is cut between runs, so mode "reproducible" keeps its bits. */
#include "drivers/drivers.h"
#include "runtime/arena.h"

enum { ROWS, COLS, TERMS, SIDES };

typedef struct {
    ptrdiff_t start[SIDES], size[SIDES];
} part;

/* Returns false if the part is too large. Apart from the recursion, which has to stay shallow. */
CG_NOINLINE bool run_part(const cg_problem *whole, const cg_machine *machine, const part *x) {
    cg_problem p = cg_window(whole, x->start[ROWS], x->start[COLS], x->size[ROWS], x->size[COLS]);
    p.a = cg_from(p.a, 0, x->start[TERMS]);
    p.b = cg_from(p.b, x->start[TERMS], 0);
    p.k = x->size[TERMS];
    p.beta = x->start[TERMS] ? cg_one(p.scale) : p.beta;
    cg_plan plan;
    cg_make_plan(&plan, &p, NULL, cg_bounds_of_types(&p), machine);
    if (plan.layout.bytes > CG_RESERVE_BYTES)
        return false;
    cg_run_stack(&plan, cg_hold_reserve());
    cg_release_reserve();
    return true;
}

static void run_halves(const cg_problem *whole, const cg_machine *machine, part x) {
    while (!run_part(whole, machine, &x)) {
        int side = x.size[ROWS] > x.size[COLS] ? ROWS : COLS;
        side = x.size[TERMS] > cg_max(x.size[side], CG_REPRODUCIBLE_RUN) ? TERMS : side;
        part half = x;
        half.size[side] = cg_round_down(x.size[side] / 2, side == TERMS ? CG_REPRODUCIBLE_RUN : 1);
        run_halves(whole, machine, half);
        x.start[side] += half.size[side];
        x.size[side] -= half.size[side];
    }
}

void cg_run_in_reserve(const cg_problem *p, const cg_machine *machine) {
    cg_watch unwatched = {0};
    for (ptrdiff_t i = 0; i < cg_count_members(p); i++) {
        cg_problem member = cg_member(p, i);
        member.threads = 1;
        member.watch = &unwatched;
        run_halves(&member, machine, (part){.size = {p->m, p->n, p->k}});
    }
}
