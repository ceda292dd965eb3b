/* The kernel of one of the arithmetics in differences.h, in SHAPE, and its descriptor. Like a
 * narrow kernel, it reads b only from panels and has the tile form alone, so it compiles quickly.
 * With LENGTH, the same code also serves the arithmetic of that name, and takes each sum's ROOT. */

#define READER ARITHMETIC
#define R X
#define K(name) CG_PASTE(X(tile), name)
#include "tile_body.inc"

/* A low strip is rare, and takes up to two passes, so that only half of the heights are compiled.
 */
static void K(run)(cg_tiles *t) {
    enum { HALF = ROWS / 2 };
    _Static_assert(HALF == 2 || HALF == 3, "these are the heights that are named here");
    static cg_tiles_fn *const low[] = {K(rows_1), K(rows_2), HALF > 2 ? K(rows_3) : NULL};
    const ptrdiff_t rows = t->rows;
    if (rows == ROWS || rows <= HALF) {
        (rows == ROWS ? K(by_rows) : low[rows - 1])(t);
        return;
    }
    cg_tiles part = *t;
    for (ptrdiff_t top = 0; top < rows; top += part.rows) {
        part.a = t->a + top * t->a_row;
        part.c = t->c + top * t->c_row;
        part.rows = top ? rows - top : (rows + 1) / 2;
        low[part.rows - 1](&part);
    }
    t->ahead = part.ahead;
}

/* Bits and bytes are counted in pieces of k that the counters can hold. */
static void K(tiles)(cg_tiles *t) {
    t->takes_root = false;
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

#define DISTANCE_DESCRIPTOR                                                                        \
    TILE_DESCRIPTOR, .arithmetic = CG_STRING(ARITHMETIC), .uses = CG_GENERAL,                      \
        .b = {.type = (cg_type)X(b_type), .group = 1}, .panels_only = true,                        \
        .to_panels = K(to_panels)
static const cg_kernel X(kernel) = {DISTANCE_DESCRIPTOR};

#ifdef LENGTH
static void CG_PASTE(LENGTH, tile_tiles)(cg_tiles *t) {
    t->takes_root = true;
    K(run)(t);
}

static void CG_PASTE(LENGTH, tile_to_panels)(char *to, ptrdiff_t panel_stride, const char *from,
                                             ptrdiff_t from_stride, ptrdiff_t rows,
                                             ptrdiff_t cols) {
    K(to_panels)(to, panel_stride, from, from_stride, rows, cols);
}

#undef ARITHMETIC
#define ARITHMETIC LENGTH
static const cg_kernel X(kernel) = {DISTANCE_DESCRIPTOR};
#undef LENGTH
#undef ROOT
#endif

#include "tile_end.inc"
#undef R
#undef READER
#undef ARITHMETIC
