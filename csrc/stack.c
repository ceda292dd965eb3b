/* Walks the members of a stack, on several threads, and sends each down the job's path. */
#include "job.h"

enum {
    MIRROR_SIDE = 64,            /* a block and its image fit in L1 */
    BAND_ELEMENTS = 64 * CG_KIB, /* of a result that only the epilogue touches, per claim */
};

typedef struct {
    const cg_job *job;
    const cg_problem *p;
    char *workspace;
} walk;

/* Fills one band of rows, left of the diagonal, from the columns above it. */
static void mirror_band(void *argument, int seat, ptrdiff_t index) {
    (void)seat;
    const walk *w = argument;
    const cg_lines *lines = w->job->kernel->lines;
    const cg_matrix out = w->p->out;
    cg_matrix image = cg_transposed(out);
    image.conjugate = w->p->a.conjugate != w->p->b.conjugate;
    const ptrdiff_t top = (cg_ceil_div(w->p->m, MIRROR_SIDE) - 1 - index) * MIRROR_SIDE;
    const ptrdiff_t rows = cg_min(MIRROR_SIDE, w->p->m - top);
    for (ptrdiff_t j = 0; j < top; j += MIRROR_SIDE)
        cg_copy(lines, cg_from(out, top, j), cg_from(image, top, j), rows, MIRROR_SIDE);
    for (ptrdiff_t i = 1; i < rows; i++)
        cg_copy(lines, cg_from(out, top + i, top), cg_from(image, top + i, top), 1, i);
}

static void scale_band(void *argument, int seat, ptrdiff_t index) {
    (void)seat;
    const walk *w = argument;
    const ptrdiff_t rows = cg_ceil_div(BAND_ELEMENTS, w->p->n), top = index * rows;
    const cg_problem band = cg_window(w->p, top, 0, cg_min(rows, w->p->m - top), w->p->n);
    cg_settle(w->job->kernel->lines, &band, (cg_matrix){.data = NULL});
}

static void run_member(const cg_job *job, const cg_problem *p, char *workspace) {
    const cg_plan *plan = &job->plan;
    const cg_team team = cg_team_of(job, plan->span_threads * plan->threads);
    walk w = {job, p, workspace};
    if (job->route.path == CG_SCALE)
        cg_for_each(team, cg_ceil_div(p->m, cg_ceil_div(BAND_ELEMENTS, p->n)), scale_band, &w);
    else if (plan->span)
        cg_run_split(job, p, workspace);
    else
        cg_run_product(job, p, workspace + plan->member.products);
    if (job->route.gram)
        cg_for_each(team, cg_ceil_div(p->m, MIRROR_SIDE), mirror_band, &w);
}

static void run_members(void *argument, int seat, ptrdiff_t index) {
    const walk *w = argument;
    const cg_job *job = w->job;
    const cg_plan *plan = &job->plan;
    char *workspace = w->workspace + seat * plan->member.bytes;
    const ptrdiff_t end = cg_min((index + 1) * plan->grain, job->members);
    const ptrdiff_t inner = w->p->stack[w->p->axes - 1].size;
    for (ptrdiff_t i = index * plan->grain, count = 1; i < end; i += count) {
        const cg_problem member = cg_member(w->p, i);
        if (job->route.path == CG_SMALL) {
            count = cg_min(cg_min(plan->chunk, end - i), inner - i % inner);
            cg_run_small(job, &member, count, workspace);
        } else {
            run_member(job, &member, workspace);
        }
    }
}

void cg_run_stack(const cg_job *job, char *workspace) {
    walk w = {job, &job->problem, workspace};
    if (job->problem.axes)
        cg_for_each(cg_team_of(job, job->plan.member_threads),
                    cg_ceil_div(job->members, job->plan.grain), run_members, &w);
    else if (job->route.path == CG_SMALL)
        cg_run_small(job, &job->problem, 1, workspace);
    else
        run_member(job, &job->problem, workspace);
}
