/* The kernel for ARITHMETIC on stacks of small matrices, where a tile's set-up would cost more than
 * its arithmetic. It covers each member with tiles of one shape, and the last tile of a row or
 * column steps back to end at the edge. That repeats some work, so it can only overwrite c. */

#define M(name) CG_PASTE(CG_PASTE(ARITHMETIC, members), name)

#ifndef CG_MEMBER_FORM
#define CG_MEMBER_FORM
typedef struct {
    int rows, vectors;
    bool ragged; /* a member is narrower than one vector */
} member_form;
enum { MEMBER_ROWS = 6, MEMBER_VECTORS = 3, MEMBER_SUMS = 12, TINY = 4 };

/* How far ahead to fetch in a stack: about what memory delivers during its own latency. */
CG_INLINE ptrdiff_t lead_for(ptrdiff_t next) {
    return next > 0 ? cg_round_up(2 * (ptrdiff_t)CG_KIB, next) : 0;
}
#endif

/* `last` is the offset of the last vector, or with `ragged` the length of the only one. */
CG_INLINE void M(tile)(member_form form, const cg_tiles *restrict t, const char *a, const char *b,
                       char *c, ptrdiff_t last) {
    const ptrdiff_t a_row = t->a_row, a_k = t->a_k, b_k = t->b_k, c_row = t->c_row;
    X(vec) sum[MEMBER_ROWS][MEMBER_VECTORS], row[MEMBER_VECTORS];
    EACH (i, form.rows)
        EACH (v, form.vectors)
            sum[i][v] = (X(vec)){0};
    ptrdiff_t steps = t->k;
    do {
        EACH (v, form.vectors) {
            if (form.ragged)
                row[v] = (X(vec))load_part(b, last);
            else
                row[v] = LOAD(b + (v && v == form.vectors - 1 ? last : v * VECTOR_BYTES));
        }
        EACH (i, form.rows) {
            const X(vec) word = X(spread)(a + i * a_row, 0);
            EACH (v, form.vectors) {
                HOLD(sum[i][v], i * form.vectors + v);
                sum[i][v] = X(madd)(word, row[v], sum[i][v], 0);
            }
        }
        a += a_k;
        b += b_k;
    } while (--steps);
    const X(vec) alpha = SCALAR(t->update->alpha), zero = SCALAR(t->update->beta);
    EACH (i, form.rows) {
        EACH (v, form.vectors) {
            const X(vec) result = X(fold)(alpha, sum[i][v], zero);
            if (form.ragged)
                store_part(c, (ints)result, last);
            else
                *(X(any_vec) *)(c + (v && v == form.vectors - 1 ? last : v * VECTOR_BYTES)) =
                    result;
        }
        NEXT_ROW(c, c_row);
    }
}

CG_INLINE void M(all)(member_form form, const cg_tiles *restrict t) {
    const ptrdiff_t rows = t->rows, bytes = t->cols * X(word), wide = form.vectors * VECTOR_BYTES;
    const ptrdiff_t last = form.ragged ? bytes : cg_min(bytes, wide) - VECTOR_BYTES;
    const ptrdiff_t tiles = cg_ceil_div(rows, form.rows) * cg_ceil_div(bytes, wide);
    /* Each tile fetches its share of a later member, or of as much as a dense one would take. */
    const ptrdiff_t largest = cg_max(cg_max(rows, t->k) * bytes, rows * t->k * X(word));
    const ptrdiff_t share = cg_ceil_div(largest, tiles);
    const ptrdiff_t a_lead = lead_for(t->a_next), b_lead = lead_for(t->b_next),
                    c_lead = lead_for(t->c_next);
    const char *a = t->a, *b = t->b;
    char *c = t->c;
#define FETCH(from)                                                                                \
    for (ptrdiff_t at = (from); at < (from) + share; at += CG_LINE) {                              \
        __builtin_prefetch(a + a_lead + at, 0, 3);                                                 \
        __builtin_prefetch(b + b_lead + at, 0, 3);                                                 \
        __builtin_prefetch(c + c_lead + at, 0, 3);                                                 \
    }
    for (ptrdiff_t left = t->count; left > 0;
         left--, a += t->a_next, b += t->b_next, c += t->c_next) {
        if (tiles == 1) {
            FETCH(0)
            M(tile)(form, t, a, b, c, last);
            continue;
        }
        ptrdiff_t fetched = 0;
        for (ptrdiff_t top = 0; top < rows; top += form.rows)
            for (ptrdiff_t start = 0; start < bytes; start += wide, fetched += share) {
                const ptrdiff_t i = cg_min(top, rows - form.rows),
                                j = cg_max(cg_min(start, bytes - wide), 0);
                FETCH(fetched)
                M(tile)(form, t, a + i * t->a_row, b + j, c + i * t->c_row + j, last);
            }
    }
#undef FETCH
}

#define FORM(rows, vectors, ragged)                                                                \
    CG_NOINLINE void M(rows##x##vectors##ragged)(const cg_tiles *t) {                              \
        M(all)((member_form){rows, vectors, ragged}, t);                                           \
    }
#define FORMS(vectors, ragged)                                                                     \
    FORM(1, vectors, ragged)                                                                       \
    FORM(2, vectors, ragged)                                                                       \
    FORM(3, vectors, ragged)                                                                       \
    FORM(4, vectors, ragged)
FORMS(1, 1)
FORM(5, 1, 1)
FORM(6, 1, 1)
FORMS(1, 0)
FORM(5, 1, 0)
FORM(6, 1, 0)
FORMS(2, 0)
FORM(5, 2, 0)
FORM(6, 2, 0)
FORMS(3, 0)

/* Members of at most four by four in b, which then stays in registers for all rows of a. */
CG_INLINE void M(tiny)(const int k, const int cols, const cg_tiles *restrict t) {
    const int bytes = cols * X(word) < VECTOR_BYTES ? cols * X(word) : VECTOR_BYTES;
    const ptrdiff_t a_row = t->a_row, b_k = t->b_k, c_row = t->c_row;
    const ptrdiff_t a_lead = lead_for(t->a_next), b_lead = lead_for(t->b_next),
                    c_lead = lead_for(t->c_next);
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

/* Takes the shape of tile that gets through a member in the fewest cycles. */
static void M(kernel)(cg_tiles *t) {
    static void (*const forms[1 + MEMBER_VECTORS][MEMBER_ROWS])(const cg_tiles *) = {
        {M(1x11), M(2x11), M(3x11), M(4x11), M(5x11), M(6x11)},
        {M(1x10), M(2x10), M(3x10), M(4x10), M(5x10), M(6x10)},
        {M(1x20), M(2x20), M(3x20), M(4x20), M(5x20), M(6x20)},
        {M(1x30), M(2x30), M(3x30), M(4x30)}};
    const ptrdiff_t bytes = t->cols * X(word), needed = cg_ceil_div(bytes, VECTOR_BYTES);
    if (t->k <= TINY && t->cols <= TINY && needed == 1 && t->a_k == X(word)) {
        M(any_tiny)(t);
        return;
    }
    ptrdiff_t fewest = PTRDIFF_MAX, best_rows = 1, best_vectors = 1;
    for (ptrdiff_t vectors = 1; vectors <= cg_min(needed, MEMBER_VECTORS); vectors++)
        for (ptrdiff_t rows = 1;
             rows <= cg_min(cg_min(t->rows, MEMBER_ROWS), MEMBER_SUMS / vectors); rows++) {
            const ptrdiff_t step = cg_max(rows * vectors, 8) + 1; /* half cycles; 8 for latency */
            const ptrdiff_t cost = cg_ceil_div(t->rows, rows) * cg_ceil_div(needed, vectors) *
                                   (t->k * step + 24 + 2 * rows * vectors);
            if (cost < fewest) {
                fewest = cost;
                best_rows = rows;
                best_vectors = vectors;
            }
        }
    forms[bytes < VECTOR_BYTES ? 0 : best_vectors][best_rows - 1](t);
}

#undef M
#undef FORM
#undef FORMS
