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

static const cg_kernel R(kernel) = {
    TILE_DESCRIPTOR,
    .arithmetic = CG_STRING(READER),
    .b_type = (cg_type)R(stored_type),
    .b_group = R(b_group),
    .narrow = true,
    .to_panels = B_BYTES == VECTOR_BYTES ? K(to_panels) : NULL,
};

#include "tile_end.inc"
#undef R
#undef READER
#undef ARITHMETIC
#undef MATRIX_MADD
