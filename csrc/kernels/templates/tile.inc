/* The kernel for operands in any layout and its descriptor, for ARITHMETIC in SHAPE (MAIN or
 * OTHER). OTHER_TILE, if it is defined, names the descriptor of the other shape. */

#define K(name) CG_PASTE(CG_PASTE(ARITHMETIC, SHAPE), name)
#include "tile_body.inc"

#include "across.inc"

CG_INLINE void K(turn)(tile_form form, K(sums) sum, const char *a, ptrdiff_t a_row, const char *b,
                       ptrdiff_t last_bytes) {
    EACH (v, form.vectors) {
        const X(vec) row = K(load)(form, b + v * VECTOR_BYTES, v, last_bytes);
        EACH (i, form.rows)
            EACH_PART sum[i][v][part] =
                X(madd)(X(spread)(a + i * a_row, part), row, sum[i][v][part], part);
    }
}

/* A tile of a few vectors would wait for its own additions, so steps take turns among several sets
 * of sums. b has no panels. */
CG_INLINE void K(in_turns)(tile_form form, const cg_tiles *restrict t, const char *a, const char *b,
                           char *c, ptrdiff_t last_bytes) {
    enum { MOST_TURNS = 4 };
    const int chains = form.rows * form.vectors * X(parts);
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
            K(turn)(form, sum[turn], a, a_row, b, last_bytes);
            a += a_k;
            b += b_k;
        }
    for (; left > 0; left--, a += a_k, b += b_k)
        K(turn)(form, sum[0], a, a_row, b, last_bytes);
    EACH_VECTOR {
        X(vec) total = {0};
        EACH (turn, turns)
            total += X(join)(sum[turn][i][v][0], sum[turn][i][v][X(parts) - 1]);
        sum[0][i][v][0] = total;
    }
    K(update)(form, sum[0], t->update, c, t->c_row, last_bytes);
}

CG_NOINLINE void K(lone)(const cg_tiles *t) {
    const ptrdiff_t row_bytes = t->cols * X(word);
    for (ptrdiff_t strip = 0; strip < t->count; strip++)
        for (ptrdiff_t at = 0; at < row_bytes; at += CG_LONE_VECTORS * VECTOR_BYTES) {
            const char *a = t->a + strip * t->a_next, *b = t->b + strip * t->b_next + at;
            char *c = t->c + strip * t->c_next + at;
            const ptrdiff_t bytes = cg_min(row_bytes - at, CG_LONE_VECTORS * VECTOR_BYTES);
            EACH (above, X(parts) == 1 ? CG_LONE_ROWS : 1)
                EACH (whole, CG_LONE_VECTORS / (above + 1))
                    if (t->rows == above + 1 && (bytes - 1) / VECTOR_BYTES == whole)
                        K(in_turns)((tile_form){above + 1, whole + 1, ANY_LAYOUT, true}, t, a, b, c,
                                    bytes - whole * VECTOR_BYTES);
        }
}

STRIPS(in_place, ROWS, B_IN_PLACE)
STRIPS(by_columns, ROWS, A_BY_COLUMNS)

static void K(tiles)(cg_tiles *t) {
#if defined(HAS_REAL_KERNELS) && VECTOR_BYTES == 64
    if (X(members_try_strips)(t))
        return;
#endif
    const bool whole = t->rows == ROWS;
    const bool b_packed = t->b_k == PANEL_BYTES && (t->b_padded || (size_t)t->cols % NR == 0);
    if ((cg_type)X(sum) >= CG_F32 && t->lone && t->b_panel == PANEL_BYTES)
        K(lone)(t);
    else if (whole && t->a_k == X(word))
        (b_packed ? K(by_rows) : K(in_place))(t);
    else if (whole && b_packed && t->a_row == X(word))
        K(by_columns)(t);
    else
        K(by_height)[t->rows - 1](t);
}

static const cg_kernel K(kernel) = {
    TILE_DESCRIPTOR,
    .arithmetic = CG_STRING(ARITHMETIC),
    .b_type = (cg_type)X(b_type),
    .b_group = X(group),
    .dot_sums = DOT_SUMS,
#ifdef OTHER_TILE
    .other = &OTHER_TILE,
#endif
    .dots = X(dots),
    .across = X(group) == 1 ? K(across) : NULL,
    .stream = X(stream_add),
    .end_stream = X(stream_end),
#ifdef HAS_REAL_KERNELS
    .members = X(members_kernel),
#ifdef HAS_LANE_PICKS
    .tall = X(tall_kernel),
#endif
#endif
    .to_panels = K(to_panels),
};

#include "tile_end.inc"
#undef OTHER_TILE
