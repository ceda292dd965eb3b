/* The one definition of a Packed's layout.
 *
 * Types that a kernel takes as they are lie in that kernel's panels. The others lie in columns,
 * which can be widened as they are loaded. Panels and columns are spaced by the padding rule. */
#include "pack/packed.h"

#include "pack/copy.h"
#include "plan/sizes.h"

enum {
    HUGE_PAGE = 2 * CG_MIB,
    BAND = 64, /* rows that go to all panels in turn, so that both sides stay in the caches */
};

cg_packed cg_lay_out_packed(const cg_machine *machine, cg_type type, ptrdiff_t k, ptrdiff_t n) {
    const ptrdiff_t size = cg_size_of(type);
    const ptrdiff_t width = type < CG_F32 ? 1 : cg_clamp(n, 1, cg_usual_kernel(machine, type)->nr);
    const ptrdiff_t spacing = cg_padded_bytes(machine, k * width * size);
    cg_packed packed = {cg_row_major(NULL, type, width * size), k, n,
                        cg_ceil_div(n, width) * spacing, machine->l1.line};
    if (width == 1) {
        packed.matrix.col_stride = spacing;
    } else if (n > width) {
        packed.matrix.panel_cols = (int)width;
        packed.matrix.panel_stride = spacing;
    }
    if (packed.bytes >= 2 * HUGE_PAGE) /* which then wastes only address space that is spare */
        packed.alignment = HUGE_PAGE;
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
    exchange(machine->isa->loops, packed->matrix, to, false, packed->k, packed->n);
}
