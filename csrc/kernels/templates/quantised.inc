/* The tile kernel that reads a quantised b of BITS bits where it lies, and its descriptor.
 *
 * Without ROUNDED it expands each vector of b in registers, and its chains are those of the float
 * kernel on the expanded matrix. With ROUNDED, a comes in bytes, and each block is summed in
 * integers. A call starts at a block, and at a panel. */
#ifndef CG_QUANTISED_TILE
#define CG_QUANTISED_TILE
#include "expand.h"

extern const cg_isa ISA;
extern const struct cg_loops LOOPS;

/* A tile of few rows is wide, to have enough chains and streams. Half of the registers hold sums.
 */
enum { TALL = VECTOR_BYTES == 64 ? 8 : 4, WIDE = 4, NARROW = 2 };
_Static_assert(WIDE *FLOAT_LANES % CG_QUANTISED_COLS == 0, "calls start at a panel");

typedef struct {
    int rows, vectors, bits, group;
    bool halved;           /* a group of scales is half a block */
    ptrdiff_t panel[WIDE]; /* bytes from the walk's panel to each vector's */
    ptrdiff_t column;      /* the first vector's, in its panel */
    ptrdiff_t ahead;       /* bytes to the same place in a later tile, which is fetched meanwhile */
    const extraction *extraction;
} tile_shape;
typedef floats tile_sums[TALL][WIDE];

CG_INLINE ptrdiff_t column_of(const tile_shape *s, int v) {
    return s->column + v * FLOAT_LANES % CG_QUANTISED_COLS;
}

CG_INLINE ints words_at(const tile_shape *s, const char *line, int v) {
    const char *from = line + s->panel[v] + 4 * column_of(s, v);
    if (v * FLOAT_LANES % CG_QUANTISED_COLS == 0)
        __builtin_prefetch(from + s->ahead, 0, 2);
    return *(const any_ints *)from;
}

CG_INLINE void load_scales(const tile_shape *s, const cg_quantised *q, const char *sides,
                           floats scale[WIDE]) {
    EACH (v, s->vectors) {
        if (v * FLOAT_LANES % CG_QUANTISED_COLS == 0)
            __builtin_prefetch(sides + s->panel[v] + s->ahead, 0, 2);
        scale[v] = sides_at(q, sides + s->panel[v], column_of(s, v));
    }
}

CG_INLINE void load_offsets(const tile_shape *s, const cg_quantised *q, const char *sides,
                            floats offset[WIDE]) {
    EACH (v, s->vectors)
        offset[v] = offsets_at(q, sides + s->panel[v], column_of(s, v));
}

/* Adds the product of a row of weights and a float from each row of a. */
CG_INLINE void add_row(const tile_shape *s, tile_sums sum, const row_walk *a, int a_offset,
                       const floats weights[WIDE]) {
    EACH (i, s->rows) {
        const floats value = *(const any_f32 *)(row_at(a, i) + a_offset) - (floats){0};
        EACH (v, s->vectors)
            sum[i][v] = fma_floats(value, weights[v], sum[i][v]);
    }
}

/* So many rows, which share their sides. */
CG_INLINE void add_expanded_block(const tile_shape *s, tile_sums sum, row_walk *a,
                                  const cg_quantised *q, const block_walk *b, ptrdiff_t depth) {
    const int line_rows = 32 / s->bits;
    floats scale[WIDE], offset[WIDE], weights[WIDE];
    load_scales(s, q, b->sides, scale);
    load_offsets(s, q, b->sides, offset);
    const char *line = b->words;
    for (; depth >= line_rows; depth -= line_rows, line += CG_LINE) {
        ints words[WIDE];
        EACH (v, s->vectors)
            words[v] = words_at(s, line, v);
        EACH (row, line_rows) {
            EACH (v, s->vectors)
                weights[v] =
                    fma_floats(scale[v], integers_of(s->extraction, words[v], row), offset[v]);
            hide_offsets(a);
            add_row(s, sum, a, 4 * row, weights);
        }
        advance_rows(a, 4 * line_rows);
    }
#pragma GCC unroll 1
    for (int row = 0; row < depth; row++, advance_rows(a, 4)) {
        EACH (v, s->vectors)
            weights[v] = fma_floats(scale[v], integers_of(s->extraction, words_at(s, line, v), row),
                                    offset[v]);
        add_row(s, sum, a, 0, weights);
    }
}

/* Once for a run, so one copy serves every shape. */
CG_NOINLINE void update_tile(const cg_tiles *t, char *c, tile_sums sum, ptrdiff_t cols) {
    const floats alpha = t->update->alpha.f32 - (floats){0},
                 beta = t->update->beta.f32 - (floats){0};
    for (ptrdiff_t i = 0; i < t->rows; i++, c += t->c_row)
        for (ptrdiff_t v = 0, bytes = 4 * cols; bytes > 0; v++, bytes -= VECTOR_BYTES) {
            char *at = c + v * VECTOR_BYTES;
            const bool whole = bytes >= VECTOR_BYTES;
            floats total = beta;
            if (!t->update->overwrite)
                total *= (floats)(whole ? (ints)(*(const any_ints *)at) : load_part(at, bytes));
            total = fma_floats(alpha, sum[i][v], total);
            if (whole)
                *(any_floats *)at = total;
            else
                store_part(at, (ints)total, bytes);
        }
}

#ifdef QUAD_BITS
#include "rounded.h"
#endif

CG_INLINE void quantised_tile(const tile_shape *s, const bool rounded, const cg_tiles *t,
                              const char *a, block_walk b, tile_sums to) {
    const cg_quantised copy = *t->quantised, *q = &copy; /* a local, which no store can alias */
    tile_sums sum;
    EACH (i, s->rows)
        EACH (v, s->vectors)
            sum[i][v] = (floats){0};
    row_walk rows = start_rows(a, t->a_row, s->rows);
    const ptrdiff_t step = s->halved && !rounded ? CG_HALF_BLOCK : CG_BLOCK;
    for (ptrdiff_t left = t->k * s->group; left > 0; left -= step) {
#ifdef QUAD_BITS
        if (rounded)
            add_rounded_block(s, sum, &rows, q, &b);
#endif
        if (!rounded)
            add_expanded_block(s, sum, &rows, q, &b, cg_min(left, step));
        pass_rows(&b, q, s->bits, step);
    }
    EACH (i, s->rows)
        EACH (v, s->vectors)
            to[i][v] = sum[i][v];
}

CG_INLINE void quantised_strips(const cg_tiles *t, const int rows, const int bits, const int group,
                                const bool rounded, const bool halved) {
    const int vectors = 2 * rows * WIDE <= MOST_SUMS ? WIDE : NARROW, width = vectors * FLOAT_LANES;
    extraction e;
    if (!rounded)
        start_extraction(&e, bits, t->quantised->zero);
    tile_shape s = {.rows = rows,
                    .vectors = vectors,
                    .bits = bits,
                    .group = group,
                    .halved = halved,
                    .extraction = &e};
    s.ahead = cg_ceil_div(width, CG_QUANTISED_COLS) * t->b_panel;
    const block_walk first = start_blocks(t->quantised, t->b);
    for (ptrdiff_t strip = 0; strip < t->count; strip++)
        for (ptrdiff_t j = 0; j < t->cols; j += width) {
            const ptrdiff_t cols = cg_min(t->cols - j, width);
            block_walk b = first;
            b.words += j / CG_QUANTISED_COLS * t->b_panel;
            b.sides += j / CG_QUANTISED_COLS * t->b_panel;
            s.column = width < CG_QUANTISED_COLS ? j % CG_QUANTISED_COLS : 0;
            EACH (v, vectors) { /* a panel past the edge is replaced by the first */
                const int panel = v * FLOAT_LANES / CG_QUANTISED_COLS;
                s.panel[v] = panel * CG_QUANTISED_COLS < cols ? panel * t->b_panel : 0;
            }
            tile_sums sum;
            quantised_tile(&s, rounded, t, t->a + strip * t->a_next, b, sum);
            update_tile(t, t->c + strip * t->c_next + 4 * j, sum, cols);
        }
}
#endif

#define K(name) CG_PASTE(ARITHMETIC, name)

#if ROUNDED
#define GROUP ROUNDED_GROUP(BITS)
static void K(round_row)(char *to, const char *from, ptrdiff_t count) {
    round_row(BITS, to, from, count);
}
#else
#define GROUP 1
#endif

#define STRIPS(name, rows, halved)                                                                 \
    static void K(name##_##rows)(cg_tiles * t) {                                                   \
        if ((rows) <= TALL)                                                                        \
            quantised_strips(t, rows, BITS, GROUP, ROUNDED, halved);                               \
    }
STRIPS(rows, 1, false)
STRIPS(rows, 2, false)
STRIPS(rows, 3, false)
STRIPS(rows, 4, false)
STRIPS(rows, 5, false)
STRIPS(rows, 6, false)
STRIPS(rows, 7, false)
STRIPS(rows, 8, false)
/* Groups of half a block have functions of their own, since a branch cost the others up to 14%.
 * Four heights keep the build short. */
STRIPS(halved, 1, true)
STRIPS(halved, 2, true)
STRIPS(halved, 3, true)
STRIPS(halved, 4, true)

static void K(tiles)(cg_tiles *t) {
    static cg_tiles_fn *const by_height[] = {K(rows_1), K(rows_2), K(rows_3), K(rows_4),
                                             K(rows_5), K(rows_6), K(rows_7), K(rows_8)};
    static cg_tiles_fn *const halved[] = {K(halved_1), K(halved_2), K(halved_3), K(halved_4)};
    if (t->quantised->group_rows != CG_HALF_BLOCK) {
        by_height[t->rows - 1](t);
        return;
    }
    cg_tiles part = *t;
    for (ptrdiff_t i = 0; i < t->rows; i += part.rows) {
        part.rows = cg_min(t->rows - i, sizeof halved / sizeof *halved);
        part.a = t->a + i * t->a_row;
        part.c = t->c + i * t->c_row;
        halved[part.rows - 1](&part);
    }
}

static const cg_kernel K(kernel) = {
    .arithmetic = CG_STRING(ARITHMETIC),
    .variant = VARIANT,
    .isa = &ISA,
    .features = FEATURES,
    .uses = CG_FASTER,
#if ROUNDED
    .suits = cg_suits_rounding,
    .scan_limit = CG_MOST_ROUNDED,
    .a = {.type = CG_F32, .encode = K(round_row), .block = CG_BLOCK},
#else
    .suits = cg_suits_expanding,
    .a = {.type = CG_F32},
#endif
    .b = {.type = CG_F32, .quantised_bits = BITS},
    .group = GROUP,
    .word = 4,
    .panels_only = true,
    .sum = CG_F32,
    .fused = FUSED,
    .lanes = FLOAT_LANES,
    .parts = 1,
    .mr = TALL,
    .nr = WIDE * FLOAT_LANES,
    .lone_cols = 2 * WIDE * FLOAT_LANES,
    .forms[CG_FORM_DECODE] = K(tiles),
    .loops = &LOOPS,
};

#undef K
#undef GROUP
#undef STRIPS
#undef ARITHMETIC
#undef BITS
#undef ROUNDED
