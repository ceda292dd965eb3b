/* Split-k, for small results: slices of k are summed apart, in parallel, and added up in order. */
#include "drivers/drivers.h"
#include "output/epilogue.h"

enum { FOLD_ELEMENTS = 64 * CG_KIB }; /* what a thread adds up at a time */

typedef struct {
    const cg_plan *plan;
    const cg_problem *p; /* one block of the result */
    cg_problem totals;   /* adds a slice's sums to the running totals, which are its out */
    char *workspace;
    ptrdiff_t first, count; /* the slices in hand */
    ptrdiff_t fold_rows;
} batch;

static cg_matrix partial(const batch *b, ptrdiff_t index) {
    const cg_plan *plan = b->plan;
    char *data = b->workspace + plan->layout.member.partials +
                 index * cg_partial_bytes(&plan->division, plan->route.kernel);
    return cg_kernel_sums(b->plan, data, b->p->n * b->plan->route.kernel->word);
}

static void sum_slice(void *argument, int thread, ptrdiff_t index) {
    const batch *b = argument;
    const cg_plan *plan = b->plan;
    const ptrdiff_t start = (b->first + index) * plan->division.slice;
    const cg_problem terms = cg_slice(b->p, start, cg_min(plan->division.slice, b->p->k - start));
    const cg_problem slice = cg_plain_sums(&terms, partial(b, index), plan->route.kernel->sum);
    cg_run_product(b->plan, &slice,
                   b->workspace + plan->layout.member.products +
                       thread * plan->layout.product.bytes);
}

static void fold_rows(void *argument, int thread, ptrdiff_t index) {
    (void)thread;
    const batch *b = argument;
    const ptrdiff_t i = index * b->fold_rows;
    cg_problem rows = cg_window(&b->totals, i, 0, cg_min(b->fold_rows, b->p->m - i), b->p->n);
    for (ptrdiff_t slice = 0; slice < b->count; slice++) {
        if (b->first + slice > 0)
            rows.beta = cg_one(rows.scale);
        cg_epilogue(b->plan->route.kernel->loops, &rows, cg_from(partial(b, slice), i, 0));
    }
}

static void run_block(const cg_plan *plan, const cg_problem *p, char *workspace) {
    const cg_loops *loops = plan->route.kernel->loops;
    const cg_matrix total =
        cg_row_major(workspace + plan->layout.member.total, p->sum, p->n * cg_size_of(p->sum));
    batch b = {
        .plan = plan, .p = p, .totals = cg_plain_sums(p, total, p->sum), .workspace = workspace};
    /* Mode "reproducible" applies alpha to each run; the others apply it once, to the whole sum. */
    const bool scale_as_we_go = cg_has_fixed_runs(p);
    if (scale_as_we_go) {
        b.totals.alpha = p->alpha;
        b.totals.alpha_by_member = p->alpha_by_member;
        b.totals.beta = p->beta;
        if (!cg_equals(p->scale, p->beta, 0))
            cg_epilogue_of_scaled(loops, &b.totals,
                                  p->out); /* a copy, of the triangle alone if there is one */
    }
    const ptrdiff_t slices = cg_ceil_div(p->k, plan->division.slice);
    for (; b.first < slices; b.first += b.count) {
        b.count = cg_min(plan->division.slice_batch, slices - b.first);
        b.fold_rows = cg_ceil_div(FOLD_ELEMENTS, p->n * b.count);
        cg_for_each(cg_team_of(plan, plan->division.slice_threads), b.count, sum_slice, &b);
        if (cg_cancelled(plan->problem.watch))
            return;
        cg_for_each(cg_team_of(plan, plan->division.slice_threads * plan->blocks.threads),
                    cg_ceil_div(p->m, b.fold_rows), fold_rows, &b);
    }
    (scale_as_we_go ? cg_epilogue_of_scaled : cg_epilogue)(loops, p, total);
}

void cg_run_split(const cg_plan *plan, const cg_problem *p, char *workspace) {
    for (ptrdiff_t i = 0; i < p->m; i += plan->division.m)
        for (ptrdiff_t j = 0; j < p->n && !plan->problem.watch->cancelled; j += plan->division.n) {
            const cg_problem block = cg_window(p, i, j, cg_min(plan->division.m, p->m - i),
                                               cg_min(plan->division.n, p->n - j));
            run_block(plan, &block, workspace);
        }
}
