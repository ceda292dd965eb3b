/* The kernel for ARITHMETIC on stacks of small matrices, where a tile's set-up would cost more than
 * its arithmetic. It covers each member with tiles of one shape, and the last tile of a row or
 * column steps back to end at the edge. That repeats some work, so it can only overwrite c. */

#define M(name) CG_PASTE(CG_PASTE(ARITHMETIC, members), name)

#ifndef CG_MEMBER_SHARED
#define CG_MEMBER_SHARED
typedef struct {
    int rows, vectors;
    bool ragged; /* a member is narrower than one vector */
} member_variant;
enum { MEMBER_ROWS = 16, MEMBER_VECTORS = 3, TINY = 4 };
_Static_assert((int)MEMBER_ROWS <= (int)MOST_WALKED_ROWS, "a row_walk reaches no further");
_Static_assert(TINY == 4, "there is a variant for each depth and width up to four");

/* The shapes of tile, as F(rows, vectors, ragged): twelve sums, or 24 where there are registers. */
/* clang-format off */
#define LOW_VARIANTS(F, vectors, ragged)                                                              \
    F(1, vectors, ragged) F(2, vectors, ragged) F(3, vectors, ragged) F(4, vectors, ragged)
#define TALL_VARIANTS(F, vectors, ragged)                                                             \
    F(8, vectors, ragged) F(9, vectors, ragged) F(10, vectors, ragged) F(12, vectors, ragged)
#if ROOMY
#define LARGEST_VARIANTS(F)                                                                           \
    TALL_VARIANTS(F, 1, 1) F(7, 1, 1)                                                                 \
    TALL_VARIANTS(F, 1, 0) F(16, 1, 0)                                                                \
    TALL_VARIANTS(F, 2, 0) F(6, 3, 0) F(8, 3, 0)
#else
#define LARGEST_VARIANTS(F) F(8, 1, 0)
#endif
#define MEMBER_VARIANTS(F)                                                                            \
    LOW_VARIANTS(F, 1, 1) F(5, 1, 1) F(6, 1, 1)                                                       \
    LOW_VARIANTS(F, 1, 0) F(5, 1, 0) F(6, 1, 0)                                                       \
    LOW_VARIANTS(F, 2, 0) F(5, 2, 0) F(6, 2, 0)                                                       \
    LOW_VARIANTS(F, 3, 0) LARGEST_VARIANTS(F)
/* clang-format on */

/* How far ahead to fetch in a stack: about what memory delivers during its own latency. */
CG_INLINE ptrdiff_t lead_for(const cg_tiles *t, ptrdiff_t next) {
    return t->prefetch_c && next > 0 ? cg_round_up(2 * (ptrdiff_t)CG_KIB, next) : 0;
}

/* A tile's share of a later member: `bytes` of each matrix. One burst of misses would stall a large
 * tile, so each of its steps along k fetches `pace` bytes further on. A tile of twelve sums has no
 * slots to spare for that. */
typedef struct {
    const char *a, *b, *c;
    ptrdiff_t bytes, pace;
} member_share;

CG_INLINE void fetch_share(const member_share *share, ptrdiff_t at) {
    __builtin_prefetch(share->a + at, 0, 3);
    __builtin_prefetch(share->b + at, 0, 3);
    __builtin_prefetch(share->c + at, 0, 3);
}
#endif

/* `last` is the offset of the last vector, or with `ragged` the length of the only one. */
CG_INLINE void M(tile)(member_variant variant, const cg_tiles *restrict t, const char *a,
                       const char *b, char *c, ptrdiff_t last, member_share later) {
    const ptrdiff_t a_k = t->a_k, b_k = t->b_k, c_row = t->c_row;
    row_walk rows = start_rows(a, t->a_row, variant.rows);
    X(vec) sum[MEMBER_ROWS][MEMBER_VECTORS], row[MEMBER_VECTORS];
    EACH (i, variant.rows)
        EACH (v, variant.vectors)
            sum[i][v] = (X(vec)){0};
    const ptrdiff_t end = t->k * later.pace;
    const bool fetches = t->prefetch_c;
    for (ptrdiff_t at = ROOMY ? end : 0; fetches && at < later.bytes; at += CG_LINE)
        fetch_share(&later, at);
    ptrdiff_t at = 0;
    do {
        if (ROOMY && fetches)
            fetch_share(&later, at);
        EACH (v, variant.vectors) {
            if (variant.ragged)
                row[v] = (X(vec))load_part(b, last);
            else
                row[v] = LOAD(b + (v && v == variant.vectors - 1 ? last : v * VECTOR_BYTES));
        }
        EACH (i, variant.rows) {
            const X(vec) word = X(spread)(row_at(&rows, i), 0);
            EACH (v, variant.vectors)
                SET_HELD(sum[i][v], i * variant.vectors + v, X(madd)(word, row[v], sum[i][v], 0));
        }
        advance_rows(&rows, a_k);
        b += b_k;
    } while ((at += later.pace) != end);
    const X(vec) alpha = SCALAR(t->update->alpha), zero = SCALAR(t->update->beta);
    EACH (i, variant.rows) {
        EACH (v, variant.vectors) {
            const X(vec) result = X(fold)(alpha, sum[i][v], zero);
            if (variant.ragged)
                store_part(c, (ints)result, last);
            else
                *(X(any_vec) *)(c + (v && v == variant.vectors - 1 ? last : v * VECTOR_BYTES)) =
                    result;
        }
        NEXT_ROW(c, c_row);
    }
}

CG_INLINE void M(all)(member_variant variant, const cg_tiles *restrict t) {
    const ptrdiff_t rows = t->rows, bytes = t->cols * X(word),
                    wide = variant.vectors * VECTOR_BYTES;
    const ptrdiff_t last = variant.ragged ? bytes : cg_min(bytes, wide) - VECTOR_BYTES;
    const ptrdiff_t tiles = cg_ceil_div(rows, variant.rows) * cg_ceil_div(bytes, wide);
    /* Each tile fetches its share of a later member, or of as much as a dense one would take. */
    const ptrdiff_t largest = cg_max(cg_max(rows, t->k) * bytes, rows * t->k * X(word));
    const ptrdiff_t share = cg_ceil_div(largest, tiles),
                    pace = ROOMY ? cg_min(cg_ceil_div(share, t->k), CG_LINE) : 1;
    const ptrdiff_t a_lead = lead_for(t, t->a_next), b_lead = lead_for(t, t->b_next),
                    c_lead = lead_for(t, t->c_next);
    const char *a = t->a, *b = t->b;
    char *c = t->c;
    for (ptrdiff_t left = t->count; left > 0;
         left--, a += t->a_next, b += t->b_next, c += t->c_next) {
        member_share later = {a + a_lead, b + b_lead, c + c_lead, share, pace};
        if (tiles == 1) {
            M(tile)(variant, t, a, b, c, last, later);
            continue;
        }
        for (ptrdiff_t top = 0; top < rows; top += variant.rows)
            for (ptrdiff_t start = 0; start < bytes; start += wide) {
                const ptrdiff_t i = cg_min(top, rows - variant.rows),
                                j = cg_max(cg_min(start, bytes - wide), 0);
                M(tile)(variant, t, a + i * t->a_row, b + j, c + i * t->c_row + j, last, later);
                later =
                    (member_share){later.a + share, later.b + share, later.c + share, share, pace};
            }
    }
}

#define DEFINE_VARIANT(rows, vectors, ragged)                                                      \
    _Static_assert((rows) <= MEMBER_ROWS && (vectors) <= MEMBER_VECTORS, "the sums have no room"); \
    CG_NOINLINE void M(rows##x##vectors##ragged)(const cg_tiles *t) {                              \
        M(all)((member_variant){rows, vectors, ragged}, t);                                        \
    }
MEMBER_VARIANTS(DEFINE_VARIANT)

/* Members of at most four by four in b, which then stays in registers for all rows of a. */
CG_INLINE void M(tiny)(const int k, const int cols, const cg_tiles *restrict t) {
    const int bytes = cols * X(word) < VECTOR_BYTES ? cols * X(word) : VECTOR_BYTES;
    const ptrdiff_t a_row = t->a_row, b_k = t->b_k, c_row = t->c_row;
    const ptrdiff_t a_lead = lead_for(t, t->a_next), b_lead = lead_for(t, t->b_next),
                    c_lead = lead_for(t, t->c_next);
    const X(vec) alpha = SCALAR(t->update->alpha), zero = SCALAR(t->update->beta);
    const char *a = t->a, *b = t->b;
    char *c = t->c;
    for (ptrdiff_t left = t->count; left > 0;
         left--, a += t->a_next, b += t->b_next, c += t->c_next) {
        /* From two lines a member on, memory is the limit, and the hardware's prefetch does better.
         */
        const int lines = k * bytes < 2 * CG_LINE ? (k * bytes + CG_LINE - 1) / CG_LINE : 0;
        EACH (line, lines) {
            __builtin_prefetch(a + a_lead + line * CG_LINE, 0, 3);
            __builtin_prefetch(b + b_lead + line * CG_LINE, 0, 3);
            __builtin_prefetch(c + c_lead + line * CG_LINE, 0, 3);
        }
        X(vec) row[TINY];
        EACH (p, k) {
            if (bytes == VECTOR_BYTES)
                row[p] = LOAD(b + p * b_k);
            else
                row[p] = (X(vec))load_part(b + p * b_k, bytes);
        }
        const char *from = a;
        char *to = c;
        ptrdiff_t rows = t->rows;
        do {
            X(vec) sum = {0};
            EACH (p, k)
                sum = X(madd)(X(spread)(from + p * X(word), 0), row[p], sum, 0);
            sum = X(fold)(alpha, sum, zero);
            if (bytes == VECTOR_BYTES)
                *(X(any_vec) *)to = sum;
            else
                store_part(to, (ints)sum, bytes);
            from += a_row;
            to += c_row;
        } while (--rows);
    }
}

CG_INLINE void M(tiny_of_depth)(const int k, const cg_tiles *t) {
    switch (t->cols) {
    case 1: M(tiny)(k, 1, t); break;
    case 2: M(tiny)(k, 2, t); break;
    case 3: M(tiny)(k, 3, t); break;
    default: M(tiny)(k, TINY, t);
    }
}

CG_NOINLINE void M(any_tiny)(const cg_tiles *t) {
    switch (t->k) {
    case 1: M(tiny_of_depth)(1, t); break;
    case 2: M(tiny_of_depth)(2, t); break;
    case 3: M(tiny_of_depth)(3, t); break;
    default: M(tiny_of_depth)(TINY, t);
    }
}

#if VECTOR_BYTES == 64
#include "shallow.inc"
#endif

CG_INLINE bool M(is_tiny)(const cg_tiles *t) {
    return t->k <= TINY && t->cols <= TINY && t->cols * X(word) <= VECTOR_BYTES &&
           t->a_k == X(word);
}

/* Takes the shape of tile that gets through a member in the fewest cycles. */
static void M(kernel)(cg_tiles *t) {
#define ENTRY(rows, vectors, ragged) {{rows, vectors, ragged}, M(rows##x##vectors##ragged)},
    static const struct {
        member_variant variant;
        void (*run)(const cg_tiles *);
    } entries[] = {MEMBER_VARIANTS(ENTRY)};
    const ptrdiff_t bytes = t->cols * X(word), needed = cg_ceil_div(bytes, VECTOR_BYTES);
    if (M(is_tiny)(t)) {
        M(any_tiny)(t);
        return;
    }
#if VECTOR_BYTES == 64
    shallow_fn *shallow = M(shallow_for)(t, t->rows);
    if (shallow) {
        run_shallow(shallow, t, X(word));
        return;
    }
#endif
    ptrdiff_t fewest = PTRDIFF_MAX;
    size_t best = 0;
    for (size_t i = 0; i < sizeof entries / sizeof *entries; i++) {
        const ptrdiff_t rows = entries[i].variant.rows, vectors = entries[i].variant.vectors;
        if (rows > t->rows || vectors > needed ||
            entries[i].variant.ragged != (bytes < VECTOR_BYTES))
            continue;
        /* Half cycles for the arithmetic, for the loads (b's may cross a line), or for latency. */
        const ptrdiff_t step = cg_max(cg_max(rows * vectors, rows + 2 * vectors), 8) + 1;
        const ptrdiff_t cost = cg_ceil_div(t->rows, rows) * cg_ceil_div(needed, vectors) *
                               (t->k * step + 24 + 2 * rows * vectors);
        if (cost < fewest) {
            fewest = cost;
            best = i;
        }
    }
    entries[best].run(t);
}

#undef M
#undef DEFINE_VARIANT
#undef ENTRY
