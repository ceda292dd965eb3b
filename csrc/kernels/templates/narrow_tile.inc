/* A narrow kernel and its descriptor: ARITHMETIC on a b that READER loads from panels. It takes
 * only an a whose words are adjacent, and has no dot or streaming form. */

#define R(name) CG_PASTE(READER, name)
#define K(name) CG_PASTE(R(narrow), name)
#define SHAPE MAIN
#include "tile_body.inc"

_Static_assert(UNROLL % SHARED_STEPS == 0,
               "a turn of the loop ends where a group of b's rows does");

static void K(tiles)(cg_tiles *t) {
    (t->rows == ROWS ? K(by_rows) : K(by_height)[t->rows - 1])(t);
}

#ifdef BYTE_SIDES
/* Flipping b's signs moves each sum by 128 times the sum of its row of a. The kernel's instruction
 * adds up that row, if it is given ones for b. */
static void K(sum_rows)(const cg_packed_run *run) {
    const ints ones = SPLAT(ints, 0x01010101U);
    const ptrdiff_t summed = K(flips_b)(run->other == CG_U8) ? run->words : 0;
    for (ptrdiff_t i = 0; i < run->lines; i++) {
        char *row = run->data + i * run->line_stride;
        ints even = {0}, odd = {0};
        ptrdiff_t p = 0;
        for (; p + 2 * LANES <= summed; p += 2 * LANES) {
            even = X(madd)(LOAD(row + p * X(word)), ones, even, 0);
            odd = X(madd)(LOAD(row + (p + LANES) * X(word)), ones, odd, 0);
        }
        for (; p < summed; p += LANES)
            even = X(madd)(load_part(row + p * X(word), cg_min(summed - p, LANES) * X(word)), ones,
                           even, 0);
        const uint32_t moved = 128 * add_lanes(even + odd);
        *(any_u32 *)(row + run->words * X(word)) = run->other == CG_U8 ? moved : -moved;
    }
}
#endif

static const cg_kernel R(kernel) = {
    TILE_DESCRIPTOR,
    R(USE),
    .arithmetic = CG_STRING(READER),
#ifdef BYTE_SIDES
    .a.side_bytes = X(word),
    .a.after_packing = K(sum_rows),
#endif
    .b = {.type = (cg_type)R(stored_type), .group = R(b_group)},
    .panels_only = true,
    .lone_cols = 2 * NR,
    .to_panels = B_BYTES == VECTOR_BYTES ? K(to_panels) : NULL,
};

#include "tile_end.inc"
#undef R
#undef READER
#undef ARITHMETIC
#undef MATRIX_MADD
#undef BYTE_SIDES
