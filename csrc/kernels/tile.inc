/* The register-tile kernel and its descriptor, for ARITHMETIC in SHAPE (MAIN or OTHER).
 *
 *              b: one row of VECTORS vectors per step
 *             +--------+--------+
 *   a: ROWS   | sum    | sum    |     Each step loads b's row once, and multiplies it by each
 *   words,    | sum    | sum    |     word of a, spread over a vector. The sums stay in registers
 *   spread    | ...    | ...    |     for all of k.
 *             +--------+--------+
 *
 * One body serves every edge: it is inlined with constant bounds for each height and width. */

#define K(name) CG_PASTE(CG_PASTE(ARITHMETIC, SHAPE), name)
#define ROWS (CG_PASTE(SHAPE, ROWS) / X(parts))
#define VECTORS CG_PASTE(SHAPE, VECTORS)
#define LANES (VECTOR_BYTES / X(word))
#define NR (VECTORS * LANES)
#define PANEL_BYTES (VECTORS * VECTOR_BYTES)

#ifndef CG_TILE_FORM
#define CG_TILE_FORM
/* The common layouts get an unrolled loop with constant offsets. The first two have b packed, so
 * that its last vector can be loaded whole. */
typedef enum { A_BY_ROWS, A_BY_COLUMNS, B_IN_PLACE, ANY_LAYOUT } tile_layout;

CG_INLINE bool is_packed(tile_layout layout) {
    return layout == A_BY_ROWS || layout == A_BY_COLUMNS;
}

/* The constants of one copy of the body. */
typedef struct {
    int rows, vectors;
    tile_layout layout;
    bool ragged; /* the last vector is partial */
} tile_form;
enum { LONE_VECTORS = 4 };
enum { MAX_PANELS = 4 }; /* a tile of few rows spans several panels, to have enough chains */

CG_INLINE void prefetch_tile(const char *c, ptrdiff_t c_row, int rows, int bytes) {
    EACH (i, rows) {
        EACH (line, (bytes + CG_LINE - 1) / CG_LINE)
            __builtin_prefetch(c + line * CG_LINE, 1, 3);
        __builtin_prefetch(c + bytes - 1, 1, 3);
        NEXT_ROW(c, c_row);
    }
}
#endif

typedef X(vec) K(sums)[ROWS][MAX_PANELS * VECTORS][X(parts)];

#define EACH_VECTOR                                                                                \
    CG_UNROLL                                                                                      \
    for (int i = 0; i < form.rows; i++)                                                            \
        CG_UNROLL                                                                                  \
    for (int v = 0; v < form.vectors; v++)
#define EACH_PART                                                                                  \
    CG_UNROLL                                                                                      \
    for (int part = 0; part < X(parts); part++)

CG_INLINE X(vec) K(load)(tile_form form, const char *from, int v, ptrdiff_t last_bytes) {
    if (form.ragged && v == form.vectors - 1)
        return (X(vec))load_part(from, last_bytes);
    return LOAD(from);
}

CG_INLINE void K(store)(tile_form form, char *to, X(vec) value, int v, ptrdiff_t last_bytes) {
    if (form.ragged && v == form.vectors - 1 && last_bytes < VECTOR_BYTES)
        store_part(to, (ints)value, last_bytes);
    else
        *(X(any_vec) *)to = value;
}

CG_INLINE void K(step)(tile_form form, K(sums) sum, const row_walk *a, ptrdiff_t a_offset,
                       const char *b, ptrdiff_t b_panel, ptrdiff_t last_bytes) {
    X(vec) row[MAX_PANELS * VECTORS];
    EACH (v, form.vectors) {
        const char *from = b + v / VECTORS * b_panel + v % VECTORS * VECTOR_BYTES;
        row[v] = is_packed(form.layout) ? LOAD(from) : K(load)(form, from, v, last_bytes);
    }
    EACH (i, form.rows)
        EACH_PART {
            const X(vec) word = X(spread)(row_at(a, i) + a_offset, part);
            EACH (v, form.vectors) {
                HOLD(sum[i][v][part], (i * X(parts) + part) * form.vectors + v);
                sum[i][v][part] = X(madd)(word, row[v], sum[i][v][part], part);
            }
        }
}

/* Every instruction counts here, since a core's other hardware thread may take half of its slots.
 */
CG_INLINE void K(accumulate)(tile_form form, K(sums) sum, cg_tiles *restrict t, const char *a,
                             const char *b, const char *c, ptrdiff_t last_bytes) {
    enum {
        UNROLL = CG_SHORTEST_TICK,
        B_AHEAD = 8 /* steps: about the latency of L2, twice over */
    };
    const ptrdiff_t a_row = form.layout == A_BY_COLUMNS ? X(word) : t->a_row;
    const ptrdiff_t a_k = form.layout == A_BY_ROWS || form.layout == B_IN_PLACE ? X(word) : t->a_k;
    const bool b_packed = is_packed(form.layout);
    const ptrdiff_t b_panel = t->b_panel, b_k = b_packed ? PANEL_BYTES : t->b_k;
    const int unroll = form.layout == ANY_LAYOUT || form.ragged ? 1
                       : b_packed                               ? UNROLL
                                                                : UNROLL / 2;
    if (t->prefetch_c)
        prefetch_tile(c, t->c_row, form.rows, form.vectors * VECTOR_BYTES);
    row_walk rows = start_rows(a, a_row, form.rows);
    ptrdiff_t left = t->k;
    while (left >= unroll) {
        ptrdiff_t steps = left & -unroll;
        if (t->ahead.left) {
            cg_look_ahead(&t->ahead);
            steps = cg_min(steps, t->ahead.tick);
        }
        left -= steps;
        do {
            EACH (p, unroll) {
                EACH (line, (PANEL_BYTES + CG_LINE - 1) / CG_LINE) {
                    if (b_packed)
                        __builtin_prefetch(b + (p + B_AHEAD) * PANEL_BYTES + line * CG_LINE, 0, 3);
                }
                K(step)(form, sum, &rows, p * a_k, b + p * b_k, b_panel, last_bytes);
            }
            advance_rows(&rows, unroll * a_k);
            b += unroll * b_k;
        } while (steps -= unroll);
    }
    for (; unroll > 1 && left > 0; left--, advance_rows(&rows, a_k), b += b_k)
        K(step)(form, sum, &rows, 0, b, b_panel, last_bytes);
}

/* All loads come before the first store. Rows of c are often a multiple of 4 KiB apart, and then a
 * load would be held up by a store to the row above, which it seems to match. */
CG_INLINE void K(update)(tile_form form, K(sums) sum, const cg_update *how, char *c,
                         ptrdiff_t c_row, ptrdiff_t last_bytes) {
    const X(vec) alpha = SCALAR(how->alpha), beta = SCALAR(how->beta);

    if (how->overwrite) {
        EACH_VECTOR sum[i][v][0] = X(fold)(alpha, sum[i][v][0], beta);
    } else {
        const char *row = c;
        EACH (i, form.rows) {
            EACH (v, form.vectors) {
                const X(vec) total = beta * K(load)(form, row + v * VECTOR_BYTES, v, last_bytes);
                sum[i][v][0] = X(fold)(alpha, sum[i][v][0], total);
            }
            NEXT_ROW(row, c_row);
        }
    }
    EACH (i, form.rows) {
        EACH (v, form.vectors)
            K(store)(form, c + v * VECTOR_BYTES, sum[i][v][0], v, last_bytes);
        NEXT_ROW(c, c_row);
    }
}

CG_INLINE void K(tile)(tile_form form, cg_tiles *restrict t, const char *a, const char *b, char *c,
                       ptrdiff_t last_bytes) {
    K(sums) sum;

    EACH_VECTOR EACH_PART sum[i][v][part] = (X(vec)){0};
    K(accumulate)(form, sum, t, a, b, c, last_bytes);
    EACH_VECTOR sum[i][v][0] = X(join)(sum[i][v][0], sum[i][v][X(parts) - 1]);
    K(update)(form, sum, t->update, c, t->c_row, last_bytes);
}

/* Every strip of t, left to right. */
CG_INLINE void K(strips)(cg_tiles *restrict t, const int rows, const tile_layout layout) {
    const int panels = ROWS / rows < MAX_PANELS ? ROWS / rows : MAX_PANELS;
    const int edge = (int)((size_t)t->cols % NR), edge_vectors = (edge + LANES - 1) / LANES;
    const ptrdiff_t last_bytes = (edge - (edge_vectors - 1) * LANES) * X(word);
    const tile_layout edge_layout = is_packed(layout) ? layout : ANY_LAYOUT;
    for (ptrdiff_t strip = 0; strip < t->count; strip++) {
        const char *a = t->a + strip * t->a_next, *b = t->b + strip * t->b_next;
        char *c = t->c + strip * t->c_next;
        ptrdiff_t cols = t->cols;
        for (; panels > 1 && cols >= panels * NR; cols -= panels * NR) {
            K(tile)((tile_form){rows, panels * VECTORS, ANY_LAYOUT, false}, t, a, b, c, 0);
            b += panels * t->b_panel;
            c += panels * PANEL_BYTES;
        }
        for (; cols >= NR; cols -= NR, b += t->b_panel, c += PANEL_BYTES)
            K(tile)((tile_form){rows, VECTORS, layout, false}, t, a, b, c, 0);
        if (edge_vectors == 1)
            K(tile)((tile_form){rows, 1, edge_layout, true}, t, a, b, c, last_bytes);
        else if (edge_vectors == 2)
            K(tile)((tile_form){rows, 2, edge_layout, true}, t, a, b, c, last_bytes);
        else if (VECTORS >= 3 && edge_vectors == 3)
            K(tile)((tile_form){rows, 3, edge_layout, true}, t, a, b, c, last_bytes);
        else if (VECTORS >= 4 && edge_vectors == 4)
            K(tile)((tile_form){rows, 4, edge_layout, true}, t, a, b, c, last_bytes);
    }
}

CG_INLINE void K(turn)(tile_form form, X(vec) chains[LONE_VECTORS][X(parts)], const char *a,
                       const char *b, ptrdiff_t last_bytes) {
    EACH (v, form.vectors) {
        const X(vec) row = K(load)(form, b + v * VECTOR_BYTES, v, last_bytes);
        EACH_PART chains[v][part] = X(madd)(X(spread)(a, part), row, chains[v][part], part);
    }
}

/* A row of a few vectors would wait for its own additions, so steps take turns among several sets
 * of sums. b has no panels. */
CG_INLINE void K(row_in_turns)(const int vectors, const cg_tiles *restrict t, const char *a,
                               const char *b, char *c, ptrdiff_t last_bytes) {
    const tile_form form = {1, vectors, ANY_LAYOUT, true};
    const int turns = vectors * X(parts) <= 2 ? 4 : vectors * X(parts) <= 4 ? 2 : 1;
    const ptrdiff_t a_k = t->a_k, b_k = t->b_k;
    X(vec) chains[4][LONE_VECTORS][X(parts)];
    EACH (turn, turns)
        EACH (v, vectors)
            EACH_PART chains[turn][v][part] = (X(vec)){0};
    const ptrdiff_t b_lead = cg_max(2 * CG_KIB / cg_max(cg_abs(b_k), 1), 8) * b_k;
    ptrdiff_t left = t->k;
    for (; left >= turns; left -= turns)
        EACH (turn, turns) {
            __builtin_prefetch(b + b_lead, 0, 3); /* the hardware does not follow masked loads */
            K(turn)(form, chains[turn], a, b, last_bytes);
            a += a_k;
            b += b_k;
        }
    for (; left > 0; left--, a += a_k, b += b_k)
        K(turn)(form, chains[0], a, b, last_bytes);
    K(sums) sum;
    EACH (v, vectors) {
        sum[0][v][0] = (X(vec)){0};
        EACH (turn, turns)
            sum[0][v][0] += X(join)(chains[turn][v][0], chains[turn][v][X(parts) - 1]);
    }
    K(update)(form, sum, t->update, c, 0, last_bytes);
}

CG_NOINLINE void K(lone_row)(const cg_tiles *t) {
    const ptrdiff_t row_bytes = t->cols * X(word);
    for (ptrdiff_t strip = 0; strip < t->count; strip++)
        for (ptrdiff_t at = 0; at < row_bytes; at += LONE_VECTORS * VECTOR_BYTES) {
            const char *a = t->a + strip * t->a_next, *b = t->b + strip * t->b_next + at;
            char *c = t->c + strip * t->c_next + at;
            const ptrdiff_t bytes = cg_min(row_bytes - at, LONE_VECTORS * VECTOR_BYTES);
            EACH (whole, LONE_VECTORS)
                if ((bytes - 1) / VECTOR_BYTES == whole)
                    K(row_in_turns)(whole + 1, t, a, b, c, bytes - whole * VECTOR_BYTES);
        }
}

/* A function each, so that each has all registers to itself. */
#define STRIPS(name, rows, layout)                                                                 \
    CG_NOINLINE void K(name)(cg_tiles * t) {                                                       \
        if ((rows) <= ROWS)                                                                        \
            K(strips)(t, rows, layout);                                                            \
    }
STRIPS(rows_1, 1, ANY_LAYOUT)
STRIPS(rows_2, 2, ANY_LAYOUT)
STRIPS(rows_3, 3, ANY_LAYOUT)
STRIPS(rows_4, 4, ANY_LAYOUT)
STRIPS(rows_5, 5, ANY_LAYOUT)
STRIPS(rows_6, 6, ANY_LAYOUT)
STRIPS(rows_7, 7, ANY_LAYOUT)
STRIPS(rows_8, 8, ANY_LAYOUT)
STRIPS(by_rows, ROWS, A_BY_ROWS)
STRIPS(in_place, ROWS, B_IN_PLACE)
STRIPS(by_columns, ROWS, A_BY_COLUMNS)

static void K(tiles)(cg_tiles *t) {
    static cg_tiles_fn *const by_height[] = {K(rows_1), K(rows_2), K(rows_3), K(rows_4),
                                             K(rows_5), K(rows_6), K(rows_7), K(rows_8)};
    const bool whole = t->rows == ROWS;
    const bool b_packed = t->b_k == PANEL_BYTES && (t->b_padded || (size_t)t->cols % NR == 0);
    if ((cg_type)X(sum) >= CG_F32 && t->lone && t->b_panel == PANEL_BYTES)
        K(lone_row)(t);
    else if (whole && t->a_k == X(word))
        (b_packed ? K(by_rows) : K(in_place))(t);
    else if (whole && b_packed && t->a_row == X(word))
        K(by_columns)(t);
    else
        by_height[t->rows - 1](t);
}

CG_INLINE void K(rows_to_panels)(const int rows, char *to, ptrdiff_t panel_stride, const char *from,
                                 ptrdiff_t from_stride, ptrdiff_t bytes) {
    for (; bytes >= PANEL_BYTES; bytes -= PANEL_BYTES, to += panel_stride, from += PANEL_BYTES)
        EACH (p, rows)
            EACH (v, VECTORS)
                ((X(any_vec) *)to)[p * VECTORS + v] =
                    LOAD(from + p * from_stride + v * VECTOR_BYTES);
    for (; bytes > 0; bytes -= VECTOR_BYTES, to += VECTOR_BYTES, from += VECTOR_BYTES)
        EACH (p, rows)
            *(any_ints *)(to + p * PANEL_BYTES) =
                load_part(from + p * from_stride, cg_min(bytes, VECTOR_BYTES));
}

/* Reads a few rows at a time, which gives the hardware that many streams to prefetch. */
static void K(to_panels)(char *to, ptrdiff_t panel_stride, const char *from, ptrdiff_t from_stride,
                         ptrdiff_t rows, ptrdiff_t cols) {
    ptrdiff_t p = 0;
    for (; p + CG_STREAMS <= rows; p += CG_STREAMS)
        K(rows_to_panels)(CG_STREAMS, to + p * PANEL_BYTES, panel_stride, from + p * from_stride,
                          from_stride, cols * X(word));
    for (; p < rows; p++)
        K(rows_to_panels)(1, to + p * PANEL_BYTES, panel_stride, from + p * from_stride, 0,
                          cols * X(word));
}

static const cg_kernel K(kernel) = {
    .arithmetic = CG_STRING(ARITHMETIC),
    .variant = VARIANT,
    .isa = ISA,
    .features = FEATURES,
    .input = (cg_type)X(input),
    .sum = (cg_type)X(sum),
    .input_bits = X(input_bits),
    .fused = FUSED,
    .group = X(group),
    .word = X(word),
    .lanes = LANES,
    .parts = X(parts),
    .mr = ROWS,
    .nr = NR,
    .dot_sums = DOT_SUMS,
    .tiles = K(tiles),
    .dots = X(dots),
    .stream = X(stream_add),
    .end_stream = X(stream_end),
#ifdef HAS_REAL_KERNELS
    .members = X(members_kernel),
#endif
    .to_panels = K(to_panels),
    .lines = &LINES,
};

#undef K
#undef ROWS
#undef VECTORS
#undef LANES
#undef NR
#undef PANEL_BYTES
#undef EACH_VECTOR
#undef EACH_PART
#undef STRIPS
#undef SHAPE
