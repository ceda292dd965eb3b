/* Walks the members of a stack, on several threads, and sends each down the plan's path. */
#include "drivers/drivers.h"
#include "output/epilogue.h"

enum {
    MIRROR_SIDE = 64,            /* a block and its image fit in L1 */
    BAND_ELEMENTS = 64 * CG_KIB, /* of a result that only the epilogue touches, per claim */
};

typedef struct {
    const cg_plan *plan;
    const cg_problem *p;
    char *workspace;
} walk;

/* Fills one band of rows, left of the diagonal, from the columns above it. */
static void mirror_band(void *argument, int thread, ptrdiff_t index) {
    (void)thread;
    const walk *w = argument;
    const cg_loops *loops = w->plan->route.kernel->loops;
    const cg_matrix out = w->p->out;
    cg_matrix image = cg_transposed(out);
    image.conjugate = w->p->a.conjugate != w->p->b.conjugate;
    const ptrdiff_t top = (cg_ceil_div(w->p->m, MIRROR_SIDE) - 1 - index) * MIRROR_SIDE;
    const ptrdiff_t rows = cg_min(MIRROR_SIDE, w->p->m - top);
    for (ptrdiff_t j = 0; j < top; j += MIRROR_SIDE)
        cg_copy(loops, cg_from(out, top, j), cg_from(image, top, j), rows, MIRROR_SIDE);
    for (ptrdiff_t i = 1; i < rows; i++)
        cg_copy(loops, cg_from(out, top + i, top), cg_from(image, top + i, top), 1, i);
    /* Three real products leave rounding errors where four cancel: a Hermitian diagonal is real. */
    const ptrdiff_t part = cg_size_of(out.type) / 2;
    const cg_kernel *kernel = w->plan->route.kernel;
    const bool inexact = image.conjugate && kernel->needs_full_lines && cg_is_complex(kernel->sum);
    for (ptrdiff_t i = 0; inexact && i < rows; i++)
        memset(cg_from(out, top + i, top + i).data + part, 0, (size_t)part);
}

static void scale_band(void *argument, int thread, ptrdiff_t index) {
    (void)thread;
    const walk *w = argument;
    const ptrdiff_t rows = cg_ceil_div(BAND_ELEMENTS, w->p->n), top = index * rows;
    const cg_problem band = cg_window(w->p, top, 0, cg_min(rows, w->p->m - top), w->p->n);
    cg_epilogue(w->plan->route.kernel->loops, &band, (cg_matrix){.data = NULL});
}

/* For a k that would overflow the kernel's sums: the epilogue widens each slice, and adds it to
 * out. */
CG_NOINLINE void add_slices(const cg_plan *plan, const cg_problem *p, char *workspace) {
    for (ptrdiff_t first = 0; first < p->k && !plan->problem.watch->cancelled;
         first += plan->division.k) {
        cg_problem slice = cg_slice(p, first, cg_min(plan->division.k, p->k - first));
        if (first) {
            slice.beta = cg_one(p->scale);
            slice.bias.data = NULL;
        }
        cg_run_product(plan, &slice, workspace);
    }
}

static void run_member(const cg_plan *plan, const cg_problem *p, char *workspace) {
    const cg_team team = cg_team_of(plan, plan->division.slice_threads * plan->blocks.threads);
    walk w = {plan, p, workspace};
    if (plan->route.path == CG_SCALE)
        cg_for_each(team, cg_ceil_div(p->m, cg_ceil_div(BAND_ELEMENTS, p->n)), scale_band, &w);
    else if (plan->division.slice)
        cg_run_split(plan, p, workspace);
    else if (plan->division.k < p->k)
        add_slices(plan, p, workspace + plan->layout.member.products);
    else
        cg_run_product(plan, p, workspace + plan->layout.member.products);
    if (plan->division.triangle && !p->triangle)
        cg_for_each(team, cg_ceil_div(p->m, MIRROR_SIDE), mirror_band, &w);
}

static void run_members(void *argument, int thread, ptrdiff_t index) {
    const walk *w = argument;
    const cg_plan *plan = w->plan;
    char *workspace = w->workspace + thread * plan->layout.member.bytes;
    const ptrdiff_t end = cg_min((index + 1) * plan->division.grain, plan->division.members);
    const ptrdiff_t inner = w->p->stack[w->p->axes - 1].size;
    for (ptrdiff_t i = index * plan->division.grain, count = 1; i < end; i += count) {
        const cg_problem member = cg_member(w->p, i);
        if (plan->route.path == CG_SMALL) {
            count = cg_min(cg_min(plan->blocks.chunk, end - i), inner - i % inner);
            (plan->route.form == CG_FORM_ACROSS ? cg_run_across : cg_run_small)(plan, &member,
                                                                                count, workspace);
        } else {
            run_member(plan, &member, workspace);
        }
    }
}

void cg_run_stack(const cg_plan *plan, char *workspace) {
    walk w = {plan, &plan->problem, workspace};
    if (plan->problem.axes)
        cg_for_each(cg_team_of(plan, plan->division.member_threads),
                    cg_ceil_div(plan->division.members, plan->division.grain), run_members, &w);
    else if (plan->route.path == CG_SMALL)
        cg_run_small(plan, &plan->problem, 1, workspace);
    else
        run_member(plan, &plan->problem, workspace);
}
