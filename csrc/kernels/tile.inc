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
/* The constants of one copy of the body. */
typedef struct {
    int rows, vectors;
    bool packed; /* a's words and b's rows are adjacent, so that offsets are constants */
    bool ragged; /* the last vector is partial */
} tile_form;
enum { MAX_PANELS = 4 }; /* a tile of few rows spans several panels, to have enough chains */

/* Asked for as a tile starts, its lines of c have arrived by the time that it ends. */
CG_INLINE void prefetch_targets(const cg_tiles *t, const char *c, int rows, int bytes) {
    for (int target = 0; target < t->target_count; target++) {
        const char *row = c + t->targets[target].offset;
        CG_UNROLL
        for (int i = 0; i < rows; i++, row += t->c_row) {
            CG_UNROLL
            for (int offset = 0; offset < bytes; offset += CG_LINE) {
                __builtin_prefetch(row + offset, 1, 3);
            }
            __builtin_prefetch(row + bytes - 1, 1, 3);
        }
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

CG_INLINE void K(step)(tile_form form, K(sums) sum, const char *a, ptrdiff_t a_row, const char *b,
                       ptrdiff_t b_panel, ptrdiff_t last_bytes) {
    X(vec) row[MAX_PANELS * VECTORS];
    CG_UNROLL
    for (int v = 0; v < form.vectors; v++) {
        const char *from = b + v / VECTORS * b_panel + v % VECTORS * VECTOR_BYTES;
        row[v] = K(load)(form, from, v, last_bytes);
    }
    CG_UNROLL
    for (int i = 0; i < form.rows; i++)
        EACH_PART {
            X(vec) word = X(spread)(a + i * a_row, part);
            CG_UNROLL
            for (int v = 0; v < form.vectors; v++) {
                sum[i][v][part] = X(madd)(word, row[v], sum[i][v][part], part);
            }
        }
}

CG_INLINE void K(accumulate)(tile_form form, K(sums) sum, cg_tiles *restrict t, const char *a,
                             const char *b, ptrdiff_t last_bytes) {
    enum { UNROLL = 4 };
    const ptrdiff_t a_row = t->a_row, a_k = form.packed ? X(word) : t->a_k;
    const ptrdiff_t b_panel = t->b_panel, b_k = form.packed ? PANEL_BYTES : t->b_k;
    for (ptrdiff_t left = t->k; left > 0;) {
        ptrdiff_t steps = left;
        if (t->ahead.left) {
            cg_look_ahead(&t->ahead);
            steps = cg_min(left, CG_TICK);
        }
        left -= steps;
        for (; form.packed && steps >= UNROLL; steps -= UNROLL) {
            CG_UNROLL
            for (int p = 0; p < UNROLL; p++) {
                K(step)(form, sum, a + p * a_k, a_row, b + p * b_k, b_panel, last_bytes);
            }
            a += UNROLL * a_k;
            b += UNROLL * b_k;
        }
        for (; steps > 0; steps--, a += a_k, b += b_k)
            K(step)(form, sum, a, a_row, b, b_panel, last_bytes);
    }
}

CG_INLINE void K(update)(tile_form form, K(sums) sum, const cg_target *target, char *c,
                         ptrdiff_t c_row, ptrdiff_t last_bytes) {
    const X(vec) alpha = SCALAR(target->alpha), beta = SCALAR(target->beta);
    if (target->overwrite) {
        EACH_VECTOR {
            char *at = c + i * c_row + v * VECTOR_BYTES;
            K(store)(form, at, X(fold)(alpha, sum[i][v][0], beta), v, last_bytes);
        }
        return;
    }
    EACH_VECTOR {
        char *at = c + i * c_row + v * VECTOR_BYTES;
        X(vec) total = beta * K(load)(form, at, v, last_bytes);
        K(store)(form, at, X(fold)(alpha, sum[i][v][0], total), v, last_bytes);
    }
}

CG_INLINE void K(tile)(tile_form form, cg_tiles *restrict t, const char *a, const char *b, char *c,
                       ptrdiff_t last_bytes) {
    K(sums) sum;
    if (t->prefetch_c)
        prefetch_targets(t, c, form.rows, form.vectors * VECTOR_BYTES);
    X(vec) *carry = (X(vec) *)t->carry;
    if (t->resume) {
        EACH_VECTOR EACH_PART sum[i][v][part] = carry[(i * form.vectors + v) * X(parts) + part];
    } else {
        EACH_VECTOR EACH_PART sum[i][v][part] = (X(vec)){0};
    }
    K(accumulate)(form, sum, t, a, b, last_bytes);
    if (carry)
        t->carry = (char *)(carry + form.rows * form.vectors * X(parts));
    if (t->suspend) {
        EACH_VECTOR EACH_PART carry[(i * form.vectors + v) * X(parts) + part] = sum[i][v][part];
        return;
    }
    EACH_VECTOR sum[i][v][0] = X(join)(sum[i][v][0], sum[i][v][X(parts) - 1]);
    const cg_target *target = t->targets, *end = target + t->target_count;
    do
        K(update)(form, sum, target, c + target->offset, t->c_row, last_bytes);
    while (++target < end);
}

/* Every strip of t, left to right. */
CG_INLINE void K(strips)(cg_tiles *restrict t, const int rows, const bool packed) {
    const int panels = ROWS / rows < MAX_PANELS ? ROWS / rows : MAX_PANELS;
    const int edge = (int)((size_t)t->cols % NR), edge_vectors = (edge + LANES - 1) / LANES;
    const ptrdiff_t last_bytes = (edge - (edge_vectors - 1) * LANES) * X(word);
    for (ptrdiff_t strip = 0; strip < t->count; strip++) {
        const char *a = t->a + strip * t->a_next, *b = t->b + strip * t->b_next;
        char *c = t->c + strip * t->c_next;
        ptrdiff_t cols = t->cols;
        for (; panels > 1 && cols >= panels * NR; cols -= panels * NR) {
            K(tile)((tile_form){rows, panels * VECTORS, false, false}, t, a, b, c, 0);
            b += panels * t->b_panel;
            c += panels * PANEL_BYTES;
        }
        for (; cols >= NR; cols -= NR, b += t->b_panel, c += PANEL_BYTES)
            K(tile)((tile_form){rows, VECTORS, packed, false}, t, a, b, c, 0);
        if (edge_vectors == 1)
            K(tile)((tile_form){rows, 1, false, true}, t, a, b, c, last_bytes);
        else if (edge_vectors == 2)
            K(tile)((tile_form){rows, 2, false, true}, t, a, b, c, last_bytes);
        else if (VECTORS >= 3 && edge_vectors == 3)
            K(tile)((tile_form){rows, 3, false, true}, t, a, b, c, last_bytes);
        else if (VECTORS >= 4 && edge_vectors == 4)
            K(tile)((tile_form){rows, 4, false, true}, t, a, b, c, last_bytes);
    }
}

/* A function each, so that each has all registers to itself. */
#define STRIPS(name, rows, packed)                                                                 \
    CG_NOINLINE void K(name)(cg_tiles * t) {                                                       \
        if ((rows) <= ROWS)                                                                        \
            K(strips)(t, rows, packed);                                                            \
    }
STRIPS(rows_1, 1, false)
STRIPS(rows_2, 2, false)
STRIPS(rows_3, 3, false)
STRIPS(rows_4, 4, false)
STRIPS(rows_5, 5, false)
STRIPS(rows_6, 6, false)
STRIPS(rows_7, 7, false)
STRIPS(rows_8, 8, false)
STRIPS(packed, ROWS, true)

static void K(tiles)(cg_tiles *t) {
    static cg_tiles_fn *const by_rows[] = {K(rows_1), K(rows_2), K(rows_3), K(rows_4),
                                           K(rows_5), K(rows_6), K(rows_7), K(rows_8)};
    if (t->rows == ROWS && t->a_k == X(word) && t->b_k == PANEL_BYTES)
        K(packed)(t);
    else
        by_rows[t->rows - 1](t);
}

/* Reads a few rows at a time, which gives the hardware that many streams to prefetch. */
static void K(to_panels)(char *to, ptrdiff_t panel_stride, const char *from, ptrdiff_t from_stride,
                         ptrdiff_t rows, ptrdiff_t cols) {
    enum { STREAMS = 4 };
    const ptrdiff_t panels = cols / NR, edge_bytes = cols % NR * X(word);
    for (ptrdiff_t first = 0; first < rows; first += STREAMS) {
        const ptrdiff_t end = cg_min(first + STREAMS, rows);
        for (ptrdiff_t panel = 0; panel <= panels; panel++)
            for (ptrdiff_t p = first; p < end; p++) {
                const char *row = from + p * from_stride + panel * PANEL_BYTES;
                X(any_vec) *packed = (X(any_vec) *)(to + panel * panel_stride + p * PANEL_BYTES);
                CG_UNROLL
                for (int v = 0; v < VECTORS; v++) {
                    ptrdiff_t bytes = panel < panels ? VECTOR_BYTES : edge_bytes - v * VECTOR_BYTES;
                    if (bytes >= VECTOR_BYTES)
                        packed[v] = LOAD(row + v * VECTOR_BYTES);
                    else if (bytes > 0)
                        packed[v] = (X(vec))load_part(row + v * VECTOR_BYTES, bytes);
                }
            }
    }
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
    .tiles = K(tiles),
    .dots = X(dots),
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
