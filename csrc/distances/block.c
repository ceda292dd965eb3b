/* Sends a block's points through the loop nest, and turns the sums into distances while they are
 * in cache. */
#include "distances/block.h"

#include "core/consumer.h"
#include "distances/points.h"
#include "drivers/drivers.h"
#include "pack/copy.h"

typedef struct {
    cg_consumer consumer;
    const cg_distance_plan *plan;
    char *scratch;
    ptrdiff_t top, left;
    cg_side x, y;
} block;

static char *place_of(const cg_distances *call, ptrdiff_t i, ptrdiff_t j) {
    const ptrdiff_t skipped = call->condensed ? i * (i + 1) / 2 : 0;
    return call->out + (i * call->n + j - skipped) * cg_size_of(call->out_type);
}

/* Sums that are dense become the distances from (i, j) on, which are dense too. Where a type
 * changes, they have to fit in a piece. */
static void finish_piece(const block *b, ptrdiff_t i, ptrdiff_t j, const char *sums, ptrdiff_t rows,
                         ptrdiff_t cols) {
    const cg_distance_plan *plan = b->plan;
    const cg_loops *loops = plan->machine->isa->loops;
    const cg_type sum = plan->sum, finished = plan->finished, out = plan->call->out_type;
    const ptrdiff_t count = rows * cols;
    char *to = place_of(plan->call, i, j);
    if (plan->finish == CG_AS_SUMMED) {
        if (sum == out)
            memcpy(to, sums, (size_t)(count * cg_size_of(out)));
        else
            loops->convert[sum][out](to, sums, count);
        return;
    }
    const bool sized = cg_needs_squares(plan);
    const char *own = b->scratch + (i - b->top) * cg_size_of(finished);
    const char *others = b->scratch + (j - b->left) * cg_size_of(finished);
    const cg_point_sizes sizes = {own + plan->x.squares, own + plan->x.lengths,
                                  others + plan->y.squares, others + plan->y.lengths,
                                  (double)plan->call->d};
    cg_piece before, after;
    if (sum != finished)
        loops->convert[sum][finished](before.bytes, sums, count);
    loops->distances[finished]->finish[plan->finish](finished == out ? to : after.bytes,
                                                     sum == finished ? sums : before.bytes, &sizes,
                                                     sized ? rows : 1, sized ? cols : count);
    if (finished != out)
        loops->convert[finished][out](to, after.bytes, count);
}

static void finish(cg_consumer *consumer, const cg_plan *unused, ptrdiff_t i, ptrdiff_t j,
                   ptrdiff_t rows, ptrdiff_t cols, cg_matrix sums) {
    (void)unused;
    const block *b = (const block *)consumer;
    const cg_distance_plan *plan = b->plan;
    const cg_distances *call = plan->call;
    const bool converts = plan->finish != CG_AS_SUMMED &&
                          (plan->sum != plan->finished || plan->finished != call->out_type);
    const ptrdiff_t room = converts ? CG_PIECE / (ptrdiff_t)sizeof(double) : rows * cols;
    const bool dense = cols == call->n && !call->condensed && cg_is_dense(&sums, rows, cols);
    const ptrdiff_t height = dense ? cg_max(cg_div(room, cols), 1) : 1;
    for (ptrdiff_t row = 0; row < rows; row += height)
        for (ptrdiff_t col = call->condensed ? cg_max(i + row - j, 0) : 0; col < cols; col += room)
            finish_piece(b, i + row, j + col,
                         sums.data + row * sums.row_stride + col * sums.col_stride,
                         cg_min(height, rows - row), cg_min(room, cols - col));
}

/* Completes a problem that has its operands and its output, and runs it. Fixed runs make a sum
 * depend on its two points alone, so the distances of a set to itself are symmetric. */
static void multiply(const block *b, cg_problem *p, bool goes_on) {
    static const double zero = 0;
    const cg_distance_plan *plan = b->plan;
    p->sum = p->scale = plan->sum;
    p->alpha = (cg_matrix){.data = (char *)cg_one(plan->sum), .type = plan->sum};
    p->beta = goes_on ? cg_one(plan->sum) : &zero;
    p->mode = CG_REPRODUCIBLE;
    p->may_round_twice = !plan->call->reproducible;
    p->threads = 1;
    p->watch = plan->call->watch;
    p->cold = plan->cold && (plan->form == CG_ITS_VALUES || plan->form == CG_ITS_BYTES);
    cg_run_within(p, plan->machine, b->scratch + plan->nest, CG_DISTANCE_SCRATCH - plan->nest);
}

/* The squares are distances from the origin, and so have the bits of a point's product with itself.
 */
static void add_to_squares(const block *b, const cg_side *side, cg_matrix words, ptrdiff_t k,
                           bool goes_on) {
    static const double origin = 0;
    const cg_type sum = b->plan->sum;
    cg_problem p = {.m = 1,
                    .n = side->count,
                    .k = k,
                    .a = {.data = (char *)&origin, .type = sum},
                    .b = words,
                    .out = cg_row_major(b->scratch + side->at->sums, sum, cg_size_of(sum)),
                    .operation = sum == CG_I32 ? CG_UNEQUAL_BITS : CG_SQUARED_DIFFERENCES};
    multiply(b, &p, goes_on);
}

static void finish_squares(const block *b, const cg_side *side) {
    const cg_distance_plan *plan = b->plan;
    const cg_loops *loops = plan->machine->isa->loops;
    char *squares = b->scratch + side->at->squares;
    cg_copy(loops, cg_row_major(squares, plan->finished, 0),
            cg_row_major(b->scratch + side->at->sums, plan->sum, 0), 1, side->count);
    if (plan->finish == CG_BY_LENGTHS)
        loops->distances[plan->finished]->finish[CG_BY_ROOT](
            b->scratch + side->at->lengths, squares, &(cg_point_sizes){0}, 1, side->count);
}

static cg_matrix prepare(const block *b, const cg_side *side, ptrdiff_t p, ptrdiff_t depth) {
    const cg_distance_plan *plan = b->plan;
    const cg_matrix words = cg_read_side(plan, side, p, depth, b->scratch);
    if (cg_needs_squares(plan)) {
        add_to_squares(b, side, words, cg_words_of_point(plan->form, depth), p > 0);
        if (p + depth >= plan->call->d)
            finish_squares(b, side);
    }
    return words;
}

void cg_compute_block(const cg_distance_plan *plan, ptrdiff_t index, char *scratch) {
    const cg_distances *call = plan->call;
    /* A triangle's blocks start at the diagonal, so that it crosses as few as can be. */
    const ptrdiff_t top = cg_div(index, plan->col_blocks) * plan->rows;
    const ptrdiff_t left =
        cg_mod(index, plan->col_blocks) * plan->cols + (call->condensed ? top : 0);
    if (left >= call->n)
        return;
    const ptrdiff_t rows = cg_min(plan->rows, call->m - top),
                    cols = cg_min(plan->cols, call->n - left);
    block b = {.consumer = {.take = finish, .reread_bytes = CG_DISTANCE_SCRATCH},
               .plan = plan,
               .scratch = scratch,
               .top = top,
               .left = left,
               .x = {cg_transposed(cg_from(call->x, top, 0)), rows, &plan->x},
               .y = {cg_from(call->y, 0, left), cols, &plan->y}};
    ptrdiff_t d = call->d;
    if (!d) { /* points without values are as far apart as zeros are */
        static const char zero = 0;
        b.x.points = b.y.points = (cg_matrix){.data = (char *)&zero, .type = CG_U8};
        d = 1;
    }
    const bool keeps_sums = plan->depth < d && !plan->direct;
    char *place = plan->direct ? place_of(call, top, left)
                  : keeps_sums ? scratch + plan->sums
                               : NULL;
    const cg_matrix sums =
        cg_row_major(place, plan->sum, (plan->direct ? call->n : cols) * cg_size_of(plan->sum));
    for (ptrdiff_t first = 0; first < d; first += plan->depth) {
        if (first && cg_cancelled(call->watch))
            return;
        const ptrdiff_t depth = cg_min(plan->depth, d - first);
        cg_problem p = {.m = rows,
                        .n = cols,
                        .k = cg_words_of_point(plan->form, depth),
                        .out = sums,
                        .consumer = place ? NULL : &b.consumer,
                        .first_row = top,
                        .first_col = left,
                        .triangle = call->condensed && left < top + rows ? CG_UPPER : CG_WHOLE,
                        .operation = plan->operation};
        p.a = cg_transposed(prepare(&b, &b.x, first, depth));
        p.b = prepare(&b, &b.y, first, depth);
        multiply(&b, &p, first > 0);
    }
    if (keeps_sums)
        finish(&b.consumer, NULL, top, left, rows, cols, sums);
}
