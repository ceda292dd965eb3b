/* The packed loop nest, and how threads share it.
 *
 *   for each block of the result, mc by block_cols
 *     for each step of `depth` along k              a's rows wait in L3, packed on first use
 *       for each macro-tile: nc columns, some rows  b's block is packed into this thread's L2
 *         for each chunk of rows
 *           for each strip of mr rows               the strip stays in L1          (strips.c)
 *             for each panel of nr columns          the tile stays in registers    (the kernel)
 *
 * A task is one step of one macro-tile. Each thread has a range of neighbouring macro-tiles, whose
 * tasks it takes in order from a counter, and then goes on to the other ranges. So a part of the
 * result stays in one core's caches from step to step. Where cores share no cache, as on two dies
 * of an AMD processor, moving it would cost a tenth of the speed.
 *
 * A task's chunks are taken from the macro-tile's counter. There is no barrier: a task waits only
 * for earlier steps, and a thread that would wait takes chunks from the task in its way. So any
 * number of threads can join at any time, and a slow core holds up one chunk at most. */
#include "drivers/drivers.h"
#include "drivers/strips.h"
#include "drivers/triangle.h"
#include "output/epilogue.h"
#include "pack/panels.h"

/* Chunks claimed and finished so far, over all steps. */
typedef struct {
    _Alignas(CG_LINE) atomic_ptrdiff_t claimed;
    atomic_ptrdiff_t done;
    atomic_ptrdiff_t next_task; /* of the range that starts here */
} macro_tile;

typedef struct {
    const cg_plan *plan;
    const cg_problem *p;
    char *workspace;
    macro_tile *macro_tiles;
    bool triangle;
    ptrdiff_t diagonal; /* the block's first row, less its first column */
    ptrdiff_t steps, column_blocks, macro_count, chunks; /* chunks: of a macro-tile, in a step */
    ptrdiff_t ranges;                                    /* of neighbouring macro-tiles */
} nest;

typedef struct {
    ptrdiff_t step, macro;
    ptrdiff_t p, depth, j, cols;
} task;

static task task_at(const nest *n, ptrdiff_t step, ptrdiff_t macro) {
    const cg_plan *plan = n->plan;
    const ptrdiff_t p = step * plan->blocks.depth,
                    j = cg_mod(macro, n->column_blocks) * plan->blocks.nc;
    return (task){step, macro,
                  p,    cg_min(plan->blocks.depth, n->p->k - p),
                  j,    cg_min(plan->blocks.nc, n->p->n - j)};
}

static ptrdiff_t range_start(const nest *n, ptrdiff_t range) {
    return cg_div(range * n->macro_count, n->ranges);
}

/* The task that a thread is likely to take after this one. */
static task task_after(const nest *n, const task *t) {
    const ptrdiff_t range = cg_div((t->macro + 1) * n->ranges - 1, n->macro_count);
    const ptrdiff_t first = range_start(n, range), count = range_start(n, range + 1) - first;
    const ptrdiff_t index = t->macro - first + cg_div(n->plan->blocks.threads, n->ranges);
    return task_at(n, t->step + cg_div(index, count), first + cg_mod(index, count));
}

/* The first row of a task's `nth` chunk; m or more if the last macro-tiles have none left for it.
 * Those that run side by side start at different rows, so that each packs a different part of a. */
static ptrdiff_t chunk_start(const nest *n, const task *t, ptrdiff_t nth) {
    const cg_plan *plan = n->plan;
    const ptrdiff_t abreast = cg_min(n->column_blocks, plan->blocks.threads);
    const ptrdiff_t column = cg_mod(t->macro, n->column_blocks);
    const ptrdiff_t place = n->ranges > 1 ? cg_div((column + 1) * abreast - 1, n->column_blocks)
                                          : cg_mod(column, abreast);
    const ptrdiff_t shift = cg_div(place * n->chunks, abreast);
    return (cg_div(t->macro, n->column_blocks) * n->chunks + cg_mod(nth + shift, n->chunks)) *
           plan->blocks.chunk;
}

/* With several threads, two steps can be under way, and they use a's shared copies in turn. */
static ptrdiff_t shared_row(const nest *n, ptrdiff_t step, ptrdiff_t i) {
    return (n->plan->blocks.threads > 1 ? step % 2 * n->plan->blocks.mc : 0) + i;
}

static char *shared_a(const nest *n, ptrdiff_t step, ptrdiff_t i) {
    return n->workspace + n->plan->layout.product.a +
           shared_row(n, step, i) * n->plan->blocks.a_stride;
}

/* 2 step + 1 while a chunk is being packed for that step, and 2 step + 2 once it has been. */
static atomic_ptrdiff_t *stamp(const nest *n, ptrdiff_t step, ptrdiff_t i) {
    const cg_plan *plan = n->plan;
    return (atomic_ptrdiff_t *)(n->workspace + plan->layout.product.stamps) +
           cg_div(shared_row(n, step, i), plan->blocks.chunk);
}

/* Returns the packed rows, or NULL if the kernel reads a in place. */
static const char *pack_a(const nest *n, const task *t, const cg_matrix *a, ptrdiff_t i,
                          ptrdiff_t rows, char *scratch) {
    const cg_plan *plan = n->plan;
    if (plan->route.a == CG_IN_PLACE)
        return NULL;
    if (!plan->blocks.shares_a) {
        cg_pack_a(plan, scratch + plan->layout.thread.a, a, rows, t->depth);
        return scratch + plan->layout.thread.a;
    }
    char *packed = shared_a(n, t->step, i);
    atomic_ptrdiff_t *state = stamp(n, t->step, i);
    const ptrdiff_t packing = 2 * t->step + 1;
    ptrdiff_t seen = atomic_load(state);
    if (seen < packing && atomic_compare_exchange_strong(state, &seen, packing)) {
        cg_pack_a(plan, packed, a, rows, t->depth);
        atomic_store_explicit(state, packing + 1, memory_order_release);
    }
    for (int turns = 0; atomic_load(state) == packing;)
        cg_pause(&turns);
    return packed;
}

static const char *pack_b(const nest *n, const task *t, const cg_matrix *b, char *scratch) {
    const cg_plan *plan = n->plan;
    if (plan->route.b != CG_PACKED)
        return NULL;
    char *packed = scratch + plan->layout.thread.b;
    cg_pack_b(plan, packed, b, t->depth, t->cols);
    return packed;
}

static void expect_a(const nest *n, const task *t, ptrdiff_t nth, cg_lookahead *ahead) {
    const cg_plan *plan = n->plan;
    const ptrdiff_t i = chunk_start(n, t, nth), rows = cg_min(plan->blocks.chunk, n->p->m - i);
    if (rows <= 0)
        return;
    if (plan->blocks.shares_a &&
        atomic_load_explicit(stamp(n, t->step, i), memory_order_relaxed) > 2 * t->step) {
        const cg_kernel *kernel = plan->route.kernel;
        cg_expect(ahead, cg_row_major(shared_a(n, t->step, i), CG_U8, plan->blocks.a_stride), rows,
                  cg_line_bytes(kernel, &kernel->a, t->depth, plan->blocks.kc));
    } else {
        cg_expect(ahead, cg_from(n->p->a, i, t->p), rows, t->depth);
    }
}

/* During each chunk, the kernel fetches the next one's rows of a, and a share of the block of b
 * that this thread is likely to pack next. If another thread gets that block, it finds it in L3. */
static void look_ahead(const nest *n, const task *t, ptrdiff_t nth, cg_lookahead *ahead) {
    const task next = task_after(n, t);
    if (next.step < n->steps) {
        const cg_matrix b = cg_from(n->p->b, next.p, next.j);
        const bool by_rows = cg_runs_along_rows(&b, next.depth, next.cols);
        const ptrdiff_t lines = by_rows ? next.depth : next.cols;
        const ptrdiff_t from = cg_div(lines * nth, n->chunks),
                        count = cg_div(lines * (nth + 1), n->chunks) - from;
        if (count && by_rows)
            cg_expect(ahead, cg_from(b, from, 0), count, next.cols);
        else if (count)
            cg_expect(ahead, cg_from(b, 0, from), next.depth, count);
    }
    if (nth + 1 < n->chunks)
        expect_a(n, t, nth + 1, ahead);
    else if (next.step < n->steps)
        expect_a(n, &next, 0, ahead);
}

/* Whether these rows of the block have no element to compute in a task's columns. */
static bool is_skipped(const nest *n, const task *t, ptrdiff_t i, ptrdiff_t rows) {
    const ptrdiff_t diagonal = n->diagonal + i - t->j;
    return n->triangle && (n->p->triangle == CG_LOWER ? diagonal + rows <= 0 : diagonal >= t->cols);
}

static void multiply_chunk(const nest *n, const task *t, ptrdiff_t nth, cg_tiles *tiles,
                           char *scratch) {
    const cg_plan *plan = n->plan;
    const ptrdiff_t i = chunk_start(n, t, nth), rows = cg_min(plan->blocks.chunk, n->p->m - i);
    if (rows <= 0 || is_skipped(n, t, i, rows))
        return;
    const cg_matrix a = cg_from(n->p->a, i, t->p);
    cg_aim_a(plan, tiles, &a, pack_a(n, t, &a, i, rows, scratch));
    const cg_matrix c =
        plan->layout.thread.c
            ? cg_kernel_sums(plan, scratch + plan->layout.thread.c, plan->blocks.c_stride)
        : plan->layout.product.c
            ? cg_from(cg_kernel_sums(plan, n->workspace + plan->layout.product.c,
                                     plan->blocks.c_stride),
                      i, t->j)
            : cg_from(n->p->out, i, t->j);
    cg_aim_c(tiles, &c);
    tiles->cols = t->cols;
    tiles->ahead.left = tiles->ahead.region_count = 0;
    if (plan->blocks.look_ahead && !plan->blocks.interleave && plan->route.form != CG_FORM_DOT &&
        plan->route.form != CG_FORM_TALL) {
        look_ahead(n, t, nth, &tiles->ahead);
        cg_pace(plan, tiles, n->triangle ? cg_ceil_div(rows, 2) : rows, t->depth);
    }
    if (n->triangle)
        cg_multiply_triangle(plan, tiles, n->diagonal + i - t->j, rows, t->depth, t->step == 0);
    else
        cg_multiply_rows(plan, tiles, rows, t->depth, t->step == 0);
    if (t->step == n->steps - 1)
        cg_output_sums(plan, n->p, i, t->j, rows, t->cols, c);
}

/* Takes a task's chunks until none is left, provided that at least `worthwhile` are. */
static bool work_on(nest *n, ptrdiff_t step, ptrdiff_t macro, ptrdiff_t worthwhile, char *scratch) {
    macro_tile *own = &n->macro_tiles[macro];
    const ptrdiff_t start = step * n->chunks, end = start + n->chunks;
    if (end - atomic_load(&own->claimed) < worthwhile)
        return false;
    const task t = task_at(n, step, macro);
    const cg_matrix b = cg_from(n->p->b, t.p, t.j);
    cg_tiles tiles;
    cg_start_tiles(n->plan, &tiles);
    if (!is_skipped(n, &t, 0, n->p->m))
        cg_aim_b(n->plan, &tiles, &b, pack_b(n, &t, &b, scratch));
    for (ptrdiff_t claim = atomic_load(&own->claimed); claim < end;) {
        if (!atomic_compare_exchange_weak(&own->claimed, &claim, claim + 1))
            continue;
        multiply_chunk(n, &t, claim++ - start, &tiles, scratch);
        atomic_fetch_add(&own->done, 1);
        if (!n->plan->division.brief && cg_cancelled(n->plan->problem.watch))
            break;
    }
    return true;
}

/* Returns a macro-tile that must get further before this task may start, or -1: its own, for the
 * sums so far, or one that still reads the shared copy of a that this step will overwrite. */
static ptrdiff_t obstacle(const nest *n, ptrdiff_t step, ptrdiff_t macro) {
    if (atomic_load(&n->macro_tiles[macro].done) < step * n->chunks)
        return macro;
    const ptrdiff_t first = macro - cg_mod(macro, n->column_blocks);
    /* From the end, which a range's own thread reaches last. */
    for (ptrdiff_t other = first + n->column_blocks - 1;
         n->plan->blocks.shares_a && step > 1 && other >= first; other--)
        if (atomic_load(&n->macro_tiles[other].done) < (step - 1) * n->chunks)
            return other;
    return -1;
}

/* Joins a macro-tile's current task, if enough of it is left to repay packing b again. */
static bool help(nest *n, ptrdiff_t macro, char *scratch) {
    const ptrdiff_t step = atomic_load(&n->macro_tiles[macro].done) / n->chunks;
    return step < n->steps && obstacle(n, step, macro) < 0 &&
           work_on(n, step, macro, cg_min(n->plan->blocks.chunks_to_help, n->chunks), scratch);
}

static void take_range(nest *n, ptrdiff_t range, char *scratch) {
    cg_watch *watch = n->plan->problem.watch;
    const ptrdiff_t first = range_start(n, range), count = range_start(n, range + 1) - first;
    ptrdiff_t index;
    while (!watch->cancelled &&
           (index = atomic_fetch_add(&n->macro_tiles[first].next_task, 1)) < n->steps * count) {
        const ptrdiff_t step = cg_div(index, count), macro = first + cg_mod(index, count);
        int turns = 0;
        for (ptrdiff_t other; (other = obstacle(n, step, macro)) >= 0;) {
            if (cg_cancelled(watch))
                return;
            if (!help(n, other, scratch))
                cg_pause(&turns);
        }
        work_on(n, step, macro, 1, scratch);
    }
}

static void take_tasks(void *argument, int thread) {
    nest *n = argument;
    const cg_plan *plan = n->plan;
    char *scratch =
        n->workspace + plan->layout.product.threads + thread * plan->layout.thread.bytes;
    atomic_bool *cancelled = &n->plan->problem.watch->cancelled;
    for (ptrdiff_t i = 0; i < n->ranges; i++)
        take_range(n, cg_mod(thread + i, n->ranges), scratch);
    for (bool helped = plan->blocks.threads > 1; helped && !*cancelled;) {
        helped = false;
        for (ptrdiff_t i = 0; i < n->macro_count && !*cancelled; i++)
            helped |= help(n, (i + thread) % n->macro_count, scratch);
    }
}

static void run_block(const cg_plan *plan, const cg_problem *block, char *workspace) {
    nest n = {.plan = plan,
              .p = block,
              .workspace = workspace,
              .macro_tiles = (macro_tile *)(workspace + plan->layout.product.macro_tiles),
              .triangle = plan->division.triangle,
              .diagonal = block->first_row - block->first_col,
              .steps = cg_ceil_div(block->k, plan->blocks.depth),
              .column_blocks = cg_ceil_div(block->n, plan->blocks.nc),
              .chunks =
                  cg_ceil_div(cg_ceil_div(block->m, plan->blocks.chunk), plan->blocks.row_groups)};
    n.macro_count = n.column_blocks * plan->blocks.row_groups;
    /* A triangle's macro-tiles differ too much in work to be dealt out beforehand. */
    n.ranges = n.triangle ? 1 : cg_min(plan->blocks.threads, n.macro_count);
    memset(n.macro_tiles, 0, (size_t)n.macro_count * sizeof *n.macro_tiles);
    if (plan->blocks.shares_a)
        memset(workspace + plan->layout.product.stamps, 0,
               (size_t)(plan->layout.product.a - plan->layout.product.stamps));
    cg_parallel(cg_team_of(plan, plan->blocks.threads), take_tasks, &n);
}

void cg_run_blocked(const cg_plan *plan, const cg_problem *p, char *workspace) {
    if (p->m <= plan->blocks.mc && p->n <= plan->blocks.block_cols) {
        run_block(plan, p, workspace); /* a small product would notice the making of a window */
        return;
    }
    for (ptrdiff_t i = 0; i < p->m; i += plan->blocks.mc)
        for (ptrdiff_t j = 0; j < p->n && !plan->problem.watch->cancelled;
             j += plan->blocks.block_cols) {
            const cg_problem block = cg_window(p, i, j, cg_min(plan->blocks.mc, p->m - i),
                                               cg_min(plan->blocks.block_cols, p->n - j));
            run_block(plan, &block, workspace);
        }
}
