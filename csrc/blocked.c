/* The packed loop nest, and how threads share it.
 *
 *   for each block of the result, mc by block_cols
 *     for each step of `depth` along k            a's rows wait in L3, packed on first use
 *       for each lane: nc columns, some rows      b's block is packed into this thread's L2
 *         for each chunk of rows
 *           for each strip of mr rows             the strip stays in L1           (strips.c)
 *             for each panel of nr columns        the tile stays in registers     (the kernel)
 *
 * A task is one step of one lane. Threads take tasks in order from a counter, and then their chunks
 * from the lane's counter. There is no barrier: a task waits only for earlier ones, which are all
 * under way, and a thread that would wait takes chunks from the task in its way. So any number of
 * threads can join at any time, and a slow core holds up one chunk at most. */
#include "job.h"

/* Chunks claimed and finished so far, over all steps. */
typedef struct {
    _Alignas(CG_LINE) atomic_ptrdiff_t claimed;
    atomic_ptrdiff_t done;
} lane;

typedef struct {
    const cg_job *job;
    const cg_problem *p;
    char *workspace;
    lane *lanes;
    bool triangle;
    ptrdiff_t diagonal; /* the block's first row, less its first column */
    ptrdiff_t steps, column_blocks, lane_count, chunks; /* chunks: of a lane, in a step */
    _Alignas(CG_LINE) atomic_ptrdiff_t next_task;
} nest;

typedef struct {
    ptrdiff_t step, lane;
    ptrdiff_t p, depth, j, cols;
} task;

static task task_at(const nest *n, ptrdiff_t step, ptrdiff_t lane_index) {
    const cg_plan *plan = &n->job->plan;
    const ptrdiff_t p = step * plan->depth, j = lane_index % n->column_blocks * plan->nc;
    return (task){
        step, lane_index, p, cg_min(plan->depth, n->p->k - p), j, cg_min(plan->nc, n->p->n - j)};
}

/* The first row of a task's `nth` chunk; m or more if the last lanes have none left for it. Lanes
 * that run side by side start at different rows, so that each packs a different part of a. */
static ptrdiff_t chunk_start(const nest *n, const task *t, ptrdiff_t nth) {
    const cg_plan *plan = &n->job->plan;
    const ptrdiff_t abreast = cg_min(n->column_blocks, plan->threads);
    const ptrdiff_t shift = t->lane % n->column_blocks % abreast * n->chunks / abreast;
    return (t->lane / n->column_blocks * n->chunks + (nth + shift) % n->chunks) * plan->chunk;
}

/* With several threads, two steps can be under way, and they use a's shared copies in turn. */
static ptrdiff_t shared_row(const nest *n, ptrdiff_t step, ptrdiff_t i) {
    return (n->job->plan.threads > 1 ? step % 2 * n->job->plan.mc : 0) + i;
}

static char *shared_a(const nest *n, ptrdiff_t step, ptrdiff_t i) {
    return n->workspace + n->job->plan.product.a + shared_row(n, step, i) * n->job->plan.a_stride;
}

/* 2 step + 1 while a chunk is being packed for that step, and 2 step + 2 once it has been. */
static atomic_ptrdiff_t *stamp(const nest *n, ptrdiff_t step, ptrdiff_t i) {
    const cg_plan *plan = &n->job->plan;
    return (atomic_ptrdiff_t *)(n->workspace + plan->product.stamps) +
           shared_row(n, step, i) / plan->chunk;
}

/* Returns the packed rows, or NULL if the kernel reads a in place. */
static const char *supply_a(const nest *n, const task *t, const cg_matrix *a, ptrdiff_t i,
                            ptrdiff_t rows, char *seat) {
    const cg_job *job = n->job;
    if (job->route.a == CG_IN_PLACE)
        return NULL;
    if (job->route.a == CG_PRIVATE) {
        cg_pack_rows(job->kernel, seat + job->plan.seat.a, job->plan.a_stride, *a, rows, t->depth);
        return seat + job->plan.seat.a;
    }
    char *packed = shared_a(n, t->step, i);
    atomic_ptrdiff_t *state = stamp(n, t->step, i);
    const ptrdiff_t packing = 2 * t->step + 1;
    ptrdiff_t seen = atomic_load(state);
    if (seen < packing && atomic_compare_exchange_strong(state, &seen, packing)) {
        cg_pack_rows(job->kernel, packed, job->plan.a_stride, *a, rows, t->depth);
        atomic_store_explicit(state, packing + 1, memory_order_release);
    }
    for (int turns = 0; atomic_load(state) == packing;)
        cg_pause(&turns);
    return packed;
}

static const char *supply_b(const nest *n, const task *t, const cg_matrix *b, char *seat) {
    const cg_job *job = n->job;
    if (job->route.b != CG_PRIVATE)
        return NULL;
    char *packed = seat + job->plan.seat.b;
    if (job->route.dot)
        cg_pack_rows(job->kernel, packed, job->plan.b_stride, cg_transposed(*b), t->cols, t->depth);
    else
        cg_pack_panels(job->kernel, packed, job->plan.b_stride, *b, t->depth, t->cols);
    return packed;
}

static void expect_a(const nest *n, const task *t, ptrdiff_t nth, cg_lookahead *ahead) {
    const cg_job *job = n->job;
    const ptrdiff_t i = chunk_start(n, t, nth), rows = cg_min(job->plan.chunk, n->p->m - i);
    if (rows <= 0)
        return;
    if (job->route.a == CG_SHARED &&
        atomic_load_explicit(stamp(n, t->step, i), memory_order_relaxed) > 2 * t->step) {
        const cg_matrix packed =
            cg_row_major(shared_a(n, t->step, i), job->kernel->sum, job->plan.a_stride);
        cg_expect(ahead, packed, rows, cg_words(job->kernel, t->depth));
    } else {
        cg_expect(ahead, cg_from(n->p->a, i, t->p), rows, t->depth);
    }
}

/* During each chunk, the kernel fetches the next one's rows of a. It also fetches a share of b's
 * block for the task that this thread gets next if all keep pace; else that still brings it to L3.
 */
static void look_ahead(const nest *n, const task *t, ptrdiff_t nth, cg_lookahead *ahead) {
    const ptrdiff_t index = t->step * n->lane_count + t->lane + n->job->plan.threads;
    const task next = task_at(n, index / n->lane_count, index % n->lane_count);
    if (next.step < n->steps) {
        const cg_matrix b = cg_from(n->p->b, next.p, next.j);
        const bool by_rows = cg_runs_along_rows(&b, next.depth, next.cols);
        const ptrdiff_t lines = by_rows ? next.depth : next.cols;
        const ptrdiff_t from = lines * nth / n->chunks,
                        count = lines * (nth + 1) / n->chunks - from;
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

/* Skips, strip by strip, the vectors that lie wholly below the diagonal. */
static void multiply_triangle(const nest *n, const task *t, cg_tiles *tiles, ptrdiff_t i,
                              ptrdiff_t rows) {
    const cg_job *job = n->job;
    const ptrdiff_t nr = job->kernel->nr, lanes = job->kernel->lanes;
    const ptrdiff_t unit = nr > 2 * lanes ? lanes : nr; /* half of a narrow tile is no faster */
    const char *a = tiles->a, *b = tiles->b;
    char *c = tiles->c;
    for (ptrdiff_t top = 0, high; top < rows; top += high) {
        const ptrdiff_t below = n->diagonal + i + top - t->j;
        if (below >= t->cols)
            break;
        ptrdiff_t j = cg_max(below, 0) / unit * unit;
        high = cg_min(cg_round_up(j + unit - below, job->plan.mr), rows - top);
        for (; j < t->cols; j += tiles->cols) { /* the rest of a panel, and then the others */
            tiles->a = a + top * tiles->a_row;
            tiles->b = b + j / nr * tiles->b_panel + j % nr * job->kernel->word;
            tiles->c = c + top * tiles->c_row + j * tiles->c_col;
            tiles->cols = j % nr ? cg_min(nr - j % nr, t->cols - j) : t->cols - j;
            cg_multiply_rows(job, tiles, high, t->depth, t->step == 0);
        }
    }
    tiles->b = b;
}

static void multiply_chunk(const nest *n, const task *t, ptrdiff_t nth, cg_tiles *tiles,
                           char *seat) {
    const cg_job *job = n->job;
    const cg_plan *plan = &job->plan;
    const ptrdiff_t i = chunk_start(n, t, nth), rows = cg_min(plan->chunk, n->p->m - i);
    if (rows <= 0 || (n->triangle && n->diagonal + i >= t->j + t->cols))
        return;
    const cg_matrix a = cg_from(n->p->a, i, t->p);
    cg_aim_a(job, tiles, &a, supply_a(n, t, &a, i, rows, seat));
    const cg_matrix c =
        plan->seat.c ? cg_scratch(job, seat + plan->seat.c, plan->c_stride)
        : plan->product.c
            ? cg_from(cg_scratch(job, n->workspace + plan->product.c, plan->c_stride), i, t->j)
            : cg_from(n->p->out, i, t->j);
    cg_aim_c(tiles, &c);
    tiles->cols = t->cols;
    tiles->ahead.left = tiles->ahead.region_count = 0;
    if (plan->look_ahead && !plan->interleave && !job->route.dot) {
        look_ahead(n, t, nth, &tiles->ahead);
        cg_pace(job, tiles, n->triangle ? cg_ceil_div(rows, 2) : rows, t->depth);
    }
    if (n->triangle)
        multiply_triangle(n, t, tiles, i, rows);
    else
        cg_multiply_rows(job, tiles, rows, t->depth, t->step == 0);
    if (t->step == n->steps - 1)
        cg_conclude(job, n->p, i, t->j, rows, t->cols, c);
}

/* Takes a task's chunks until none is left, provided that at least `worthwhile` are. */
static bool work_on(nest *n, ptrdiff_t step, ptrdiff_t lane_index, ptrdiff_t worthwhile,
                    char *seat) {
    lane *own = &n->lanes[lane_index];
    const ptrdiff_t start = step * n->chunks, end = start + n->chunks;
    if (end - atomic_load(&own->claimed) < worthwhile)
        return false;
    const task t = task_at(n, step, lane_index);
    const cg_matrix b = cg_from(n->p->b, t.p, t.j);
    cg_tiles tiles;
    cg_start_tiles(n->job, &tiles);
    cg_aim_b(n->job, &tiles, &b, supply_b(n, &t, &b, seat));
    for (ptrdiff_t claim = atomic_load(&own->claimed); claim < end;) {
        if (!atomic_compare_exchange_weak(&own->claimed, &claim, claim + 1))
            continue;
        multiply_chunk(n, &t, claim++ - start, &tiles, seat);
        atomic_fetch_add(&own->done, 1);
        if (!n->job->plan.brief && cg_cancelled(n->job->watch))
            break;
    }
    return true;
}

/* Returns a lane that must get further before this task may start, or -1: its own, for the sums so
 * far, or one that still reads the shared copy of a that this step will overwrite. */
static ptrdiff_t obstacle(const nest *n, ptrdiff_t step, ptrdiff_t lane_index) {
    if (atomic_load(&n->lanes[lane_index].done) < step * n->chunks)
        return lane_index;
    const ptrdiff_t first = lane_index - lane_index % n->column_blocks;
    for (ptrdiff_t other = first;
         n->job->route.a == CG_SHARED && step > 1 && other < first + n->column_blocks; other++)
        if (atomic_load(&n->lanes[other].done) < (step - 1) * n->chunks)
            return other;
    return -1;
}

/* Joins a lane's current task, if enough of it is left to repay packing b again. */
static bool help(nest *n, ptrdiff_t lane_index, char *seat) {
    enum { ROWS_FOR_A_PACK = 48 };
    const ptrdiff_t step = atomic_load(&n->lanes[lane_index].done) / n->chunks;
    const ptrdiff_t worthwhile =
        n->job->route.b == CG_PRIVATE ? cg_ceil_div(ROWS_FOR_A_PACK, n->job->plan.chunk) : 1;
    return step < n->steps && obstacle(n, step, lane_index) < 0 &&
           work_on(n, step, lane_index, worthwhile, seat);
}

static void take_tasks(void *argument, int seat_index) {
    nest *n = argument;
    const cg_plan *plan = &n->job->plan;
    char *seat = n->workspace + plan->product.seats + seat_index * plan->seat.bytes;
    atomic_bool *cancelled = &n->job->watch->cancelled;
    ptrdiff_t index;
    while (!*cancelled && (index = atomic_fetch_add(&n->next_task, 1)) < n->steps * n->lane_count) {
        const ptrdiff_t step = index / n->lane_count, lane_index = index % n->lane_count;
        int turns = 0;
        for (ptrdiff_t other; (other = obstacle(n, step, lane_index)) >= 0;) {
            if (cg_cancelled(n->job->watch))
                return;
            if (!help(n, other, seat))
                cg_pause(&turns);
        }
        work_on(n, step, lane_index, 1, seat);
    }
    for (bool helped = plan->threads > 1; helped && !*cancelled;) {
        helped = false;
        for (ptrdiff_t i = 0; i < n->lane_count && !*cancelled; i++)
            helped |= help(n, (i + seat_index) % n->lane_count, seat);
    }
}

static void run_block(const cg_job *job, const cg_problem *block, ptrdiff_t diagonal,
                      char *workspace) {
    const cg_plan *plan = &job->plan;
    nest n = {.job = job,
              .p = block,
              .workspace = workspace,
              .lanes = (lane *)(workspace + plan->product.lanes),
              .triangle = job->route.gram,
              .diagonal = diagonal,
              .steps = cg_ceil_div(block->k, plan->depth),
              .column_blocks = cg_ceil_div(block->n, plan->nc),
              .chunks = cg_ceil_div(cg_ceil_div(block->m, plan->chunk), plan->row_groups)};
    n.lane_count = n.column_blocks * plan->row_groups;
    memset(n.lanes, 0, (size_t)n.lane_count * sizeof *n.lanes);
    if (job->route.a == CG_SHARED)
        memset(workspace + plan->product.stamps, 0,
               (size_t)(plan->product.a - plan->product.stamps));
    cg_parallel(cg_team_of(job, plan->threads), take_tasks, &n);
}

void cg_run_blocked(const cg_job *job, const cg_problem *p, char *workspace) {
    const cg_plan *plan = &job->plan;
    for (ptrdiff_t i = 0; i < p->m; i += plan->mc)
        for (ptrdiff_t j = 0; j < p->n && !job->watch->cancelled; j += plan->block_cols) {
            const cg_problem block =
                cg_window(p, i, j, cg_min(plan->mc, p->m - i), cg_min(plan->block_cols, p->n - j));
            run_block(job, &block, i - j, workspace);
        }
}
