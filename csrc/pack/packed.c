/* The one definition of a Packed's layout.
 *
 * It lies in the panels of the kernel that would multiply two operands of its type. Bools lie in
 * columns, and so does a narrow type that has no such kernel or is better served by a dot kernel.
 * Panels and columns are spaced by the padding rule.
 * core/quantised.h describes the panels of a quantised matrix. */
#include "pack/packed.h"

#include <float.h>
#include <math.h>

#include "pack/scan.h"
#include "plan/choice.h"

enum {
    HUGE_PAGE = 2 * CG_MIB,
    BAND = 64, /* rows that go to all panels in turn, so that both sides stay in the caches */
};

/* Aligning a large one to huge pages wastes only address space that is spare. */
static void set_size(cg_packed *packed, ptrdiff_t bytes, const cg_machine *machine) {
    packed->bytes = bytes;
    packed->alignment = bytes >= 2 * HUGE_PAGE ? HUGE_PAGE : machine->l1.line;
}

cg_packed cg_lay_out_panels(const cg_machine *machine, cg_type type, ptrdiff_t k, ptrdiff_t n,
                            int width, int group) {
    const ptrdiff_t size = cg_size_of(type);
    const ptrdiff_t spacing = cg_padded_bytes(machine, cg_round_up(k, group) * width * size);
    cg_packed packed = {.matrix = cg_row_major(NULL, type, width * size), .k = k, .n = n};
    set_size(&packed, cg_ceil_div(n, width) * spacing, machine);
    if (width == 1) {
        packed.matrix.col_stride = spacing;
    } else if (n > width || !cg_is_full_float(type)) {
        packed.matrix.panel_cols = (short)width;
        packed.matrix.panel_stride = spacing;
        packed.matrix.row_group = (unsigned char)group;
        packed.matrix.col_stride *= group;
    }
    return packed;
}

cg_packed cg_lay_out_packed(const cg_machine *machine, cg_type type, ptrdiff_t k, ptrdiff_t n) {
    const cg_kernel *kernel = cg_storing_kernel(machine, type);
    if (cg_is_full_float(type))
        return cg_lay_out_panels(machine, type, k, n, (int)cg_clamp(n, 1, kernel->nr), 1);
    if (!kernel || n <= machine->arch->paths.most_dot_cols)
        return cg_lay_out_panels(machine, type, k, n, 1, 1);
    return cg_lay_out_panels(machine, type, k, n, kernel->nr, kernel->b.group);
}

/* Every group's first rows form a plain matrix, and so do its second ones. */
static void fill_panel(const cg_loops *loops, cg_matrix panel, cg_matrix from, ptrdiff_t rows,
                       ptrdiff_t cols) {
    const ptrdiff_t group = cg_max(panel.row_group, 1);
    for (ptrdiff_t first = 0; first < cg_min(group, rows); first++) {
        const cg_matrix place = cg_from(panel, first, 0);
        cg_matrix to = cg_row_major(place.data + place.row_phase * cg_size_of(place.type),
                                    place.type, group * place.row_stride);
        cg_matrix source = cg_from(from, first, 0);
        to.col_stride = place.col_stride;
        source.row_stride *= group;
        cg_copy(loops, to, source, cg_ceil_div(rows - first, group), cols);
    }
}

/* What a scan would find is noted once, so that no product has to scan the matrix. */
static void note_bound(const cg_loops *loops, cg_matrix *stored, cg_matrix from, ptrdiff_t rows,
                       ptrdiff_t cols) {
    const cg_type type = stored->type;
    if (type == CG_BOOL || (!cg_is_integer(type) && type != CG_BF16) || !rows || !cols)
        return;
    const double found = cg_runs_along_rows(&from, rows, cols)
                             ? cg_scan_block(loops, from, type, rows, cols)
                             : cg_scan_block(loops, cg_transposed(from), type, cols, rows);
    const float nearest = (float)found;
    stored->bound = fmaxf(stored->bound, nearest < found ? nextafterf(nearest, INFINITY) : nearest);
}

void cg_fill_packed(const cg_machine *machine, cg_packed *packed, cg_matrix from, ptrdiff_t i,
                    ptrdiff_t j, ptrdiff_t rows, ptrdiff_t cols) {
    const cg_loops *loops = machine->isa->loops;
    note_bound(loops, &packed->matrix, from, rows, cols);
    for (ptrdiff_t top = 0; top < rows; top += BAND)
        for (ptrdiff_t left = 0, wide; left < cols; left += wide) {
            const cg_matrix panel = cg_from(packed->matrix, i + top, j + left);
            wide =
                cg_min(cols - left, panel.panel_cols ? panel.panel_cols - panel.panel_phase : BAND);
            fill_panel(loops, panel, cg_from(from, top, left), cg_min(BAND, rows - top), wide);
        }
}

void cg_unpack(const cg_machine *machine, const cg_packed *packed, cg_matrix to, ptrdiff_t top,
               ptrdiff_t rows) {
    const ptrdiff_t width = packed->matrix.panel_cols ? packed->n : BAND;
    for (ptrdiff_t i = 0; i < rows; i += BAND)
        for (ptrdiff_t j = 0; j < packed->n; j += width)
            cg_copy(machine->isa->loops, cg_from(to, i, j), cg_from(packed->matrix, top + i, j),
                    cg_min(BAND, rows - i), cg_min(width, packed->n - j));
}

void cg_unpack_columns(const cg_machine *machine, const cg_packed *packed, cg_matrix to,
                       const ptrdiff_t *columns, ptrdiff_t count) {
    for (ptrdiff_t j = 0; j < count && packed->k; j++)
        cg_copy(machine->isa->loops, cg_from(to, 0, j), cg_from(packed->matrix, 0, columns[j]),
                packed->k, 1);
}

void cg_lay_out_quantised(const cg_machine *machine, cg_packed *packed) {
    cg_quantised *q = &packed->quantised;
    const ptrdiff_t row_bytes = CG_QUANTISED_COLS * q->bits / 8;
    q->sides = cg_round_up(packed->k, CG_BLOCK) * row_bytes;
    q->side_stride = CG_QUANTISED_COLS * cg_size_of(q->side_type) * (q->has_offsets ? 2 : 1);
    const ptrdiff_t groups =
        cg_round_up(cg_max(q->groups, 1), cg_ceil_div(CG_BLOCK, q->group_rows));
    q->panel_stride =
        cg_padded_bytes(machine, cg_round_up(q->sides + groups * q->side_stride, CG_LINE));
    packed->matrix = (cg_matrix){.row_stride = row_bytes,
                                 .type = CG_F32,
                                 .panel_cols = CG_QUANTISED_COLS,
                                 .panel_stride = q->panel_stride};
    set_size(packed, cg_ceil_div(packed->n, CG_QUANTISED_COLS) * q->panel_stride, machine);
}

void cg_place_quantised(cg_packed *packed, char *memory) {
    packed->quantised.data = packed->matrix.data = memory;
    packed->matrix.quantised = &packed->quantised;
}

cg_packed cg_sides_of(const cg_packed *packed, bool offsets) {
    const cg_quantised *q = &packed->quantised;
    char *first = packed->matrix.data + q->sides + (offsets ? q->side_stride / 2 : 0);
    cg_packed sides = {.matrix = cg_row_major(first, q->side_type, q->side_stride),
                       .k = q->groups,
                       .n = packed->n};
    sides.matrix.panel_cols = CG_QUANTISED_COLS;
    sides.matrix.panel_stride = q->panel_stride;
    return sides;
}

void cg_bound_quantised(const cg_machine *machine, cg_packed *packed) {
    const cg_quantised *q = &packed->quantised;
    double bound = FLT_MIN; /* 0 would mean that none is known */
    for (int offsets = 0; offsets <= q->has_offsets && q->groups && packed->n; offsets++) {
        const cg_matrix sides = cg_sides_of(packed, offsets).matrix;
        bound += (offsets ? 1 : 1 << q->bits) *
                 cg_scan_block(machine->isa->loops, sides, CG_F32, q->groups, packed->n);
    }
    packed->matrix.bound = (float)bound;
}

void cg_exchange_integers(const cg_packed *packed, cg_matrix plain, bool storing, ptrdiff_t i,
                          ptrdiff_t j, ptrdiff_t rows, ptrdiff_t cols) {
    const int bits = packed->quantised.bits, zero = packed->quantised.zero, mask = (1 << bits) - 1;
    for (ptrdiff_t left = 0, wide; left < cols; left += wide) {
        const cg_matrix panel = cg_from(packed->matrix, 0, j + left);
        wide = cg_min(cols - left, CG_QUANTISED_COLS - panel.panel_phase);
        for (ptrdiff_t p = i; p < i + rows; p++) {
            const ptrdiff_t line = bits == 4 ? p / 8 : p / 4;
            const int shift = bits == 4 ? (int)(p & 4) : 0;
            uint8_t *stored =
                (uint8_t *)panel.data + line * CG_LINE + 4 * panel.panel_phase + p % 4;
            uint8_t *value =
                (uint8_t *)plain.data + (p - i) * plain.row_stride + left * plain.col_stride;
            for (ptrdiff_t column = 0; column < wide;
                 column++, stored += 4, value += plain.col_stride)
                if (storing)
                    *stored |= (uint8_t)(((*value + zero) & mask) << shift);
                else
                    *value = (uint8_t)((*stored >> shift & mask) - zero);
        }
    }
}
