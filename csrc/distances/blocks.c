/* Shares the blocks of a matrix of distances among threads. */
#include "distances/blocks.h"

#include "distances/block.h"
#include "drivers/drivers.h"
#include "pack/copy.h"
#include "runtime/arena.h"

enum { SCANNED_POINTS = 256 }; /* in one claim */

typedef struct {
    const cg_distances *call;
    const cg_machine *machine;
    cg_distance_plan plan;
    char *workspace;
    atomic_bool extreme; /* a value is not moderate */
} job;

static cg_team team_of(const job *run) {
    return (cg_team){run->plan.threads, run->plan.brief, run->call->watch};
}

static void scan_points(void *argument, int thread, ptrdiff_t index) {
    (void)thread;
    job *run = argument;
    const cg_distances *call = run->call;
    const cg_loops *loops = run->machine->isa->loops;
    const ptrdiff_t of_x = cg_ceil_div(call->m, SCANNED_POINTS);
    const ptrdiff_t first = (index < of_x ? index : index - of_x) * SCANNED_POINTS;
    cg_matrix points = cg_from(index < of_x ? cg_transposed(call->x) : call->y, 0, first);
    ptrdiff_t rows = call->d,
              cols = cg_min(SCANNED_POINTS, (index < of_x ? call->m : call->n) - first);
    if (!cg_runs_along_rows(&points, rows, cols)) {
        points = cg_transposed(points);
        rows = cols;
        cols = call->d;
    }
    const ptrdiff_t room = CG_PIECE / (ptrdiff_t)sizeof(float), width = cg_clamp(cols, 1, room);
    for (ptrdiff_t i = 0; i < rows && !run->extreme; i += room / width)
        for (ptrdiff_t j = 0; j < cols; j += width) {
            cg_piece buffer;
            const ptrdiff_t high = cg_min(room / width, rows - i), wide = cg_min(width, cols - j);
            const char *values = cg_read(loops, &buffer, CG_F32, cg_from(points, i, j), high, wide);
            if (!loops->distances[CG_F32]->are_moderate(values, high * wide))
                run->extreme = true;
        }
}

static void compute_block(void *argument, int thread, ptrdiff_t index) {
    const job *run = argument;
    cg_compute_block(&run->plan, index, run->workspace + (ptrdiff_t)thread * CG_DISTANCE_SCRATCH);
}

static cg_status serve(void *argument) {
    job *run = argument;
    const cg_distances *call = run->call;
    const bool hopeful = call->d && cg_gains_if_moderate(call);
    run->plan = cg_plan_distances(call, run->machine, hopeful);
    if (hopeful)
        cg_for_each(team_of(run),
                    cg_ceil_div(call->m, SCANNED_POINTS) + cg_ceil_div(call->n, SCANNED_POINTS),
                    scan_points, run);
    if (run->extreme)
        run->plan = cg_plan_distances(call, run->machine, false);
    run->workspace = cg_borrow((ptrdiff_t)run->plan.threads * CG_DISTANCE_SCRATCH);
    if (!run->workspace)
        return CG_OUT_OF_MEMORY;
    cg_for_each(team_of(run), run->plan.row_blocks * run->plan.col_blocks, compute_block, run);
    cg_give_back(run->workspace);
    return call->watch->cancelled ? CG_INTERRUPTED : CG_OK;
}

cg_status cg_compute_distances(const cg_distances *call, const cg_machine *machine) {
    return cg_submit(serve, &(job){.call = call, .machine = machine}, call->watch, true);
}
