/* The one definition of a Packed's layout.
 *
 * Types that a kernel takes as they are lie in that kernel's panels. The others lie in columns,
 * which can be widened as they are loaded. Panels and columns are spaced by the padding rule.
 * core/quantised.h describes the panels of a quantised matrix. */
#include "pack/packed.h"

#include "pack/copy.h"
#include "plan/sizes.h"

enum {
    HUGE_PAGE = 2 * CG_MIB,
    BAND = 64, /* rows that go to all panels in turn, so that both sides stay in the caches */
};

/* Aligning a large one to huge pages wastes only address space that is spare. */
static void set_size(cg_packed *packed, ptrdiff_t bytes, const cg_machine *machine) {
    packed->bytes = bytes;
    packed->alignment = bytes >= 2 * HUGE_PAGE ? HUGE_PAGE : machine->l1.line;
}

cg_packed cg_lay_out_packed(const cg_machine *machine, cg_type type, ptrdiff_t k, ptrdiff_t n) {
    const ptrdiff_t size = cg_size_of(type);
    const ptrdiff_t width = type < CG_F32 ? 1 : cg_clamp(n, 1, cg_usual_kernel(machine, type)->nr);
    const ptrdiff_t spacing = cg_padded_bytes(machine, k * width * size);
    cg_packed packed = {.matrix = cg_row_major(NULL, type, width * size), .k = k, .n = n};
    set_size(&packed, cg_ceil_div(n, width) * spacing, machine);
    if (width == 1) {
        packed.matrix.col_stride = spacing;
    } else if (n > width) {
        packed.matrix.panel_cols = (int)width;
        packed.matrix.panel_stride = spacing;
    }
    return packed;
}

/* Copies between a plain matrix and as much of `stored`, one way or the other. */
static void exchange(const cg_loops *loops, cg_matrix stored, cg_matrix plain, bool storing,
                     ptrdiff_t rows, ptrdiff_t cols) {
    for (ptrdiff_t i = 0; i < rows; i += BAND)
        for (ptrdiff_t j = 0, wide; j < cols; j += wide) {
            cg_matrix panel = cg_from(stored, i, j);
            const cg_matrix part = cg_from(plain, i, j);
            wide = cg_min(cols - j, panel.panel_cols ? panel.panel_cols - panel.panel_phase : BAND);
            panel.panel_cols = 0;
            cg_copy(loops, storing ? panel : part, storing ? part : panel, cg_min(BAND, rows - i),
                    wide);
        }
}

void cg_fill_packed(const cg_machine *machine, const cg_packed *packed, cg_matrix from, ptrdiff_t i,
                    ptrdiff_t j, ptrdiff_t rows, ptrdiff_t cols) {
    exchange(machine->isa->loops, cg_from(packed->matrix, i, j), from, true, rows, cols);
}

void cg_unpack(const cg_machine *machine, const cg_packed *packed, cg_matrix to) {
    if (packed->matrix.quantised)
        for (ptrdiff_t i = 0; i < packed->k; i += BAND)
            cg_copy(machine->isa->loops, cg_from(to, i, 0), cg_from(packed->matrix, i, 0),
                    cg_min(BAND, packed->k - i), packed->n);
    else
        exchange(machine->isa->loops, packed->matrix, to, false, packed->k, packed->n);
}

void cg_lay_out_quantised(const cg_machine *machine, cg_packed *packed) {
    cg_quantised *q = &packed->quantised;
    const ptrdiff_t row_bytes = CG_QUANTISED_COLS * q->bits / 8;
    q->sides = cg_round_up(packed->k, CG_BLOCK) * row_bytes;
    q->side_stride = CG_QUANTISED_COLS * cg_size_of(q->side_type) * (q->has_offsets ? 2 : 1);
    q->panel_stride = cg_padded_bytes(
        machine, cg_round_up(q->sides + cg_max(q->groups, 1) * q->side_stride, CG_LINE));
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
