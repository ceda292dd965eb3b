/* Skips, strip by strip, the vectors of a block that lie wholly outside its triangle.
 *
 * A kernel writes whole rectangles. So where it updates a result whose other triangle has to stay
 * untouched, it gets a copy of each tile that the diagonal crosses. */
#include "drivers/triangle.h"

#include "drivers/strips.h"

enum { MOST_ROWS = 8 }; /* of such a copy */

typedef struct {
    const cg_plan *plan;
    cg_tiles *tiles;
    const char *a, *b;
    char *c;
    bool upper, first;
    ptrdiff_t diagonal, depth;
    ptrdiff_t panel;     /* columns that the kernel takes together */
    ptrdiff_t top, rows; /* the strips in hand */
} block;

/* Aims at the columns from j to `end` of a and b. They start a panel, or stay within one. */
static void aim(const block *x, ptrdiff_t j, ptrdiff_t end) {
    const cg_kernel *kernel = x->plan->route.kernel;
    cg_tiles *tiles = x->tiles;
    const ptrdiff_t nr = cg_panel_cols(&x->plan->route);
    tiles->a = x->a + x->top * tiles->a_row;
    tiles->b = x->b + j / nr * tiles->b_panel + j % nr * kernel->word;
    tiles->c = x->c + x->top * tiles->c_row + j * tiles->c_col;
    tiles->cols = end - j;
}

static void multiply(const block *x, ptrdiff_t j, ptrdiff_t end) {
    for (; j < end; j += x->tiles->cols) { /* the rest of a panel, and then the others */
        aim(x, j, j % x->panel ? cg_min(cg_round_up(j, x->panel), end) : end);
        cg_multiply_rows(x->plan, x->tiles, x->rows, x->depth, x->first);
    }
}

/* Moves the triangle's elements between the tile that is aimed at, from column j on, and its copy.
 */
static void exchange(const block *x, ptrdiff_t j, char *copy, bool storing) {
    const cg_tiles *tiles = x->tiles;
    const ptrdiff_t word = x->plan->route.kernel->word;
    for (ptrdiff_t i = 0; i < x->rows; i++) {
        const ptrdiff_t diagonal = x->diagonal + x->top + i - j;
        const ptrdiff_t from = x->upper ? cg_max(diagonal, 0) : 0;
        const ptrdiff_t to = x->upper ? tiles->cols : cg_min(diagonal + 1, tiles->cols);
        const ptrdiff_t step = tiles->c_col == word ? to - from : 1;
        for (ptrdiff_t column = from; column < to; column += step) {
            char *own = tiles->c + i * tiles->c_row + column * tiles->c_col;
            char *copied = copy + (i * tiles->cols + column) * word;
            memcpy(storing ? own : copied, storing ? copied : own, (size_t)(step * word));
        }
    }
}

static void multiply_copies(const block *x, ptrdiff_t j, ptrdiff_t end) {
    _Alignas(CG_LINE) char copy[MOST_ROWS * CG_MAX_PANEL_BYTES];
    cg_tiles *tiles = x->tiles;
    const ptrdiff_t word = x->plan->route.kernel->word, c_row = tiles->c_row, c_col = tiles->c_col;
    for (; j < end; j += tiles->cols) {
        aim(x, j, cg_min(cg_round_up(j + 1, x->panel), end));
        if (!x->first || !x->plan->first.overwrite) {
            memset(copy, 0, (size_t)(x->rows * tiles->cols * word));
            exchange(x, j, copy, false);
        }
        const cg_matrix own = {.data = tiles->c, .row_stride = c_row, .col_stride = c_col};
        cg_aim_c(tiles,
                 &(cg_matrix){.data = copy, .row_stride = tiles->cols * word, .col_stride = word});
        cg_multiply_rows(x->plan, tiles, x->rows, x->depth, x->first);
        cg_aim_c(tiles, &own);
        exchange(x, j, copy, true);
    }
}

void cg_multiply_triangle(const cg_plan *plan, cg_tiles *tiles, ptrdiff_t diagonal, ptrdiff_t rows,
                          ptrdiff_t depth, bool first) {
    const cg_kernel *kernel = plan->route.kernel;
    const bool guarded = plan->problem.triangle && plan->route.direct && !plan->division.slice;
    const ptrdiff_t mr = cg_min(plan->blocks.mr, guarded ? MOST_ROWS : rows), cols = tiles->cols;
    const ptrdiff_t panel =
        plan->route.form == CG_FORM_DOT ? CG_MAX_PANEL_BYTES / kernel->word : kernel->nr;
    /* Half of a narrow tile is no faster, and side data belongs to a whole panel. */
    const bool in_parts =
        plan->route.form != CG_FORM_DOT && panel > 2 * kernel->lanes && !kernel->b.side_bytes;
    const ptrdiff_t unit = in_parts ? kernel->lanes : panel;
    block x = {plan,  tiles,    tiles->a, tiles->b, tiles->c, plan->problem.triangle != CG_LOWER,
               first, diagonal, depth,    panel,    0,        0};
    for (; x.top < rows; x.top += x.rows) {
        const ptrdiff_t left = rows - x.top, meets = diagonal + x.top;
        const ptrdiff_t whole = x.upper ? 1 - meets : meets >= cols - 1 ? left : 0;
        if (whole >= cg_min(left, mr)) {
            x.rows = whole >= left ? left : cg_round_down(whole, mr);
            multiply(&x, 0, cols);
            continue;
        }
        if (x.upper && meets >= cols)
            break;
        x.rows = left < mr + mr / 2 ? cg_edge_strip(left, mr) : mr;
        /* The columns that the diagonal crosses, in whole units. */
        const ptrdiff_t from =
            x.upper ? cg_max(meets, 0) / unit * unit : cg_max(meets + 1, 0) / panel * panel;
        const ptrdiff_t to = cg_min(x.upper ? cg_round_up(cg_max(meets + x.rows - 1, 0), panel)
                                            : cg_round_up(cg_max(meets + x.rows, 0), unit),
                                    cols);
        if (guarded) {
            multiply_copies(&x, from, to);
            multiply(&x, x.upper ? to : 0, x.upper ? cols : from);
        } else {
            multiply(&x, x.upper ? from : 0, x.upper ? cols : to);
        }
    }
    tiles->b = x.b;
}
