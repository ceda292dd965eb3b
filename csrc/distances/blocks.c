/* Shares the blocks of a matrix of distances among threads. */
#include "distances/blocks.h"

#include "distances/block.h"
#include "drivers/drivers.h"
#include "pack/copy.h"
#include "runtime/arena.h"

enum {
    SURVEYED_POINTS = 256, /* in one claim */
    POLLED_PIECES = 64,    /* between two looks at the clock */
};

typedef struct {
    const cg_distances *call;
    const cg_machine *machine;
    cg_distance_plan plan;
    char *workspace;
    cg_type surveyed; /* the type in which the survey reads the values */
    _Atomic uint32_t findings;
} job;

static cg_team team_of(const job *run) {
    return (cg_team){run->plan.threads, run->plan.brief, run->call->watch};
}

static void survey_points(job *run, ptrdiff_t index) {
    const cg_distances *call = run->call;
    const cg_loops *loops = run->machine->isa->loops;
    const ptrdiff_t of_x = cg_ceil_div(call->m, SURVEYED_POINTS);
    const ptrdiff_t first = (index < of_x ? index : index - of_x) * SURVEYED_POINTS;
    cg_matrix points = cg_from(index < of_x ? cg_transposed(call->x) : call->y, 0, first);
    ptrdiff_t rows = call->d,
              cols = cg_min(SURVEYED_POINTS, (index < of_x ? call->m : call->n) - first);
    if (!cg_runs_along_rows(&points, rows, cols)) {
        points = cg_transposed(points);
        rows = cols;
        cols = call->d;
    }
    const cg_type type = run->surveyed;
    const ptrdiff_t room = CG_PIECE / cg_size_of(type), width = cg_min(cols, room);
    uint32_t findings = run->findings;
    for (ptrdiff_t i = 0, pieces = 0; i < rows; i += room / width)
        for (ptrdiff_t j = 0; j < cols; j += width) {
            if (findings & CG_UNFIT ||
                (++pieces % POLLED_PIECES == 0 && cg_cancelled(call->watch))) {
                run->findings |= CG_UNFIT;
                return;
            }
            cg_piece buffer;
            const ptrdiff_t high = cg_min(room / width, rows - i), wide = cg_min(width, cols - j);
            findings |= loops->distances[type]->survey(
                cg_read(loops, &buffer, type, cg_from(points, i, j), high, wide), high * wide);
        }
    run->findings |= findings;
}

static void survey_later_points(void *argument, int thread, ptrdiff_t index) {
    (void)thread;
    survey_points(argument, index + 1);
}

static void compute_block(void *argument, int thread, ptrdiff_t index) {
    const job *run = argument;
    cg_compute_block(&run->plan, index, run->workspace + (ptrdiff_t)thread * CG_DISTANCE_SCRATCH);
}

static cg_status serve(void *argument) {
    job *run = argument;
    const cg_distances *call = run->call;
    const cg_survey survey = cg_useful_survey(call);
    run->plan = cg_plan_distances(call, run->machine, CG_UNFIT);
    if (survey) {
        run->surveyed = survey == CG_FOR_MODERATE_VALUES ? CG_F32 : CG_F64;
        run->findings = 0;
        survey_points(run, 0); /* which usually settles it, before any thread is called */
        if (!(run->findings & CG_UNFIT))
            cg_for_each(team_of(run),
                        cg_ceil_div(call->m, SURVEYED_POINTS) +
                            cg_ceil_div(call->n, SURVEYED_POINTS) - 1,
                        survey_later_points, run);
        run->plan = cg_plan_distances(call, run->machine, run->findings);
    }
    run->workspace = cg_borrow((ptrdiff_t)run->plan.threads * CG_DISTANCE_SCRATCH);
    if (!run->workspace)
        return CG_OUT_OF_MEMORY;
    cg_for_each(team_of(run), run->plan.row_blocks * run->plan.col_blocks, compute_block, run);
    cg_give_back(run->workspace);
    return call->watch->cancelled ? CG_INTERRUPTED : CG_OK;
}

cg_status cg_compute_distances(const cg_distances *call, const cg_machine *machine) {
    const cg_distances turned = cg_turned_for_speed(call);
    return cg_submit(serve, &(job){.call = &turned, .machine = machine}, call->watch, true);
}
