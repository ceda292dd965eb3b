/* The kernel for operands in any layout and its descriptor, for ARITHMETIC in SHAPE (MAIN or
 * OTHER). OTHER_TILE, if it is defined, names the descriptor of the other shape. */

#define K(name) CG_PASTE(CG_PASTE(ARITHMETIC, SHAPE), name)
#include "tile_body.inc"

#include "across.inc"

/* The bodies that do not depend on the shape are compiled for only one. */
#ifdef OTHER_TILE
#define ANY_SHAPE(name) CG_PASTE(X(OTHER), name)
#else
#define ANY_SHAPE K
#endif

CG_INLINE void K(turn)(tile_variant variant, K(sums) sum, const char *a, ptrdiff_t a_row,
                       const char *b, ptrdiff_t last_bytes) {
    EACH (v, variant.vectors) {
        const X(vec) row = K(load)(variant, b + v * VECTOR_BYTES, v, last_bytes);
        EACH (i, variant.rows)
            EACH_PART sum[i][v][part] =
                X(madd)(X(spread)(a + i * a_row, part), row, sum[i][v][part], part);
    }
}

/* A tile of a few vectors would wait for its own additions, so steps take turns among several sets
 * of sums. b has no panels. */
CG_INLINE void K(in_turns)(tile_variant variant, const cg_tiles *restrict t, const char *a,
                           const char *b, char *c, ptrdiff_t last_bytes) {
    enum { MOST_TURNS = 4 };
    const int chains = variant.rows * variant.vectors * X(parts);
    const int turns = chains <= 2 ? MOST_TURNS : chains <= 4 ? 2 : 1;
    const ptrdiff_t a_row = t->a_row, a_k = t->a_k, b_k = t->b_k;
    const ptrdiff_t b_lead = cg_max(2 * (ptrdiff_t)CG_KIB / cg_max(cg_abs(b_k), 1), 8) * b_k;
    K(sums) sum[MOST_TURNS];
    EACH (turn, turns)
        EACH_VECTOR EACH_PART sum[turn][i][v][part] = (X(vec)){0};
    ptrdiff_t left = t->k;
    for (; left >= turns; left -= turns)
        EACH (turn, turns) {
            __builtin_prefetch(b + b_lead, 0, 3); /* the hardware does not follow masked loads */
            K(turn)(variant, sum[turn], a, a_row, b, last_bytes);
            a += a_k;
            b += b_k;
        }
    for (; left > 0; left--, a += a_k, b += b_k)
        K(turn)(variant, sum[0], a, a_row, b, last_bytes);
    EACH_VECTOR {
        X(vec) total = {0};
        EACH (turn, turns)
            total += X(join)(sum[turn][i][v][0], sum[turn][i][v][X(parts) - 1]);
        sum[0][i][v][0] = total;
    }
    K(update)(variant, sum[0], t->update, c, t->c_row, last_bytes);
}

__attribute__((unused)) CG_NOINLINE void K(lone)(const cg_tiles *t) {
    const ptrdiff_t row_bytes = t->cols * X(word);
    for (ptrdiff_t strip = 0; strip < t->count; strip++)
        for (ptrdiff_t at = 0; at < row_bytes; at += CG_LONE_VECTORS * VECTOR_BYTES) {
            const char *a = t->a + strip * t->a_next, *b = t->b + strip * t->b_next + at;
            char *c = t->c + strip * t->c_next + at;
            const ptrdiff_t bytes = cg_min(row_bytes - at, CG_LONE_VECTORS * VECTOR_BYTES);
            EACH (above, X(parts) == 1 ? CG_LONE_ROWS : 1)
                EACH (whole, CG_LONE_VECTORS / (above + 1))
                    if (t->rows == above + 1 && (bytes - 1) / VECTOR_BYTES == whole)
                        K(in_turns)((tile_variant){above + 1, whole + 1, ANY_LAYOUT, true}, t, a, b,
                                    c, bytes - whole * VECTOR_BYTES);
        }
}

STRIPS(in_place, ROWS, B_IN_PLACE)
STRIPS(by_columns, ROWS, A_BY_COLUMNS)

CG_INLINE bool K(is_lone)(const cg_tiles *t) {
    return !INTEGERS && t->lone && t->b_panel == PANEL_BYTES;
}

static void K(tiles)(cg_tiles *t) {
#if defined(HAS_REAL_BODIES) && VECTOR_BYTES == 64
    if (X(members_try_strips)(t))
        return;
#endif
    /* NOLINTBEGIN(clang-analyzer-deadcode.DeadStores): some kernels need neither */
    const bool whole = t->rows == ROWS;
    const bool b_packed = t->b_k == PANEL_BYTES && (t->b_padded || (size_t)t->cols % NR == 0);
    /* NOLINTEND(clang-analyzer-deadcode.DeadStores) */
    /* A body that a constant condition leaves out is not compiled. */
    if (ALWAYS_PACKED)
        (whole ? K(by_rows) : K(by_height)[t->rows - 1])(t);
    else if (K(is_lone)(t))
        ANY_SHAPE(lone)(t);
    else if (!PORTABLE && whole && t->a_k == X(word))
        (b_packed ? K(by_rows) : K(in_place))(t);
    else if (!PORTABLE && !INTEGERS && whole && b_packed && t->a_row == X(word))
        K(by_columns)(t);
    else
        K(by_height)[t->rows - 1](t);
}

/* Asks what the forms themselves ask, in the same order. */
static const char *K(body)(cg_form form, const cg_tiles *t) {
#ifdef HAS_REAL_BODIES
    if (form == CG_FORM_DOT && t->a_k == X(word) && cg_are_points((cg_type)X(sum), t->cols, t->k))
        return "points";
    if (form == CG_FORM_MEMBERS && X(members_is_tiny)(t))
        return "tiny";
#if VECTOR_BYTES == 64
    if (form == CG_FORM_MEMBERS ? X(members_shallow_for)(t, t->rows) != NULL
                                : form == CG_FORM_TILE && X(members_shallow_for_strips)(t))
        return "shallow";
#endif
#endif
    return form == CG_FORM_TILE && K(is_lone)(t) ? "lone" : NULL;
}

static const cg_kernel K(kernel) = {
    TILE_DESCRIPTOR,
    .arithmetic = CG_STRING(ARITHMETIC),
    .uses = CG_GENERAL,
    .b = {.type = (cg_type)X(b_type), .group = X(group)},
#ifdef OTHER_TILE
    .other = &OTHER_TILE,
#endif
    .forms[CG_FORM_STREAM] = X(stream_add),
    .end_stream = X(stream_end),
    .forms[CG_FORM_ACROSS] = X(group) == 1 ? ANY_SHAPE(across) : NULL,
#ifndef REPRODUCIBLE_ONLY
    .forms[CG_FORM_DOT] = X(own_dot),
    .dot_sums = DOT_SUMS,
#endif
#ifdef NARROW_SOURCES
    .widening_dots = X(widening_dots),
#endif
#ifdef HAS_REAL_BODIES
    .lone_cols = LONE_ROW_VECTORS * LANES,
    .forms[CG_FORM_MEMBERS] = X(members_kernel),
#ifdef HAS_LANE_PICKS
    .forms[CG_FORM_TALL] = X(tall_kernel),
#endif
#else
    .lone_cols = 2 * NR,
#endif
    .body = K(body),
    .to_panels = K(to_panels),
};

#include "tile_end.inc"
#undef OTHER_TILE
#undef ANY_SHAPE
