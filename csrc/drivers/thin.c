/* Products of a few rows with a large b, which is read once, in the order in which it lies.
 *
 * Walking down a panel of a row-major b would touch a new page at every step, so such a b passes by
 * in slabs of whole rows. The chains are the same as on the other paths, and give the same bits. */
#include "drivers/drivers.h"
#include "drivers/strips.h"
#include "output/epilogue.h"
#include "pack/panels.h"

typedef struct {
    const cg_plan *plan;
    const cg_problem *p;
    char *scratch;
} stream;

/* Feeds the kernel `count` slabs of `depth` words, from row `top` of b on. */
static void stream_slabs(const stream *s, cg_tiles *tiles, ptrdiff_t top, ptrdiff_t end,
                         ptrdiff_t j, ptrdiff_t count, ptrdiff_t depth, char *packed) {
    const cg_plan *plan = s->plan;
    const cg_kernel *kernel = plan->route.kernel;
    const ptrdiff_t rows = depth * kernel->group;
    tiles->k = depth;
    if (!packed) {
        const ptrdiff_t apart = plan->blocks.interleave ? count : 1,
                        advance = plan->blocks.interleave ? 1 : depth;
        tiles->b = cg_from(s->p->b, top, j).data;
        tiles->count = count;
        tiles->a_k = apart * kernel->word;
        tiles->b_k = apart * s->p->b.row_stride;
        tiles->a_next = advance * kernel->word;
        tiles->b_next = advance * s->p->b.row_stride;
        kernel->forms[CG_FORM_STREAM](tiles);
        tiles->a += count * depth * kernel->word;
        return;
    }
    tiles->b = packed;
    tiles->b_k = plan->blocks.b_stride;
    tiles->a_next = depth * kernel->word;
    tiles->b_next = depth * tiles->b_k;
    for (; count > 0; count -= tiles->count) {
        tiles->count = cg_min(plan->blocks.chunk, count);
        cg_pack_slab(kernel, packed, tiles->b_k, cg_from(s->p->b, top, j),
                     cg_min(tiles->count * rows, end - top), tiles->cols);
        kernel->forms[CG_FORM_STREAM](tiles);
        top += tiles->count * rows;
        tiles->a += tiles->count * tiles->a_next;
    }
}

/* These two take one run: rows `p` to `end` of b, for tiles->cols of its columns from j on. */

static void stream_run(const stream *s, cg_tiles *tiles, ptrdiff_t p, ptrdiff_t end, ptrdiff_t j,
                       char *scratch) {
    const cg_plan *plan = s->plan;
    const cg_kernel *kernel = plan->route.kernel;
    char *packed = plan->route.b == CG_PACKED ? scratch + plan->layout.thread.b : NULL;
    const ptrdiff_t words = cg_words(kernel, end - p), slabs = words / CG_SLAB;
    tiles->rows = s->p->m;
    tiles->carry = scratch + plan->layout.thread.carry;
    memset(tiles->carry, 0,
           (size_t)(tiles->rows * cg_round_up(tiles->cols, kernel->lanes) * kernel->word *
                    kernel->parts));
    stream_slabs(s, tiles, p, end, j, slabs, CG_SLAB, packed);
    if (words % CG_SLAB)
        stream_slabs(s, tiles, p + slabs * CG_SLAB * kernel->group, end, j, 1, words % CG_SLAB,
                     packed);
    tiles->a_k = kernel->word;
    tiles->update = p == 0 ? &plan->first : &plan->later;
    kernel->end_stream(tiles);
}

static void panel_run(const stream *s, cg_tiles *tiles, ptrdiff_t p, ptrdiff_t end, ptrdiff_t j) {
    const cg_plan *plan = s->plan;
    const cg_matrix b = cg_from(s->p->b, p, j);
    cg_aim_b(plan, tiles, &b, NULL);
    tiles->ahead.left = tiles->ahead.region_count = 0;
    const ptrdiff_t next_p = end == s->p->k ? 0 : end, next_j = next_p ? j : j + plan->blocks.nc;
    if (plan->blocks.look_ahead && next_j < s->p->n)
        cg_expect(&tiles->ahead, cg_from(s->p->b, next_p, next_j),
                  cg_min(plan->blocks.kc, s->p->k - next_p),
                  cg_min(plan->blocks.nc, s->p->n - next_j));
    cg_pace(plan, tiles, s->p->m, end - p);
    cg_multiply_rows(plan, tiles, s->p->m, end - p, p == 0);
}

static void multiply_columns(void *argument, int thread, ptrdiff_t index) {
    const stream *s = argument;
    const cg_plan *plan = s->plan;
    const cg_problem *p = s->p;
    const cg_kernel *kernel = plan->route.kernel;
    char *scratch = s->scratch + thread * plan->layout.thread.bytes;
    const ptrdiff_t left = index * plan->blocks.block_cols,
                    cols = cg_min(plan->blocks.block_cols, p->n - left);
    const cg_matrix c =
        plan->layout.thread.c
            ? cg_kernel_sums(plan, scratch + plan->layout.thread.c, plan->blocks.c_stride)
            : cg_from(p->out, 0, left);
    cg_tiles tiles;
    cg_start_tiles(plan, &tiles);
    for (ptrdiff_t front = 0; front < p->k; front += plan->blocks.depth) {
        const ptrdiff_t back = cg_min(front + plan->blocks.depth, p->k);
        const cg_matrix a = cg_from(p->a, 0, front);
        char *packed = plan->route.a == CG_PACKED ? scratch + plan->layout.thread.a : NULL;
        if (packed)
            cg_pack_a(plan, packed, &a, p->m, back - front);
        for (ptrdiff_t j = 0; j < cols; j += plan->blocks.nc)
            for (ptrdiff_t run = front; run < back; run += plan->blocks.kc) {
                const cg_matrix part = cg_from(c, 0, j);
                cg_aim_a(plan, &tiles, &a, packed);
                cg_aim_c(&tiles, &part);
                tiles.a += packed ? cg_line_bytes(kernel, &kernel->a, run - front, plan->blocks.kc)
                                  : (run - front) * tiles.a_k;
                tiles.cols = cg_min(plan->blocks.nc, cols - j);
                if (plan->route.form == CG_FORM_STREAM)
                    stream_run(s, &tiles, run, cg_min(run + plan->blocks.kc, back), left + j,
                               scratch);
                else
                    panel_run(s, &tiles, run, cg_min(run + plan->blocks.kc, back), left + j);
                if (j == 0 && !plan->division.brief && cg_cancelled(plan->problem.watch))
                    return;
            }
    }
    cg_output_sums(plan, p, 0, left, p->m, cols, c);
}

void cg_run_thin(const cg_plan *plan, const cg_problem *p, char *workspace) {
    stream s = {plan, p, workspace + plan->layout.product.threads};
    cg_for_each(cg_team_of(plan, plan->blocks.threads), cg_ceil_div(p->n, plan->blocks.block_cols),
                multiply_columns, &s);
}
