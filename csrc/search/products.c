/* Sends a search's points through the loop nest: from where they lie, or by way of a copy. */
#include "search/products.h"

#include "drivers/drivers.h"

ptrdiff_t cg_lay_out_searcher(cg_searcher *s, char *memory, const cg_search *search,
                              const cg_search_plan *plan, const cg_machine *machine) {
    *s = (cg_searcher){.search = search, .plan = plan, .machine = machine};
    const ptrdiff_t bytes = cg_lay_out_selection(&s->selection, memory, search, plan, machine->isa);
    if (memory) {
        s->staged = memory + bytes;
        s->nest = s->staged + plan->staged;
    }
    return bytes + plan->staged + plan->nest;
}

/* `points` is d by count. As rows of the product they need no transposition, and their products lie
 * as the filter wants them. */
static void multiply_points(cg_searcher *s, cg_matrix points, ptrdiff_t count, bool cold) {
    static const double zero = 0;
    cg_selection *selection = &s->selection;
    const bool across = selection->across;
    const cg_type type = selection->type;
    const ptrdiff_t n = across ? count : selection->count;
    const cg_problem p = {
        .m = across ? selection->count : count,
        .n = n,
        .k = s->search->d,
        .a = across ? selection->queries : cg_transposed(points),
        .b = across ? points : cg_transposed(selection->queries),
        .out = cg_row_major(NULL, type, n * cg_size_of(type)),
        .alpha = {.data = (char *)cg_one(type), .type = type},
        .beta = &zero,
        .sum = type,
        .scale = type,
        .threads = 1,
        .watch = s->search->watch,
        .consumer = &selection->consumer,
        .cold = cold,
    };
    cg_run_within(&p, s->machine, s->nest, s->plan->nest);
}

static bool can_measure_in_place(const cg_search *search, const cg_search_loops *loops) {
    const cg_type type = search->points.type;
    return cg_points_are_rows(search) && loops->squares[type] &&
           (cg_is_full_float(type) || search->d >= CG_SEARCH_PADDING);
}

/* Copies as many of `*count` points as there is room for into rows of `type`. */
static cg_matrix stage(const cg_searcher *s, cg_type type, ptrdiff_t first, ptrdiff_t *count) {
    const cg_matrix rows = cg_row_major(s->staged, type, s->search->d * cg_size_of(type));
    const ptrdiff_t room = s->plan->staged / rows.row_stride;
    *count = cg_min(*count, room);
    cg_read_points(&s->selection.collector.reranker, rows, first, *count);
    return rows;
}

/* Returns how many of the points it took. */
static ptrdiff_t search_some(cg_searcher *s, ptrdiff_t first, ptrdiff_t count) {
    const cg_search *search = s->search;
    cg_selection *selection = &s->selection;
    const bool kept =
        search->squares && !selection->centred && selection->type == cg_filter_type(search);
    const bool in_rows = cg_points_are_rows(search);
    cg_matrix points = cg_from(search->points, 0, first);
    selection->first_point = first;
    selection->squares =
        kept ? (char *)search->squares + first * cg_size_of(selection->type) : NULL;
    /* Panels are multiplied as they are while turning the products costs less than turning them. */
    selection->across = kept && !in_rows && selection->count <= search->d;
    const bool in_place =
        kept ? in_rows || selection->across
             : !selection->centred && can_measure_in_place(search, selection->loops);
    if (!in_place)
        points = cg_transposed(stage(s, selection->type, first, &count));
    if (!selection->across)
        selection->rows = cg_transposed(points);
    if (selection->centred)
        selection->loops->shift(points.data, points.col_stride, count, selection->centre,
                                search->d);
    multiply_points(s, points, count, in_place && s->plan->cold);
    return count;
}

static bool needs_more_precision(const cg_searcher *s) {
    const cg_selection *selection = &s->selection;
    const int64_t allowed = s->pairs / s->machine->arch->search.direct_share +
                            2 * selection->count * selection->collector.capacity;
    return selection->precision < CG_CENTRED_F64 && selection->collector.reranker.scored > allowed;
}

void cg_search_points(cg_searcher *s, ptrdiff_t first, ptrdiff_t count) {
    for (const ptrdiff_t end = first + count; first < end && !s->search->watch->cancelled;) {
        if (needs_more_precision(s)) {
            cg_raise_precision(&s->selection);
            s->points = s->pairs = s->selection.collector.reranker.scored = 0;
        }
        const ptrdiff_t trusted =
            cg_round_up(cg_max(s->points, s->machine->arch->search.first_points),
                        cg_max(s->search->points.panel_cols, 1));
        const ptrdiff_t taken = search_some(s, first, cg_min(end - first, trusted));
        first += taken;
        s->points += taken;
        s->pairs += taken * s->selection.count;
    }
}

void cg_aim_searcher(cg_searcher *s, const cg_search *search, ptrdiff_t k) {
    s->search = s->selection.collector.reranker.search = search;
    s->selection.collector.k = k;
    s->selection.collector.capacity = cg_capacity_for(k);
}

void cg_measure_points(const cg_searcher *s, ptrdiff_t first, ptrdiff_t count) {
    const cg_search *search = s->search;
    const cg_type type = cg_filter_type(search);
    const cg_search_loops *loops = cg_find_search_loops(s->machine->isa, type);
    for (const ptrdiff_t end = first + count; first < end; first += count) {
        count = end - first;
        const cg_matrix rows = can_measure_in_place(search, loops)
                                   ? cg_transposed(cg_from(search->points, 0, first))
                                   : stage(s, type, first, &count);
        loops->squares[rows.type]((char *)search->squares + first * cg_size_of(type), rows.data,
                                  rows.row_stride, count, search->d, NULL);
    }
}
