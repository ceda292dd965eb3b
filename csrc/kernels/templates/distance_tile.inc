/* The kernel of one of the arithmetics in differences.h, in SHAPE, and its descriptor. Like a
 * narrow kernel, it reads b only from panels and has the tile form alone, so it compiles quickly.
 */

#define READER ARITHMETIC
#define R X
#define K(name) CG_PASTE(X(tile), name)
#include "tile_body.inc"

CG_INLINE void K(run)(cg_tiles *t) {
    (t->rows == ROWS ? K(by_rows) : K(by_height)[t->rows - 1])(t);
}

/* Bits and bytes are counted in pieces of k that the counters can hold. */
static void K(tiles)(cg_tiles *t) {
    enum { PIECE = MOST_COUNTED_WORDS / UNROLL * UNROLL };
    if (!INTEGERS || t->k <= MOST_COUNTED_WORDS) {
        K(run)(t);
        return;
    }
    const cg_update later = {t->update->alpha, cg_scalar_of(CG_I32, 1), false};
    cg_tiles piece = *t;
    piece.count = 1;
    for (ptrdiff_t strip = 0; strip < t->count; strip++)
        for (ptrdiff_t p = 0; p < t->k; p += piece.k) {
            piece.a = t->a + strip * t->a_next + p * X(word);
            piece.b = t->b + strip * t->b_next + p * PANEL_BYTES;
            piece.c = t->c + strip * t->c_next;
            piece.k = t->k - p > MOST_COUNTED_WORDS ? PIECE : t->k - p;
            piece.update = p ? &later : t->update;
            K(run)(&piece);
        }
    t->ahead = piece.ahead;
}

static const cg_kernel X(kernel) = {
    TILE_DESCRIPTOR,     .arithmetic = CG_STRING(ARITHMETIC),
    .uses = CG_GENERAL,  .b = {.type = (cg_type)X(b_type), .group = 1},
    .panels_only = true, .to_panels = K(to_panels),
};

#include "tile_end.inc"
#undef R
#undef READER
#undef ARITHMETIC
