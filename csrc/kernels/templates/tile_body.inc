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

#include "panel_copy.h"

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
/* Operands of grouped words are packed, so no body is made for whole strips of other layouts. */
#define ALWAYS_PACKED (NARROW || X(group) > 1)

_Static_assert(ROWS >= 1 && ROWS <= 8, "there is a function for each height up to eight");
_Static_assert(X(parts) > 1 || ROWS >= CG_LONE_ROWS, "a lone tile is one strip, in a tile's sums");
_Static_assert(PANEL_BYTES <= CG_MAX_PANEL_BYTES, "the packer's buffers hold no wider panel");
_Static_assert(ROWS *X(parts) * VECTORS <= MOST_SUMS, "the sums have to stay in registers");

#ifndef CG_TILE_SHARED
#define CG_TILE_SHARED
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
} tile_variant;

CG_INLINE bool is_unrolled(tile_variant variant) {
    return variant.layout != ANY_LAYOUT && !variant.ragged;
}

/* What a strip needs where b's bytes have the other sign than the instruction takes. */
typedef struct {
    ints flip;         /* turns them into that sign, which moves each by 128 */
    uint32_t start[8]; /* of each row's sums, which makes up for the move */
} tile_signs;

enum { MAX_PANELS = 4 }; /* a tile of few rows spans several panels, to have enough chains */

CG_INLINE void prefetch_tile(const char *c, ptrdiff_t c_row, int rows, int bytes) {
    EACH (i, rows) {
        prefetch_row(c, bytes);
        NEXT_ROW(c, c_row);
    }
}

_Static_assert((int)CG_LONE_VECTORS <= (int)MAX_PANELS, "a tile's sums have room for a lone one's");

/* The part of a descriptor that follows from the arithmetic and the shape. */
#define TILE_DESCRIPTOR                                                                            \
    .variant = VARIANT, .isa = &ISA, .features = FEATURES, .a.type = (cg_type)X(a_type),           \
    .operation = (cg_operation)X(operation), .sum = (cg_type)X(sum), .input_bits = X(input_bits),  \
    .fused = FUSED, .group = X(group), .word = X(word), .lanes = LANES, .parts = X(parts),         \
    .mr = ROWS, .nr = NR, .forms[CG_FORM_TILE] = K(tiles), .loops = &LOOPS

enum { UNROLL = CG_SHORTEST_TICK };
_Static_assert((UNROLL & (UNROLL - 1)) == 0, "steps are rounded to it with a mask");

/* A tile of twelve lines or more would fill the miss queue if its part of c were fetched at once.
 * It fetches `rows` rows in each unrolled turn instead, near the end, so that they stay in L1. */
typedef struct {
    ptrdiff_t next; /* the row that is due; negative until then */
    int rows;
} c_pace;

CG_INLINE bool can_pace(tile_variant variant, int unroll) {
    return unroll == UNROLL && variant.rows * variant.vectors * VECTOR_BYTES >= 12 * CG_LINE;
}

CG_INLINE c_pace start_c(tile_variant variant, int unroll, const cg_tiles *t, const char *c) {
    enum { LEAD = 128 }; /* steps */
    if (t->prefetch_c && can_pace(variant, unroll) && 2 * t->k >= variant.rows * UNROLL)
        return (c_pace){cg_min(LEAD - t->k, 0) / UNROLL, t->k < variant.rows * UNROLL ? 2 : 1};
    if (t->prefetch_c)
        prefetch_tile(c, t->c_row, variant.rows, variant.vectors * VECTOR_BYTES);
    return (c_pace){variant.rows, 0};
}

CG_INLINE void keep_pace(tile_variant variant, c_pace *pace, const char *c, ptrdiff_t c_row) {
    if (__builtin_expect((size_t)pace->next < (size_t)variant.rows, 0))
        for (int i = 0; i < pace->rows; i++)
            prefetch_tile(c + (pace->next + i) * c_row, 0, 1, variant.vectors * VECTOR_BYTES);
    pace->next += pace->rows;
}

/* The hardware is late for panels in L2, and does not follow the masked loads of a ragged b. */
enum { PACKED_LEAD = 8, RAGGED_LEAD = 16 }; /* steps */
CG_INLINE void prefetch_b(tile_variant variant, const char *b, ptrdiff_t b_k, int step,
                          ptrdiff_t ragged_lead) {
    b += step * b_k;
    if (is_packed(variant.layout)) {
        const ptrdiff_t lead = PACKED_LEAD * cg_max(b_k, CG_LINE);
        const ptrdiff_t lines = step * b_k % CG_LINE < b_k ? (b_k + CG_LINE - 1) / CG_LINE : 0;
        EACH (line, lines)
            __builtin_prefetch(b + lead + line * CG_LINE, 0, 3);
    } else if (variant.ragged && variant.vectors > 1 && VECTOR_BYTES == CG_LINE) {
        EACH (line, variant.vectors)
            __builtin_prefetch(b + ragged_lead + line * CG_LINE, 0, 3);
    }
}
#endif

typedef X(vec) K(sums)[ROWS][MAX_PANELS * VECTORS][X(parts)];

#define EACH_VECTOR                                                                                \
    CG_UNROLL                                                                                      \
    for (int i = 0; i < variant.rows; i++)                                                         \
        CG_UNROLL                                                                                  \
    for (int v = 0; v < variant.vectors; v++)
#define EACH_PART                                                                                  \
    CG_UNROLL                                                                                      \
    for (int part = 0; part < X(parts); part++)

CG_INLINE X(vec) K(load)(tile_variant variant, const char *from, int v, ptrdiff_t last_bytes) {
    if (variant.ragged && v == variant.vectors - 1)
        return (X(vec))load_part(from, last_bytes);
    return LOAD(from);
}

CG_INLINE void K(store)(tile_variant variant, char *to, X(vec) value, int v, ptrdiff_t last_bytes) {
    if (variant.ragged && v == variant.vectors - 1 && last_bytes < VECTOR_BYTES)
        store_part(to, (ints)value, last_bytes);
    else
        *(X(any_vec) *)to = value;
}

CG_INLINE X(vec) K(read)(tile_variant variant, const char *b, ptrdiff_t b_panel, int v,
                         int shared_step, ptrdiff_t last_bytes, const tile_signs *signs) {
    const char *from = b + v / VECTORS * b_panel + v % VECTORS * SHARED_STEPS * B_BYTES;
#ifdef READER
    (void)variant, (void)last_bytes;
    const ints value = (ints)R(read)(from, shared_step);
    return (X(vec))(X(input_bits) == 8 ? value ^ signs->flip : value);
#else
    (void)shared_step, (void)signs;
    return is_packed(variant.layout) ? LOAD(from) : K(load)(variant, from, v, last_bytes);
#endif
}

/* A low and wide tile lacks the registers for a row of b. gcc finds its own way round that, and
 * clang has to be told to keep the words of a instead. */
CG_INLINE bool K(keeps_a)(tile_variant variant) {
    return HOLDS_ORDER_LOADS && variant.vectors > VECTORS;
}

/* Takes step p from where a and b point. */
CG_INLINE void K(step)(tile_variant variant, K(sums) sum, const row_walk *a, ptrdiff_t a_k,
                       const char *b, ptrdiff_t b_k, int p, ptrdiff_t b_panel, ptrdiff_t last_bytes,
                       const tile_signs *signs) {
    /* A widened vector needs a register, so a wide tile has only one at a time. */
    const bool keeps_a = K(keeps_a)(variant);
    const int at_once = keeps_a || (NARROW && variant.vectors > VECTORS) ? 1 : variant.vectors;
    X(vec) words[ROWS][X(parts)];
    if (keeps_a)
        EACH (i, variant.rows)
            EACH_PART words[i][part] = X(spread)(row_at(a, i) + p * a_k, part);
    if (SHARED_STEPS > 1) /* each step loads b again, since there are no registers to keep it in */
        __asm__ volatile("" : "+r"(b));
    b += (p - p % SHARED_STEPS) * b_k;
    EACH (first, variant.vectors / at_once) {
        X(vec) row[MAX_PANELS * VECTORS];
        EACH (v, at_once)
            row[v] = K(read)(variant, b, b_panel, first + v, p % SHARED_STEPS, last_bytes, signs);
        EACH (i, variant.rows)
            EACH_PART {
                const X(vec) word =
                    keeps_a ? words[i][part] : X(spread)(row_at(a, i) + p * a_k, part);
                EACH (v, at_once) {
                    X(vec) *chain = &sum[i][first + v][part];
                    SET_HELD(*chain, (i * X(parts) + part) * variant.vectors + first + v,
                             X(madd)(word, row[v], *chain, part));
                }
            }
    }
}

#ifdef MATRIX_MADD
#include "matrix_steps.inc"
#endif

/* Every instruction counts here, since a core's other hardware thread may take half of its slots.
 */
CG_INLINE void K(accumulate)(tile_variant variant, K(sums) sum, cg_tiles *restrict t, const char *a,
                             const char *b, const char *c, ptrdiff_t last_bytes,
                             const tile_signs *signs) {
    const ptrdiff_t a_row = variant.layout == A_BY_COLUMNS ? X(word) : t->a_row;
    const bool by_rows = NARROW || variant.layout == A_BY_ROWS || variant.layout == B_IN_PLACE;
    const ptrdiff_t a_k = by_rows ? X(word) : t->a_k;
    const bool b_packed = is_packed(variant.layout);
    const ptrdiff_t b_panel = t->b_panel, b_k = b_packed || NARROW ? VECTORS * B_BYTES : t->b_k;
    const int unroll = PORTABLE || !is_unrolled(variant) ? SHARED_STEPS
                       : b_packed                        ? UNROLL
                                                         : UNROLL / 2;
    /* Beyond a short b there may be no page, and looking for one takes longer than the tile. */
    const ptrdiff_t ragged_lead = t->k > 2 * RAGGED_LEAD ? RAGGED_LEAD * b_k : 0;
    c_pace pace = start_c(variant, unroll, t, c);
    row_walk rows = start_rows(a, a_row, variant.rows);
    ptrdiff_t left = t->k;
#ifdef MATRIX_MADD
    if (unroll == UNROLL)
        K(swap_blocks)(variant, sum);
#endif
    while (left >= unroll) {
        ptrdiff_t steps = left & -unroll;
        if (t->ahead.left) {
            cg_look_ahead(&t->ahead);
            steps = cg_min(steps, t->ahead.tick);
        }
        left -= steps;
        do {
            if (can_pace(variant, unroll))
                keep_pace(variant, &pace, c, t->c_row);
            EACH (p, unroll) {
                prefetch_b(variant, b, b_k, p, ragged_lead);
                hide_offsets(&rows);
#ifdef MATRIX_MADD
                if (unroll == UNROLL) {
                    if (p % 2 == 0)
                        K(two_steps)(variant, sum, &rows, b, p, signs);
                    continue;
                }
#endif
                K(step)(variant, sum, &rows, a_k, b, b_k, p, b_panel, last_bytes, signs);
            }
            advance_rows(&rows, unroll * a_k);
            b += unroll * b_k;
        } while (steps -= unroll);
    }
#ifdef MATRIX_MADD
    if (unroll == UNROLL)
        K(swap_blocks)(variant, sum);
#endif
    for (int p = 0; SHARED_STEPS > 1 && p < left; p++)
        K(step)(variant, sum, &rows, a_k, b, b_k, p, b_panel, last_bytes, signs);
    for (; SHARED_STEPS == 1 && unroll > 1 && left > 0; left--, advance_rows(&rows, a_k), b += b_k)
        K(step)(variant, sum, &rows, a_k, b, b_k, 0, b_panel, last_bytes, signs);
}

/* All loads come before the first store. Rows of c are often a multiple of 4 KiB apart, and then a
 * load would be held up by a store to the row above, which it seems to match. */
CG_INLINE void K(update)(tile_variant variant, K(sums) sum, const cg_update *how, char *c,
                         ptrdiff_t c_row, ptrdiff_t last_bytes) {
    const X(vec) alpha = SCALAR(how->alpha), beta = SCALAR(how->beta);

    if (how->overwrite) {
        EACH_VECTOR sum[i][v][0] = X(fold)(alpha, sum[i][v][0], beta);
    } else {
        const char *row = c;
        EACH (i, variant.rows) {
            EACH (v, variant.vectors) {
                const X(vec) total = beta * K(load)(variant, row + v * VECTOR_BYTES, v, last_bytes);
                sum[i][v][0] = X(fold)(alpha, sum[i][v][0], total);
            }
            NEXT_ROW(row, c_row);
        }
    }
    EACH (i, variant.rows) {
        EACH (v, variant.vectors)
            K(store)(variant, c + v * VECTOR_BYTES, sum[i][v][0], v, last_bytes);
        NEXT_ROW(c, c_row);
    }
}

CG_INLINE void K(tile)(tile_variant variant, cg_tiles *restrict t, const char *a, const char *b,
                       char *c, ptrdiff_t last_bytes, const tile_signs *signs) {
    K(sums) sum;

    EACH_VECTOR EACH_PART sum[i][v][part] =
        X(input_bits) == 8 ? (X(vec))SPLAT(ints, signs->start[i]) : (X(vec)){0};
    K(accumulate)(variant, sum, t, a, b, c, last_bytes, signs);
    EACH_VECTOR sum[i][v][0] = X(join)(sum[i][v][0], sum[i][v][X(parts) - 1]);
#ifdef ROOT
    if (t->takes_root)
        EACH_VECTOR sum[i][v][0] = ROOT(sum[i][v][0]);
#endif
    K(update)(variant, sum, t->update, c, t->c_row, last_bytes);
}

CG_INLINE bool K(flips_b)(bool b_unsigned) {
    return b_unsigned != TAKES_UNSIGNED_B((cg_type)X(a_type));
}

/* A row of bytes has one word of side data: what its sums start at. */
CG_INLINE void K(read_signs)(tile_signs *signs, const cg_tiles *t, const char *a, int rows) {
    signs->flip = SPLAT(ints, K(flips_b)(t->b_unsigned) ? 0x80808080U : 0U);
    EACH (i, rows)
        signs->start[i] = *(const any_u32 *)(a + i * t->a_row + t->k * X(word));
}

/* Every strip of t, left to right. */
CG_INLINE void K(strips)(cg_tiles *restrict t, const int rows, const tile_layout layout) {
    /* Sixteen registers cannot hold a wide tile, three words, a widened vector and its product. */
    const bool crowded = NARROW && INTEGERS && MOST_SUMS < 16 && rows > 2;
    const int panels = crowded ? 1 : ROWS / rows < MAX_PANELS ? ROWS / rows : MAX_PANELS;
    /* A low strip has too few chains in one panel, so its tiles span several, its edge too. */
    enum { MOST_EDGE_PANELS = !INTEGERS && X(parts) == 1 && !NARROW ? 2 : 1 };
    const int edge_panels = panels > 1 ? MOST_EDGE_PANELS : 1;
    const ptrdiff_t rest = (ptrdiff_t)((size_t)t->cols % (size_t)(panels * NR));
    const int edge = (int)(rest % (edge_panels * NR));
    const int edge_vectors = (edge + LANES - 1) / LANES;
    const ptrdiff_t last_bytes = (edge - (edge_vectors - 1) * LANES) * X(word);
    const tile_layout edge_layout = is_packed(layout) ? layout : ANY_LAYOUT;
    /* Every edge of every height would take too long to compile, so the narrow kernels and those on
     * integers take a low strip's edge one vector at a time. */
    const bool by_vectors = (NARROW || INTEGERS) && rows < ROWS;
    for (ptrdiff_t strip = 0; strip < t->count; strip++) {
        const char *a = t->a + strip * t->a_next, *b = t->b + strip * t->b_next;
        char *c = t->c + strip * t->c_next;
        ptrdiff_t cols = t->cols;
        tile_signs signs = {.flip = {0}};
        if (X(input_bits) == 8)
            K(read_signs)(&signs, t, a, rows);
        for (; panels > 1 && cols >= panels * NR; cols -= panels * NR) {
            K(tile)((tile_variant){rows, panels * VECTORS, ANY_LAYOUT, false}, t, a, b, c, 0,
                    &signs);
            b += panels * t->b_panel;
            c += panels * PANEL_BYTES;
        }
        for (; (edge_panels == 1 || edge_panels < panels) && cols > edge;
             cols -= edge_panels * NR) {
            K(tile)((tile_variant){rows, edge_panels * VECTORS, layout, false}, t, a, b, c, 0,
                    &signs);
            b += edge_panels * t->b_panel;
            c += edge_panels * PANEL_BYTES;
        }
        for (; by_vectors && cols > 0;
             cols -= LANES, b += SHARED_STEPS * B_BYTES, c += VECTOR_BYTES)
            K(tile)((tile_variant){rows, 1, edge_layout, true}, t, a, b, c,
                    cg_min(cols, LANES) * X(word), &signs);
        WITH_CONSTANT(vectors, edge_vectors, MOST_EDGE_PANELS * VECTORS, {
            const tile_variant variant = {rows, vectors, edge_layout, true};
            if (!by_vectors && vectors <= edge_panels * VECTORS)
                K(tile)(variant, t, a, b, c, last_bytes, &signs);
        });
    }
}

/* One function for each height and layout, so that gcc allocates registers for each alone. */
#define STRIPS(name, rows, layout)                                                                 \
    CG_NOINLINE void K(name)(cg_tiles * t) {                                                       \
        if ((rows) <= ROWS - (ALWAYS_PACKED && (layout) == ANY_LAYOUT))                            \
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

__attribute__((unused)) static void K(to_panels)(char *to, ptrdiff_t panel_stride, const char *from,
                                                 ptrdiff_t from_stride, ptrdiff_t rows,
                                                 ptrdiff_t cols) {
    copy_to_panels(VECTORS, to, panel_stride, from, from_stride, rows, cols * X(word));
}
