/* Sends a search's points through the loop nest, a batch at a time: from where they lie, from what
 * their part keeps, or by way of a copy. */
#include "search/products.h"

#include "drivers/drivers.h"
#include "kernels/registry.h"

typedef enum {
    SCORED,    /* directly, with no filter */
    COMPARED,  /* as floats or as bits */
    ROUNDED,   /* to bytes, on the way */
    KEPT,      /* in bytes, from an earlier search */
    STORED,    /* they are bytes */
    QUANTISED, /* a kernel multiplies their integers */
} method;

enum { WHOLE_STRIPS = 48 }; /* a batch of rounded points is a multiple of every kernel's rows */

/* Bytes share L2 with the queries, the sums, and what they are made from. */
static ptrdiff_t rounded_room(const cg_search *search, const cg_search_plan *plan) {
    const ptrdiff_t room = cg_clamp(plan->staged / 3 / search->d, 1, CG_BATCH_POINTS);
    return room > WHOLE_STRIPS ? cg_round_down(room, WHOLE_STRIPS) : room;
}

ptrdiff_t cg_lay_out_searcher(cg_searcher *s, char *memory, const cg_search *search,
                              const cg_search_plan *plan, const cg_machine *machine) {
    *s = (cg_searcher){.precision = plan->bytes ? CG_IN_BYTES : CG_UNCENTRED};
    ptrdiff_t used = cg_lay_out_selection(&s->selection, memory, search, plan, machine);
    if (plan->bytes)
        used += cg_lay_out_rounded(&s->rounded, memory ? memory + used : NULL,
                                   rounded_room(search, plan), search->d);
    s->indices = cg_carve(memory, &used, CG_BATCH_POINTS, sizeof(int64_t));
    s->staged = cg_carve(memory, &used, plan->staged, 1);
    s->nest = cg_carve(memory, &used, plan->nest, 1);
    return used;
}

/* `points` is d by count, or so many words by count. As rows of the product they need no
 * transposition, and their sums lie as the filter wants them. */
static cg_problem problem_for(cg_selection *s, cg_matrix points, cg_type sum, bool cold) {
    static const double zero = 0;
    const bool across = s->points.across;
    const ptrdiff_t count = s->points.batch.count, n = across ? count : s->count;
    return (cg_problem){
        .m = across ? s->count : count,
        .n = n,
        .k = cg_compared_width(s->search),
        .a = cg_transposed(across ? s->queries : points),
        .b = across ? points : s->queries,
        .out = cg_row_major(NULL, sum, n * cg_size_of(sum)),
        .alpha = {.data = (char *)cg_one(sum), .type = sum},
        .beta = &zero,
        .sum = sum,
        .scale = sum,
        .threads = 1,
        .watch = s->search->watch,
        .consumer = &s->consumer,
        .cold = cold && s->plan->cold,
        .operation = s->plan->operation,
    };
}

static void multiply(cg_searcher *s, cg_matrix points, cg_type sum, bool cold) {
    const cg_problem p = problem_for(&s->selection, points, sum, cold);
    cg_run_within(&p, s->selection.machine, s->nest, s->selection.plan->nest);
}

static void multiply_rounded(cg_searcher *s, const cg_rounded *rounded, ptrdiff_t at, bool cold) {
    cg_selection *selection = &s->selection;
    const cg_sides sides = cg_sides_from(rounded->sides, at);
    const cg_matrix rows = selection->points.rows = cg_from(rounded->rows, at, 0);
    selection->points.sides = &sides;
    if (!selection->filter.kernel) {
        multiply(s, cg_transposed(rows), CG_I32, cold);
    } else {
        const cg_matrix words = cg_row_major(rows.data, CG_I32, rows.row_stride);
        cg_problem p = problem_for(selection, cg_transposed(words), CG_I32, false);
        cg_machine in_runs = *selection->machine; /* k may be cut only between short runs */
        p.k = cg_ceil_div(p.k, 4);
        in_runs.tuning[CG_I32].kc =
            cg_min(cg_ceil_div(p.k, CG_SHORT_RUN / 4), CG_SHORT_RUNS) * (CG_SHORT_RUN / 4);
        cg_run_within(&p, &in_runs, s->nest, selection->plan->nest);
    }
    selection->points.sides = NULL;
}

static cg_matrix matrix_of(const cg_batch *batch) {
    return cg_from(batch->part->points, 0, batch->first - batch->part->first);
}

static const char *kept_squares(const cg_selection *s, const cg_batch *batch) {
    const cg_part *part = batch->part;
    if (!part->squares.data || batch->indices || s->centred ||
        s->type != cg_filter_type(s->search, part))
        return NULL;
    return part->squares.data + (batch->first - part->first) * cg_size_of(s->type);
}

static bool can_measure_in_place(const cg_search *search, const cg_part *part,
                                 const cg_typed_loops *loops) {
    const cg_type type = part->points.type;
    return cg_is_in_rows(part) && loops->squares[type] &&
           (cg_is_full_float(type) || search->d >= CG_SEARCH_PADDING);
}

static cg_matrix staged_rows(const cg_searcher *s, cg_type type) {
    return cg_row_major(s->staged, type, cg_compared_width(s->selection.search) * cg_size_of(type));
}

static ptrdiff_t staged_room(const cg_searcher *s, cg_type type) {
    return s->selection.plan->staged / staged_rows(s, type).row_stride;
}

/* Copies the batch in hand into rows, or as much of it as there is room for. */
static cg_matrix stage(cg_searcher *s, cg_type type) {
    cg_in_hand *points = &s->selection.points;
    points->batch.count = cg_min(points->batch.count, staged_room(s, type));
    points->rows = staged_rows(s, type);
    cg_read_batch(&s->selection.collector.reranker.reader, points->rows, staged_room(s, type),
                  &points->batch);
    return cg_transposed(points->rows);
}

/* Panels are multiplied as they are while turning the sums costs less than turning them. */
static bool is_across(const cg_selection *s, const cg_part *part) {
    return !cg_is_in_rows(part) && s->count <= s->search->d;
}

/* Takes the batch in hand as it lies if it can, and else in rows of `type`. */
static void compare(cg_searcher *s, cg_type type, cg_type sum) {
    cg_selection *selection = &s->selection;
    const cg_search *search = selection->search;
    cg_in_hand *points = &selection->points;
    const cg_part *part = points->batch.part;
    const bool needs_squares =
        !cg_is_distance(selection->plan->operation) || selection->filter.precision >= CG_CENTRED;
    points->squares = kept_squares(selection, &points->batch);
    const bool stays =
        !points->batch.indices && !selection->centred && cg_is_compared_in_place(search) &&
        (points->squares || !needs_squares || can_measure_in_place(search, part, selection->loops));
    points->across = stays && is_across(selection, part);
    const bool in_place = points->across || (stays && cg_is_in_rows(part));
    const cg_matrix matrix = in_place ? matrix_of(&points->batch) : stage(s, type);
    if (in_place && !points->across)
        points->rows = cg_transposed(matrix);
    if (selection->centred)
        selection->loops->shift(matrix.data, matrix.col_stride, points->batch.count,
                                selection->centre, search->d);
    multiply(s, matrix, sum, in_place);
}

static void compare_bits(cg_searcher *s) {
    cg_selection *selection = &s->selection;
    cg_in_hand *points = &selection->points;
    const cg_part *part = points->batch.part;
    const bool in_place =
        !points->batch.indices && cg_is_in_rows(part) && cg_is_compared_in_place(selection->search);
    if (in_place)
        points->rows =
            cg_row_major(cg_row_of(part, points->batch.first), CG_I32, part->points.col_stride);
    else
        stage(s, CG_I32);
    const ptrdiff_t queries = selection->count;
    if (queries > selection->machine->arch->search.lone_queries) {
        multiply(s, cg_transposed(points->rows), CG_I32, in_place);
        return;
    }
    const cg_matrix counts = cg_row_major(s->nest, CG_I32, queries * (ptrdiff_t)sizeof(int32_t));
    for (ptrdiff_t first = 0; first < points->batch.count; first += CG_FILTERED_POINTS) {
        const ptrdiff_t count = cg_min(CG_FILTERED_POINTS, points->batch.count - first);
        for (ptrdiff_t j = 0; j < queries; j++)
            selection->collector.reranker.loops->count_bits(
                cg_from(counts, 0, j).data, counts.row_stride,
                cg_from(selection->queries, 0, j).data, cg_from(points->rows, first, 0).data,
                points->rows.row_stride, count, cg_compared_width(selection->search));
        cg_select_sums(selection, first, count, counts);
    }
}

/* The kernel of mode "fast" for a quantised part, if there is one and nothing can overflow in it.
 */
static const cg_kernel *integer_kernel(const cg_selection *s, const cg_part *part) {
    const ptrdiff_t d = s->search->d;
    const cg_problem p = {
        .m = s->count, .n = part->n, .k = d, .b = part->points, .sum = CG_F32, .mode = CG_FAST};
    const cg_needs needs = {.use = CG_FASTER,
                            .sum = CG_F32,
                            .problem = &p,
                            .bounds = {sqrt(cg_rounding_of(CG_F32, d).huge), part->points.bound}};
    const cg_kernel *kernel = cg_find_kernel(s->machine, &needs);
    return kernel && kernel->a.encode && kernel->b.quantised_bits ? kernel : NULL;
}

/* COMPARED stands for none. A store in panels takes longer to round, so it stays as it is for more
 * queries. */
static method method_in_bytes(const cg_selection *s, const cg_part *part, bool gathered) {
    const ptrdiff_t few = s->machine->arch->search.stored_queries;
    const bool stays = s->count <= (cg_is_in_rows(part) ? few : 2 * few);
    const method rounded = s->plan->rounds ? ROUNDED : COMPARED;
    if (!cg_is_compared_in_place(s->search))
        return rounded;
    if (part->rounded.data)
        return KEPT;
    /* Stored bytes are too large for short sums, and unsigned ones are far from the origin. */
    if (cg_holds_bytes(part) && (stays || (part->points.type == CG_I8 && !s->plan->short_sums)))
        return STORED;
    if (!part->points.quantised || !part->squares.data || gathered || !is_across(s, part))
        return rounded;
    /* A kernel that has to widen the integers gains only while it waits for them. */
    const cg_kernel *kernel = integer_kernel(s, part);
    if (kernel && (kernel->group > 1 ? stays : 3 * s->count <= few))
        return QUANTISED;
    return s->count <= few ? COMPARED : rounded;
}

static method choose_method(const cg_searcher *s, const cg_part *part, bool gathered) {
    const cg_selection *selection = &s->selection;
    const cg_operation operation = selection->plan->operation;
    if (s->precision == CG_IN_BYTES)
        return method_in_bytes(selection, part, gathered);
    /* Differences have only a tile, in which one query leaves all other lanes idle. */
    const bool lone = cg_is_distance(operation) && operation != CG_UNEQUAL_BITS &&
                      selection->count == 1 && cg_is_in_rows(part) &&
                      selection->search->d >= selection->machine->arch->search.lone_width;
    return lone ? SCORED : COMPARED;
}

static cg_filter filter_for(const cg_searcher *s, const cg_part *part, method how) {
    const cg_selection *selection = &s->selection;
    const bool lone = selection->count <= selection->machine->arch->search.lone_queries;
    const cg_kernel *short_sums = lone ? NULL : selection->plan->short_sums;
    cg_rounded kept;
    switch (how) {
    case ROUNDED: return (cg_filter){CG_IN_BYTES, s->centre, short_sums, false};
    case KEPT:
        cg_lay_out_rounded(&kept, part->rounded.data, part->n, selection->search->d);
        return (cg_filter){CG_IN_BYTES, kept.centre->length ? kept.centre : NULL, short_sums,
                           false};
    case STORED: return (cg_filter){.precision = CG_IN_BYTES, .across = is_across(selection, part)};
    case QUANTISED: return (cg_filter){CG_IN_BYTES, NULL, integer_kernel(selection, part), true};
    default:
        return (cg_filter){.precision = s->precision == CG_IN_BYTES ? CG_UNCENTRED : s->precision};
    }
}

/* The most points that a gathered batch may have, so that all of them are taken. */
static ptrdiff_t room_for(const cg_searcher *s, method how) {
    const cg_selection *selection = &s->selection;
    if (how == ROUNDED || how == KEPT)
        return rounded_room(selection->search, selection->plan);
    return how == SCORED ? CG_BATCH_POINTS
                         : cg_min(staged_room(s, selection->type), CG_BATCH_POINTS);
}

/* Compares the batch in hand. If that is not gathered, it may be cut short. */
static void search_batch(cg_searcher *s, method how) {
    cg_selection *selection = &s->selection;
    cg_in_hand *points = &selection->points;
    cg_batch *batch = &points->batch;
    const cg_part *part = batch->part;
    cg_rounded kept;
    points->rounder = cg_rounder_for(selection, part, selection->filter.centre);
    switch (how) {
    case SCORED: cg_select_directly(selection, batch); break;
    case ROUNDED:
        batch->count = cg_min(batch->count, room_for(s, how));
        cg_round_points(selection, &s->rounded, 0, batch, &points->rounder, s->staged);
        multiply_rounded(s, &s->rounded, 0, false);
        break;
    case KEPT:
        cg_lay_out_rounded(&kept, part->rounded.data, part->n, selection->search->d);
        if (batch->indices)
            cg_gather_rounded(selection->collector.reranker.loops, &s->rounded, &kept, batch);
        multiply_rounded(s, batch->indices ? &s->rounded : &kept,
                         batch->indices ? 0 : batch->first - part->first, !batch->indices);
        break;
    case STORED: compare(s, part->points.type, CG_I32); break;
    default:
        if (selection->plan->operation == CG_UNEQUAL_BITS)
            compare_bits(s);
        else
            compare(s, selection->type, selection->type);
    }
}

/* Bytes start out with wide bounds and few points to set limits by, so they get some credit for the
 * pairs to come. A point that is not a row takes long to read, and all queries share what it saves.
 */
static bool is_too_coarse(const cg_searcher *s) {
    const cg_selection *selection = &s->selection;
    const cg_search_plan *plan = selection->plan;
    const cg_search_limits *limits = &selection->machine->arch->search;
    int64_t allowed = s->pairs / limits->direct_share;
    if (s->precision == CG_IN_BYTES)
        allowed = (allowed + selection->count * plan->kept / 16 / limits->direct_share) /
                  (plan->in_rows ? 1 : cg_min(selection->count, limits->column_reads));
    allowed += 2 * selection->count * cg_capacity_for(selection->collector.k);
    return s->precision < CG_CENTRED_F64 && selection->collector.reranker.scored > allowed;
}

/* Copying the points that a mask keeps pays if comparing the others would cost more. */
static bool is_worth_gathering(const cg_searcher *s, const cg_part *part, ptrdiff_t kept,
                               ptrdiff_t dropped) {
    const cg_selection *selection = &s->selection;
    const cg_search_limits *limits = &selection->machine->arch->search;
    const method how = choose_method(s, part, true);
    if (how == ROUNDED || how == SCORED)
        return true;
    if (how != KEPT && is_across(selection, part))
        kept *= limits->column_reads;
    return dropped * (selection->count + limits->reading_queries) > kept * limits->gather_queries;
}

static void search_part(cg_searcher *s, const cg_part *part, ptrdiff_t first, ptrdiff_t end,
                        ptrdiff_t step) {
    cg_selection *selection = &s->selection;
    const cg_search *search = selection->search;
    const ptrdiff_t kept = cg_count_kept(search, first, end), dropped = end - first - kept;
    while (kept && first < end && !cg_cancelled(search->watch)) {
        if (is_too_coarse(s)) {
            s->precision++;
            s->points = s->pairs = selection->collector.reranker.scored = 0;
        }
        const bool gathered = step > 1 || (dropped && is_worth_gathering(s, part, kept, dropped));
        const method how = choose_method(s, part, gathered);
        cg_use_filter(selection, filter_for(s, part, how));
        const ptrdiff_t trusted =
            cg_round_up(cg_max(s->points, selection->machine->arch->search.first_points),
                        cg_max(part->points.panel_cols, 1));
        cg_batch batch = {part, first, cg_min(end - first, trusted), NULL};
        if (gathered) {
            batch.count = cg_list_kept(search, s->indices, cg_min(trusted, room_for(s, how)), step,
                                       &first, end);
            batch.indices = s->indices;
            batch.first = batch.count ? *s->indices : first;
        }
        selection->points = (cg_in_hand){.batch = batch, .masked = dropped && !gathered};
        if (batch.count)
            search_batch(s, how);
        const ptrdiff_t taken = selection->points.batch.count;
        first += gathered ? 0 : taken;
        selection->seen += taken;
        s->points += taken;
        s->pairs += taken * selection->count;
    }
}

static void measure_part(cg_searcher *s, const cg_part *part, ptrdiff_t first, ptrdiff_t end,
                         ptrdiff_t step) {
    cg_selection *selection = &s->selection;
    const cg_search *search = selection->search;
    const cg_type type = cg_filter_type(search, part);
    const cg_typed_loops *loops = cg_loops_in(selection->collector.reranker.loops, type);
    const bool squares = part->squares.data && !part->squares.known;
    const bool rounded = part->rounded.data && !part->rounded.known;
    (void)step;
    for (cg_batch *batch = &selection->points.batch; (squares || rounded) && first < end;
         first += batch->count) {
        *batch = (cg_batch){part, first, end - first, NULL};
        /* The copy is a part in rows, so that rounding need not read the panels again. */
        const cg_part copy = {.points = stage(s, type), .first = first, .n = batch->count};
        if (squares)
            loops->squares[type](part->squares.data + (first - part->first) * cg_size_of(type),
                                 copy.points.data, copy.points.col_stride, copy.n, search->d, NULL);
        if (rounded) {
            cg_rounded kept;
            cg_lay_out_rounded(&kept, part->rounded.data, part->n, search->d);
            const cg_rounder how = cg_rounder_for(selection, part, kept.centre);
            cg_round_points(selection, &kept, first - part->first,
                            &(cg_batch){&copy, first, copy.n, NULL}, &how, s->nest);
        }
    }
}

/* The first point of a panel at or after `index`, or else the nearer end of the part. */
static ptrdiff_t aligned_in(const cg_part *part, ptrdiff_t index) {
    const ptrdiff_t within = cg_clamp(index - part->first, 0, part->n);
    return part->first + cg_min(cg_round_up(within, cg_max(part->points.panel_cols, 1)), part->n);
}

static void for_each_part(cg_searcher *s, ptrdiff_t first, ptrdiff_t end, ptrdiff_t step,
                          void (*work)(cg_searcher *, const cg_part *, ptrdiff_t, ptrdiff_t,
                                       ptrdiff_t)) {
    const cg_search *search = s->selection.search;
    const cg_part *last = cg_part_of(search, end - 1);
    for (const cg_part *part = cg_part_of(search, first); part <= last; part++)
        work(s, part, aligned_in(part, first), aligned_in(part, end), step);
}

void cg_search_points(cg_searcher *s, ptrdiff_t first, ptrdiff_t end, ptrdiff_t step) {
    for_each_part(s, first, end, step, search_part);
}

void cg_measure_points(cg_searcher *s, ptrdiff_t first, ptrdiff_t end) {
    for_each_part(s, first, end, 1, measure_part);
}
