/* The register tile for ARITHMETIC in SHAPE, which tile.inc and narrow_tile.inc make kernels of.
 *
 *              b: one row of VECTORS vectors per step
 *             +--------+--------+
 *   a: ROWS   | sum    | sum    |     Each step loads b's row once, and multiplies it by each
 *   words,    | sum    | sum    |     word of a, spread over a vector. The sums stay in registers
 *   spread    | ...    | ...    |     for all of k.
 *             +--------+--------+
 *
 * One body serves every edge: it is inlined with constant bounds for each height and width.
 *
 * With READER, b is in padded panels of its own type, which that reader loads (see readers.h). */

#define ROWS (CG_PASTE(SHAPE, ROWS) / X(parts))
#define VECTORS CG_PASTE(SHAPE, VECTORS)
#define LANES (VECTOR_BYTES / X(word))
#define NR (VECTORS * LANES)
#define PANEL_BYTES (VECTORS * VECTOR_BYTES)
#ifdef READER
#define NARROW true
#define SHARED_STEPS (R(b_group) / X(group))   /* whose elements of b lie together */
#define B_BYTES (LANES * X(group) * R(b_size)) /* that one vector takes in one step */
#else
#define NARROW false
#define SHARED_STEPS 1
#define B_BYTES VECTOR_BYTES
#endif

_Static_assert(ROWS >= 1 && ROWS <= 8, "there is a function for each height up to eight");
_Static_assert(X(parts) > 1 || ROWS >= CG_LONE_ROWS, "a lone tile is one strip, in a tile's sums");
_Static_assert(PANEL_BYTES <= CG_MAX_PANEL_BYTES, "the packer's buffers hold no wider panel");
_Static_assert(ROWS *X(parts) * VECTORS <= MOST_SUMS, "the sums have to stay in registers");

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

/* What a strip needs where b's bytes have the other sign than the instruction takes. */
typedef struct {
    ints flip;         /* turns them into that sign, which moves each by 128 */
    uint32_t start[8]; /* of each row's sums, which makes up for the move */
} tile_signs;

enum { MAX_PANELS = 4 }; /* a tile of few rows spans several panels, to have enough chains */

CG_INLINE void prefetch_tile(const char *c, ptrdiff_t c_row, int rows, int bytes) {
    EACH (i, rows) {
        EACH (line, (bytes + CG_LINE - 1) / CG_LINE)
            __builtin_prefetch(c + line * CG_LINE, 1, 3);
        __builtin_prefetch(c + bytes - 1, 1, 3);
        NEXT_ROW(c, c_row);
    }
}

_Static_assert((int)CG_LONE_VECTORS <= (int)MAX_PANELS, "a tile's sums have room for a lone one's");

/* The part of a descriptor that follows from the arithmetic and the shape. */
#define TILE_DESCRIPTOR                                                                            \
    .variant = VARIANT, .isa = &ISA, .features = FEATURES, .a_type = (cg_type)X(a_type),           \
    .sum = (cg_type)X(sum), .input_bits = X(input_bits), .fused = FUSED, .group = X(group),        \
    .word = X(word), .lanes = LANES, .parts = X(parts), .mr = ROWS, .nr = NR, .tiles = K(tiles),   \
    .loops = &LOOPS

enum { UNROLL = CG_SHORTEST_TICK };
_Static_assert((UNROLL & (UNROLL - 1)) == 0, "steps are rounded to it with a mask");

/* A tile of twelve lines or more would fill the miss queue if its part of c were fetched at once.
 * It fetches `rows` rows in each unrolled turn instead, near the end, so that they stay in L1. */
typedef struct {
    ptrdiff_t next; /* the row that is due; negative until then */
    int rows;
} c_pace;

CG_INLINE bool can_pace(tile_form form, int unroll) {
    return unroll == UNROLL && form.rows * form.vectors * VECTOR_BYTES >= 12 * CG_LINE;
}

CG_INLINE c_pace start_c(tile_form form, int unroll, const cg_tiles *t, const char *c) {
    enum { LEAD = 128 }; /* steps */
    if (t->prefetch_c && can_pace(form, unroll) && 2 * t->k >= form.rows * UNROLL)
        return (c_pace){cg_min(LEAD - t->k, 0) / UNROLL, t->k < form.rows * UNROLL ? 2 : 1};
    if (t->prefetch_c)
        prefetch_tile(c, t->c_row, form.rows, form.vectors * VECTOR_BYTES);
    return (c_pace){form.rows, 0};
}

CG_INLINE void keep_pace(tile_form form, c_pace *pace, const char *c, ptrdiff_t c_row) {
    if (__builtin_expect((size_t)pace->next < (size_t)form.rows, 0))
        for (int i = 0; i < pace->rows; i++)
            prefetch_tile(c + (pace->next + i) * c_row, 0, 1, form.vectors * VECTOR_BYTES);
    pace->next += pace->rows;
}

/* The hardware is late for panels in L2, and does not follow the masked loads of a ragged b. */
enum { PACKED_LEAD = 8, RAGGED_LEAD = 16 }; /* steps */
CG_INLINE void prefetch_b(tile_form form, const char *b, ptrdiff_t b_k, int step,
                          ptrdiff_t ragged_lead) {
    b += step * b_k;
    if (is_packed(form.layout)) {
        const ptrdiff_t lead = PACKED_LEAD * cg_max(b_k, CG_LINE);
        const ptrdiff_t lines = step * b_k % CG_LINE < b_k ? (b_k + CG_LINE - 1) / CG_LINE : 0;
        EACH (line, lines)
            __builtin_prefetch(b + lead + line * CG_LINE, 0, 3);
    } else if (form.ragged && form.vectors > 1 && VECTOR_BYTES == CG_LINE) {
        EACH (line, form.vectors)
            __builtin_prefetch(b + ragged_lead + line * CG_LINE, 0, 3);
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

CG_INLINE X(vec) K(read)(tile_form form, const char *b, ptrdiff_t b_panel, int v, int shared_step,
                         ptrdiff_t last_bytes, const tile_signs *signs) {
    const char *from = b + v / VECTORS * b_panel + v % VECTORS * SHARED_STEPS * B_BYTES;
#ifdef READER
    (void)form, (void)last_bytes;
    const ints value = (ints)R(read)(from, shared_step);
    return (X(vec))(X(input_bits) == 8 ? value ^ signs->flip : value);
#else
    (void)shared_step, (void)signs;
    return is_packed(form.layout) ? LOAD(from) : K(load)(form, from, v, last_bytes);
#endif
}

/* Takes step p from where a and b point. */
CG_INLINE void K(step)(tile_form form, K(sums) sum, const row_walk *a, ptrdiff_t a_k, const char *b,
                       ptrdiff_t b_k, int p, ptrdiff_t b_panel, ptrdiff_t last_bytes,
                       const tile_signs *signs) {
    /* A widened vector needs a register, so a wide tile has only one at a time. */
    const int at_once = NARROW && form.vectors > VECTORS ? 1 : form.vectors;
    if (SHARED_STEPS > 1) /* each step loads b again, since there are no registers to keep it in */
        __asm__ volatile("" : "+r"(b));
    b += (p - p % SHARED_STEPS) * b_k;
    EACH (first, form.vectors / at_once) {
        X(vec) row[MAX_PANELS * VECTORS];
        EACH (v, at_once)
            row[v] = K(read)(form, b, b_panel, first + v, p % SHARED_STEPS, last_bytes, signs);
        EACH (i, form.rows)
            EACH_PART {
                const X(vec) word = X(spread)(row_at(a, i) + p * a_k, part);
                EACH (v, at_once) {
                    X(vec) *chain = &sum[i][first + v][part];
                    HOLD(*chain, (i * X(parts) + part) * form.vectors + first + v);
                    *chain = X(madd)(word, row[v], *chain, part);
                }
            }
    }
}

#ifdef MATRIX_MADD
#include "matrix_steps.inc"
#endif

/* Every instruction counts here, since a core's other hardware thread may take half of its slots.
 */
CG_INLINE void K(accumulate)(tile_form form, K(sums) sum, cg_tiles *restrict t, const char *a,
                             const char *b, const char *c, ptrdiff_t last_bytes,
                             const tile_signs *signs) {
    const ptrdiff_t a_row = form.layout == A_BY_COLUMNS ? X(word) : t->a_row;
    const bool by_rows = NARROW || form.layout == A_BY_ROWS || form.layout == B_IN_PLACE;
    const ptrdiff_t a_k = by_rows ? X(word) : t->a_k;
    const bool b_packed = is_packed(form.layout);
    const ptrdiff_t b_panel = t->b_panel, b_k = b_packed || NARROW ? VECTORS * B_BYTES : t->b_k;
    const int unroll = form.layout == ANY_LAYOUT || form.ragged ? SHARED_STEPS
                       : b_packed                               ? UNROLL
                                                                : UNROLL / 2;
    /* Beyond a short b there may be no page, and looking for one takes longer than the tile. */
    const ptrdiff_t ragged_lead = t->k > 2 * RAGGED_LEAD ? RAGGED_LEAD * b_k : 0;
    c_pace pace = start_c(form, unroll, t, c);
    row_walk rows = start_rows(a, a_row, form.rows);
    ptrdiff_t left = t->k;
#ifdef MATRIX_MADD
    if (unroll == UNROLL)
        K(swap_blocks)(form, sum);
#endif
    while (left >= unroll) {
        ptrdiff_t steps = left & -unroll;
        if (t->ahead.left) {
            cg_look_ahead(&t->ahead);
            steps = cg_min(steps, t->ahead.tick);
        }
        left -= steps;
        do {
            if (can_pace(form, unroll))
                keep_pace(form, &pace, c, t->c_row);
            EACH (p, unroll) {
                prefetch_b(form, b, b_k, p, ragged_lead);
                hide_offsets(&rows);
#ifdef MATRIX_MADD
                if (unroll == UNROLL) {
                    if (p % 2 == 0)
                        K(two_steps)(form, sum, &rows, b, p, signs);
                    continue;
                }
#endif
                K(step)(form, sum, &rows, a_k, b, b_k, p, b_panel, last_bytes, signs);
            }
            advance_rows(&rows, unroll * a_k);
            b += unroll * b_k;
        } while (steps -= unroll);
    }
#ifdef MATRIX_MADD
    if (unroll == UNROLL)
        K(swap_blocks)(form, sum);
#endif
    for (int p = 0; SHARED_STEPS > 1 && p < left; p++)
        K(step)(form, sum, &rows, a_k, b, b_k, p, b_panel, last_bytes, signs);
    for (; SHARED_STEPS == 1 && unroll > 1 && left > 0; left--, advance_rows(&rows, a_k), b += b_k)
        K(step)(form, sum, &rows, a_k, b, b_k, 0, b_panel, last_bytes, signs);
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
                       ptrdiff_t last_bytes, const tile_signs *signs) {
    K(sums) sum;

    EACH_VECTOR EACH_PART sum[i][v][part] =
        X(input_bits) == 8 ? (X(vec))SPLAT(ints, signs->start[i]) : (X(vec)){0};
    K(accumulate)(form, sum, t, a, b, c, last_bytes, signs);
    EACH_VECTOR sum[i][v][0] = X(join)(sum[i][v][0], sum[i][v][X(parts) - 1]);
    K(update)(form, sum, t->update, c, t->c_row, last_bytes);
}

/* The same instruction adds up a row of a, if it is given ones for b. */
CG_INLINE void K(settle_signs)(tile_signs *signs, const cg_tiles *t, const char *a, int rows) {
    const bool moves = t->b_unsigned != TAKES_UNSIGNED_B((cg_type)X(a_type));
    const X(vec) ones = (X(vec))SPLAT(ints, 0x01010101U);
    *signs = (tile_signs){.flip = SPLAT(ints, moves ? 0x80808080U : 0U)};
    for (int i = 0; moves && i < rows; i++, a += t->a_row) {
        X(vec) even = {0}, odd = {0};
        ptrdiff_t p = 0;
        for (; p + 2 * LANES <= t->k; p += 2 * LANES) {
            even = X(madd)(LOAD(a + p * X(word)), ones, even, 0);
            odd = X(madd)(LOAD(a + (p + LANES) * X(word)), ones, odd, 0);
        }
        for (; p < t->k; p += LANES) {
            const ints last = load_part(a + p * X(word), cg_min(t->k - p, LANES) * X(word));
            even = X(madd)((X(vec))last, ones, even, 0);
        }
        const uint32_t moved = 128 * add_lanes((ints)even + (ints)odd);
        signs->start[i] = t->b_unsigned ? moved : -moved;
    }
}

/* Every strip of t, left to right. */
CG_INLINE void K(strips)(cg_tiles *restrict t, const int rows, const tile_layout layout) {
    const int panels = ROWS / rows < MAX_PANELS ? ROWS / rows : MAX_PANELS;
    /* The edge of such a strip takes in one more panel, for the same reason. */
    const int edge_panels =
        panels > 1 && (cg_type)X(sum) >= CG_F32 && X(parts) == 1 && !NARROW ? 2 : 1;
    const ptrdiff_t rest = (ptrdiff_t)((size_t)t->cols % (size_t)(panels * NR));
    const int edge =
        (int)(rest % NR) + (edge_panels > 1 && rest > NR ? (rest % NR ? NR : 2 * NR) : 0);
    const int edge_vectors = (edge + LANES - 1) / LANES;
    const ptrdiff_t last_bytes = (edge - (edge_vectors - 1) * LANES) * X(word);
    const tile_layout edge_layout = is_packed(layout) ? layout : ANY_LAYOUT;
    /* The many narrow kernels would take too long to compile with every edge of every height. */
    const bool by_vectors = NARROW && rows < ROWS;
    for (ptrdiff_t strip = 0; strip < t->count; strip++) {
        const char *a = t->a + strip * t->a_next, *b = t->b + strip * t->b_next;
        char *c = t->c + strip * t->c_next;
        ptrdiff_t cols = t->cols;
        tile_signs signs = {.flip = {0}};
        if (X(input_bits) == 8)
            K(settle_signs)(&signs, t, a, rows);
        for (; panels > 1 && cols >= panels * NR; cols -= panels * NR) {
            K(tile)((tile_form){rows, panels * VECTORS, ANY_LAYOUT, false}, t, a, b, c, 0, &signs);
            b += panels * t->b_panel;
            c += panels * PANEL_BYTES;
        }
        for (; cols > edge; cols -= NR, b += t->b_panel, c += PANEL_BYTES)
            K(tile)((tile_form){rows, VECTORS, layout, false}, t, a, b, c, 0, &signs);
        for (; by_vectors && cols > 0;
             cols -= LANES, b += SHARED_STEPS * B_BYTES, c += VECTOR_BYTES)
            K(tile)((tile_form){rows, 1, edge_layout, true}, t, a, b, c,
                    cg_min(cols, LANES) * X(word), &signs);
        EACH (whole, edge_panels * VECTORS)
            if (!by_vectors && edge_vectors == whole + 1)
                K(tile)((tile_form){rows, whole + 1, edge_layout, true}, t, a, b, c, last_bytes,
                        &signs);
    }
}

/* A function each, so that each has all registers to itself. */
#define STRIPS(name, rows, layout)                                                                 \
    CG_NOINLINE void K(name)(cg_tiles * t) {                                                       \
        if ((rows) <= ROWS - (NARROW && (layout) == ANY_LAYOUT))                                   \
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
static cg_tiles_fn *const K(by_height)[] = {K(rows_1), K(rows_2), K(rows_3), K(rows_4),
                                            K(rows_5), K(rows_6), K(rows_7), K(rows_8)};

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
__attribute__((unused)) static void K(to_panels)(char *to, ptrdiff_t panel_stride, const char *from,
                                                 ptrdiff_t from_stride, ptrdiff_t rows,
                                                 ptrdiff_t cols) {
    ptrdiff_t p = 0;
    for (; p + CG_STREAMS <= rows; p += CG_STREAMS)
        K(rows_to_panels)(CG_STREAMS, to + p * PANEL_BYTES, panel_stride, from + p * from_stride,
                          from_stride, cols * X(word));
    for (; p < rows; p++)
        K(rows_to_panels)(1, to + p * PANEL_BYTES, panel_stride, from + p * from_stride, 0,
                          cols * X(word));
}
