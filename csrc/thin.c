/* Products of a few rows with a large b, which is read once, in the order in which it lies.
 *
 * Walking down a panel of a row-major b would touch a new page at every step. So b passes by in
 * slabs of a few whole rows, and each tile's chains are put aside between slabs. They are the same
 * chains as on the other paths, and give the same bits. */
#include "job.h"

typedef struct {
    const cg_job *job;
    const cg_problem *p;
    char *seats;
} stream;

/* One run: rows `p` to `end` of b, for tiles->cols of its columns from j on. */
static void multiply_run(const stream *s, cg_tiles *tiles, ptrdiff_t p, ptrdiff_t end, ptrdiff_t j,
                         char *seat) {
    const cg_job *job = s->job;
    const cg_plan *plan = &job->plan;
    const char *a = tiles->a;
    for (ptrdiff_t top = p; top < end; top += plan->slab) {
        const ptrdiff_t rows = cg_min(plan->slab, end - top);
        const cg_matrix b = cg_from(s->p->b, top, j);
        char *packed = job->route.b == CG_PRIVATE ? seat + plan->seat.b : NULL;
        if (packed)
            cg_pack_panels(job->kernel, packed, plan->b_stride, b, rows, tiles->cols,
                           &job->b_terms);
        cg_aim_b(job, tiles, &b, packed);
        tiles->a = a + cg_words(job->kernel, top - p) * tiles->a_k;
        tiles->resume = top > p;
        tiles->suspend = top + rows < end;
        tiles->carry = plan->seat.carry ? seat + plan->seat.carry : NULL;
        tiles->ahead.left = 0;
        const bool wraps = top + rows == s->p->k;
        const ptrdiff_t next_top = wraps ? 0 : top + rows, next_j = wraps ? j + plan->nc : j;
        if (plan->look_ahead && next_j < s->p->n)
            cg_expect(&tiles->ahead, cg_from(s->p->b, next_top, next_j),
                      cg_min(plan->slab, s->p->k - next_top), cg_min(plan->nc, s->p->n - next_j),
                      &job->b_terms);
        cg_multiply_rows(job, tiles, s->p->m, rows, p == 0);
    }
}

static void multiply_columns(void *argument, int seat_index, ptrdiff_t index) {
    const stream *s = argument;
    const cg_job *job = s->job;
    const cg_plan *plan = &job->plan;
    const cg_problem *p = s->p;
    char *seat = s->seats ? s->seats + seat_index * plan->seat.bytes : NULL;
    const ptrdiff_t left = index * plan->block_cols, cols = cg_min(plan->block_cols, p->n - left);
    const cg_matrix c = plan->seat.c ? cg_scratch(job, seat + plan->seat.c, plan->c_stride)
                                     : cg_from(p->out, 0, left);
    cg_tiles tiles;
    cg_start_tiles(job, &tiles);
    for (ptrdiff_t front = 0; front < p->k; front += plan->depth) {
        const ptrdiff_t back = cg_min(front + plan->depth, p->k);
        const cg_matrix a = cg_from(p->a, 0, front);
        char *packed = job->route.a == CG_PRIVATE ? seat + plan->seat.a : NULL;
        if (packed)
            cg_pack_rows(job->kernel, packed, plan->a_stride, a, p->m, back - front, &job->a_terms);
        for (ptrdiff_t j = 0; j < cols; j += plan->nc)
            for (ptrdiff_t run = front; run < back; run += plan->kc) {
                const cg_matrix part = cg_from(c, 0, j);
                cg_aim_a(job, &tiles, &a, packed);
                cg_aim_c(&tiles, &part);
                tiles.a += cg_words(job->kernel, run - front) * tiles.a_k;
                tiles.cols = cg_min(plan->nc, cols - j);
                multiply_run(s, &tiles, run, cg_min(run + plan->kc, back), left + j, seat);
                if (j == 0 && !plan->brief && cg_cancelled(job->watch))
                    return;
            }
    }
    cg_conclude(job, p, 0, left, p->m, cols, c);
}

void cg_run_thin(const cg_job *job, const cg_problem *p, char *workspace) {
    stream s = {job, p, job->plan.seat.bytes ? workspace + job->plan.product.seats : NULL};
    cg_for_each(cg_team_of(job, job->plan.threads), cg_ceil_div(p->n, job->plan.block_cols),
                multiply_columns, &s);
}
