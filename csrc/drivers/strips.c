/* The innermost loops around a kernel: strips of rows, and runs along k. */
#include "drivers/strips.h"

/* The cache lines that a kernel prefetches from each stream at a time. Fewer would only interrupt
 * its loop more often, and more would fill the miss queue. */
enum { LEAST_RATE = 2, MOST_RATE = 4 };

cg_tiles_fn *cg_kernel_entry(const cg_plan *plan) {
    const cg_route *route = &plan->route;
    cg_tiles_fn *const *dots = route->kernel->widening_dots;
    if (route->form == CG_FORM_DOT && route->a == CG_IN_PLACE && dots && dots[plan->problem.a.type])
        return dots[plan->problem.a.type];
    return route->kernel->forms[route->form];
}

void cg_start_tiles(const cg_plan *plan, cg_tiles *tiles) {
    tiles->prefetch_c = plan->blocks.prefetch_c;
    tiles->lone =
        plan->route.form == CG_FORM_DOT
            ? plan->problem.m <= CG_LONE_ROWS && plan->problem.n == 1
            : cg_is_lone_tile(&plan->problem, plan->route.kernel) && plan->route.b == CG_IN_PLACE;
    tiles->b_next = 0;
    tiles->ahead.left = tiles->ahead.region_count = 0;
}

/* Bytes that the kernel's unit of k takes in a packed row. */
static ptrdiff_t packed_step(const cg_plan *plan) {
    return plan->blocks.k_shift ? plan->route.kernel->word : cg_size_of(plan->route.kernel->a.type);
}

void cg_aim_a(const cg_plan *plan, cg_tiles *tiles, const cg_matrix *m, const char *packed) {
    tiles->a = packed ? packed : m->data;
    tiles->a_row = packed ? plan->blocks.a_stride : m->row_stride;
    tiles->a_k = packed ? packed_step(plan) : m->col_stride * (1 << plan->blocks.k_shift);
}

void cg_aim_b(const cg_plan *plan, cg_tiles *tiles, const cg_matrix *m, const char *packed) {
    const ptrdiff_t panel_cols = cg_panel_cols(&plan->route);
    tiles->b = packed ? packed : m->data;
    tiles->b_padded = packed || plan->route.b == CG_PREPACKED;
    tiles->b_k = packed ? panel_cols * packed_step(plan) : m->row_stride;
    tiles->quantised = m->quantised;
    tiles->b_unsigned = m->type == CG_U8;
    if (m->panel_cols && !packed) /* its rows are counted in a's words */
        tiles->b_k <<= plan->blocks.k_shift;
    tiles->b_panel = packed          ? plan->blocks.b_stride
                     : m->panel_cols ? m->panel_stride
                                     : panel_cols * m->col_stride;
}

void cg_aim_c(cg_tiles *tiles, const cg_matrix *m) {
    tiles->c = m->data;
    tiles->c_row = m->row_stride;
    tiles->c_col = m->col_stride;
}

void cg_expect(cg_lookahead *ahead, cg_matrix m, ptrdiff_t rows, ptrdiff_t cols) {
    if (cg_is_scattered(&m)) /* whose copy fetches ahead by itself */
        return;
    const bool along_rows = cg_runs_along_rows(&m, rows, cols);
    ptrdiff_t bytes = along_rows ? cols * m.col_stride : rows * m.row_stride;
    ptrdiff_t stride = along_rows ? m.row_stride : m.col_stride, runs = along_rows ? rows : cols;
    if (m.panel_cols) {
        bytes = rows * m.row_stride;
        stride = m.panel_stride;
        runs = cg_ceil_div(cols, m.panel_cols);
    }
    if (bytes <= 0 || bytes * runs > 4 * rows * cols * cg_size_of(m.type))
        return; /* backwards, or mostly gaps */
    if (stride >= bytes && stride - bytes <= 2 * CG_LINE) {
        bytes += (runs - 1) * stride;
        runs = 1;
    }
    const bool aligned = ((uintptr_t)m.data | (uintptr_t)stride) % CG_LINE == 0;
    cg_region part = {m.data, cg_ceil_div(bytes, CG_LINE) + !aligned, stride, runs, 0};
    if (runs >= CG_STREAMS) {
        part.rows = cg_ceil_div(runs, CG_STREAMS);
        part.apart = part.rows * stride;
    } else {
        part.lines = cg_ceil_div(part.lines, CG_STREAMS);
        part.apart = part.lines * CG_LINE;
    }
    ahead->regions[ahead->region_count++] = part;
}

void cg_pace(const cg_plan *plan, cg_tiles *tiles, ptrdiff_t rows, ptrdiff_t depth) {
    const cg_kernel *kernel = plan->route.kernel;
    cg_lookahead *ahead = &tiles->ahead;
    ptrdiff_t lines = 0, runs = 0;
    for (int i = 0; i < ahead->region_count; i++) {
        lines += ahead->regions[i].lines * ahead->regions[i].rows;
        runs += ahead->regions[i].rows;
    }
    const ptrdiff_t tile_cols = kernel->nr * cg_clamp(cg_div(kernel->mr, rows), 1, 4);
    const ptrdiff_t count = cg_ceil_div(rows, kernel->mr) * cg_ceil_div(tiles->cols, tile_cols);
    ahead->tick = 2 * (ptrdiff_t)CG_TICK;
    do {
        ahead->tick /= 2;
        const ptrdiff_t each = kernel->ticks_per_tile
                                   ? kernel->ticks_per_tile
                                   : cg_div(cg_words(kernel, depth), ahead->tick);
        const ptrdiff_t ticks = count * cg_max(each, 1);
        /* A tick stays within one run, so the last of each run fetches less. */
        ahead->rate = cg_max(cg_ceil_div(lines, cg_max(ticks - runs, ticks / 2 + 1)), LEAST_RATE);
    } while (ahead->rate > MOST_RATE && ahead->tick > CG_SHORTEST_TICK);
    cg_take_next_row(ahead);
}

static ptrdiff_t side_bytes(const cg_format *format, ptrdiff_t words) {
    return format->side_bytes + words * format->side_bytes_per_word;
}

static void multiply_strips(const cg_plan *plan, cg_tiles *tiles, ptrdiff_t rows, ptrdiff_t count,
                            ptrdiff_t steps, bool first) {
    cg_tiles_fn *kernel = cg_kernel_entry(plan);
    const ptrdiff_t run = plan->blocks.kc >> plan->blocks.k_shift;
    tiles->rows = rows;
    if (steps <= run) {
        tiles->count = count;
        tiles->k = steps;
        tiles->update = first ? &plan->first : &plan->later;
        kernel(tiles);
        return;
    }
    const char *a = tiles->a, *b = tiles->b;
    char *c = tiles->c;
    const cg_kernel *described = plan->route.kernel;
    const ptrdiff_t a_run = run * tiles->a_k + side_bytes(&described->a, run);
    const ptrdiff_t b_run = run * tiles->b_k + described->nr * side_bytes(&described->b, run);
    tiles->count = 1;
    for (ptrdiff_t strip = 0; strip < count; strip++)
        for (ptrdiff_t p = 0, nth = 0; p < steps; p += run, nth++) {
            tiles->a = a + strip * tiles->a_next + nth * a_run;
            tiles->b = b + nth * b_run;
            tiles->c = c + strip * tiles->c_next;
            tiles->k = cg_min(run, steps - p);
            tiles->update = first && p == 0 ? &plan->first : &plan->later;
            kernel(tiles);
        }
    tiles->b = b;
}

void cg_multiply_rows(const cg_plan *plan, cg_tiles *tiles, ptrdiff_t rows, ptrdiff_t depth,
                      bool first) {
    const ptrdiff_t mr = plan->blocks.mr, a_row = tiles->a_row, c_row = tiles->c_row;
    const ptrdiff_t steps =
        (depth + ((ptrdiff_t)1 << plan->blocks.k_shift) - 1) >> plan->blocks.k_shift;
    const char *a = tiles->a;
    char *c = tiles->c;

    const ptrdiff_t whole = cg_whole_strips(plan, rows);
    if (whole) {
        const ptrdiff_t apart = plan->blocks.interleave ? whole : 1,
                        advance = plan->blocks.interleave ? 1 : mr;
        tiles->a_row = apart * a_row;
        tiles->c_row = apart * c_row;
        tiles->a_next = advance * a_row;
        tiles->c_next = advance * c_row;
        multiply_strips(plan, tiles, mr, whole, steps, first);
        tiles->a_row = a_row;
        tiles->c_row = c_row;
    }
    tiles->a_next = tiles->c_next = 0;
    for (ptrdiff_t i = whole * mr, high; i < rows; i += high) {
        high = cg_edge_strip(rows - i, mr);
        tiles->a = a + i * a_row;
        tiles->c = c + i * c_row;
        multiply_strips(plan, tiles, high, 1, steps, first);
    }
    tiles->a = a;
    tiles->c = c;
}
