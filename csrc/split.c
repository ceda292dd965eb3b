/* Small results with a long k: spans of k are summed apart, in parallel, and added up in order. */
#include "job.h"

enum { FOLD_ELEMENTS = 64 * CG_KIB }; /* what a thread adds up at a time */

typedef struct {
    const cg_job *job;
    const cg_problem *p; /* one block of the result */
    cg_problem totals;   /* adds a span's sums to the running totals, which are its out */
    char *workspace;
    ptrdiff_t first, count; /* the spans in hand */
    ptrdiff_t fold_rows;
} batch;

static cg_matrix partial(const batch *b, ptrdiff_t index) {
    const cg_plan *plan = &b->job->plan;
    char *data = b->workspace + plan->member.partials + index * plan->member.partial_bytes;
    return cg_scratch(b->job, data, b->p->n * b->job->kernel->word);
}

static void sum_span(void *argument, int seat, ptrdiff_t index) {
    const batch *b = argument;
    const cg_plan *plan = &b->job->plan;
    const ptrdiff_t start = (b->first + index) * plan->span;
    cg_problem span = cg_plain_sums(b->p, partial(b, index), b->job->kernel->sum);
    span.a = cg_from(span.a, 0, start);
    span.b = cg_from(span.b, start, 0);
    span.k = cg_min(plan->span, span.k - start);
    cg_run_product(b->job, &span,
                   b->workspace + plan->member.products + seat * plan->product.bytes);
}

static void fold_rows(void *argument, int seat, ptrdiff_t index) {
    (void)seat;
    const batch *b = argument;
    const ptrdiff_t i = index * b->fold_rows;
    cg_problem rows = cg_window(&b->totals, i, 0, cg_min(b->fold_rows, b->p->m - i), b->p->n);
    for (ptrdiff_t span = 0; span < b->count; span++) {
        if (b->first + span > 0)
            rows.beta = cg_one(rows.scale);
        cg_settle(b->job->kernel->lines, &rows, cg_from(partial(b, span), i, 0));
    }
}

static void run_block(const cg_job *job, const cg_problem *p, char *workspace) {
    const cg_plan *plan = &job->plan;
    const cg_lines *lines = job->kernel->lines;
    const cg_matrix total =
        cg_row_major(workspace + plan->member.total, p->sum, p->n * cg_size_of(p->sum));
    batch b = {
        .job = job, .p = p, .totals = cg_plain_sums(p, total, p->sum), .workspace = workspace};
    /* Alpha applies span by span, except to integers that must be summed before they are floats. */
    const bool scale_as_we_go = p->sum == p->scale;
    if (scale_as_we_go) {
        b.totals.alpha = p->alpha;
        b.totals.beta = p->beta;
        if (!cg_equals(p->scale, p->beta, 0))
            cg_copy(lines, total, p->out, p->m, p->n);
    }
    const ptrdiff_t spans = cg_ceil_div(p->k, plan->span);
    for (; b.first < spans; b.first += b.count) {
        b.count = cg_min(plan->span_batch, spans - b.first);
        b.fold_rows = cg_ceil_div(FOLD_ELEMENTS, p->n * b.count);
        cg_for_each(cg_team_of(job, plan->span_threads), b.count, sum_span, &b);
        if (cg_cancelled(job->watch))
            return;
        cg_for_each(cg_team_of(job, plan->span_threads * plan->threads),
                    cg_ceil_div(p->m, b.fold_rows), fold_rows, &b);
    }
    (scale_as_we_go ? cg_finish : cg_settle)(lines, p, total);
}

void cg_run_split(const cg_job *job, const cg_problem *p, char *workspace) {
    const cg_plan *plan = &job->plan;
    for (ptrdiff_t i = 0; i < p->m; i += plan->span_rows)
        for (ptrdiff_t j = 0; j < p->n && !job->watch->cancelled; j += plan->span_cols) {
            const cg_problem block = cg_window(p, i, j, cg_min(plan->span_rows, p->m - i),
                                               cg_min(plan->span_cols, p->n - j));
            run_block(job, &block, workspace);
        }
}
