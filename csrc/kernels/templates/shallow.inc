/* Part of members.inc, for AVX-512 and a k of up to SHALLOW. One vector's width of b stays in
 * registers, so a multiply-add is one instruction that reads a at a constant offset. */

#ifndef CG_SHALLOW_FORM
#define CG_SHALLOW_FORM
enum { SHALLOW = 20, SHALLOW_ROWS = 8, FEWEST_SHALLOW_ROWS = 4 };
/* Whether every vector is whole, or the only one is at most half. Masks cost time. */
typedef enum { ANY_WIDTH, HALF_WIDTH, FULL_WIDTH } shallow_width;

CG_INLINE ints load_of_width(shallow_width width, const char *from, ptrdiff_t bytes) {
    if (width == FULL_WIDTH)
        return *(const any_ints *)from;
    return width == HALF_WIDTH ? load_half_part(from, bytes) : load_part(from, bytes);
}

CG_INLINE void store_of_width(shallow_width width, char *to, ints value, ptrdiff_t bytes) {
    if (width == FULL_WIDTH)
        *(any_ints *)to = value;
    else if (width == HALF_WIDTH)
        store_half_part(to, value, bytes);
    else
        store_part(to, value, bytes);
}

/* Jumps into the last k of SHALLOW unrolled steps, so that one copy serves every depth. */
/* clang-format off */
#define FOUR_STEPS(STEP, p)                                                                        \
    case (p) + 4: STEP((p) + 4) __attribute__((fallthrough));                                      \
    case (p) + 3: STEP((p) + 3) __attribute__((fallthrough));                                      \
    case (p) + 2: STEP((p) + 2) __attribute__((fallthrough));                                      \
    case (p) + 1: STEP((p) + 1) __attribute__((fallthrough));
#define LAST_STEPS(k, STEP)                                                                        \
    switch (k) {                                                                                   \
        FOUR_STEPS(STEP, 16) FOUR_STEPS(STEP, 12) FOUR_STEPS(STEP, 8) FOUR_STEPS(STEP, 4)          \
        FOUR_STEPS(STEP, 0)                                                                        \
    default: break;                                                                                \
    }
/* clang-format on */
_Static_assert(SHALLOW == 20, "LAST_STEPS has so many");

/* Steps are counted back from the end of k. */
#define LOAD_STEP(back)                                                                            \
    held[(back) - 1] = (X(vec))load_of_width(width, b, bytes);                                     \
    NEXT_ROW(b, b_k);
#define MULTIPLY_STEP(back)                                                                        \
    EACH (i, rows) {                                                                               \
        HOLD(sum[i], i);                                                                           \
        sum[i] = X(madd)(X(spread)(ends[i] - (back) * X(word), 0), held[(back) - 1], sum[i], 0);   \
    }
#endif

/* `bytes` of every row of a member, `rows` rows at a time. The last of those step back. */
CG_INLINE void M(shallow_columns)(const int rows, const shallow_width width,
                                  const cg_tiles *restrict t, X(vec) held[SHALLOW], const char *a,
                                  const char *b, char *c, ptrdiff_t bytes) {
    const ptrdiff_t b_k = t->b_k, last = t->rows - rows;
    const unsigned k = (unsigned)t->k;
    LAST_STEPS(k, LOAD_STEP)
    for (ptrdiff_t top = 0;; top = cg_min(top + rows, last)) {
        const char *ends[SHALLOW_ROWS], *end = a + top * t->a_row + t->k * X(word);
        X(vec) sum[SHALLOW_ROWS];
        EACH (i, rows) {
            sum[i] = (X(vec)){0};
            ends[i] = end;
            NEXT_ROW(end, t->a_row);
        }
        LAST_STEPS(k, MULTIPLY_STEP)
        const X(vec) alpha = SCALAR(t->update->alpha), zero = SCALAR(t->update->beta);
        char *to = c + top * t->c_row;
        EACH (i, rows) {
            store_of_width(width, to, (ints)X(fold)(alpha, sum[i], zero), bytes);
            NEXT_ROW(to, t->c_row);
        }
        if (top == last)
            return;
    }
}

CG_INLINE void M(shallow)(const int rows, const shallow_width width, const cg_tiles *restrict t) {
    const ptrdiff_t bytes = t->cols * X(word);
    const ptrdiff_t fetched = cg_max(cg_max(t->rows, t->k) * bytes, t->rows * t->k * X(word));
    const ptrdiff_t leads[] = {lead_for(t, t->a_next), lead_for(t, t->b_next),
                               lead_for(t, t->c_next)};
    X(vec) held[SHALLOW];
    EACH (p, SHALLOW / 2)
        held[2 * p] = held[2 * p + 1] = (X(vec)){0};
    const char *a = t->a, *b = t->b;
    char *c = t->c;
    for (ptrdiff_t left = t->count; left > 0;
         left--, a += t->a_next, b += t->b_next, c += t->c_next) {
        for (ptrdiff_t at = 0; t->prefetch_c && at < fetched; at += CG_LINE)
            fetch_share(&(member_share){.a = a + leads[0], .b = b + leads[1], .c = c + leads[2]},
                        at);
        if (width == HALF_WIDTH)
            M(shallow_columns)(rows, width, t, held, a, b, c, bytes);
        for (ptrdiff_t j = 0; width != HALF_WIDTH && j < bytes; j += VECTOR_BYTES)
            M(shallow_columns)(rows, width, t, held, a, b + j, c + j,
                               cg_min(bytes - j, VECTOR_BYTES));
    }
}

#define FORMS_OF_HEIGHT(F, rows) F(rows, ANY_WIDTH) F(rows, HALF_WIDTH) F(rows, FULL_WIDTH)
#define SHALLOW_FORMS(F)                                                                           \
    FORMS_OF_HEIGHT(F, 4)                                                                          \
    FORMS_OF_HEIGHT(F, 5) FORMS_OF_HEIGHT(F, 6) FORMS_OF_HEIGHT(F, 7) FORMS_OF_HEIGHT(F, 8)
#define DEFINED(rows, width)                                                                       \
    CG_NOINLINE void M(width##_##rows)(const cg_tiles *t) {                                        \
        M(shallow)(rows, width, t);                                                                \
    }
#define LISTED(rows, width) [(rows) - FEWEST_SHALLOW_ROWS][width] = M(width##_##rows),
SHALLOW_FORMS(DEFINED)

/* Returns false, with nothing done, for members that it does not suit. */
CG_INLINE bool M(try_shallow)(const cg_tiles *t) {
    static void (*const forms[][FULL_WIDTH + 1])(const cg_tiles *) = {SHALLOW_FORMS(LISTED)};
    if (t->k > SHALLOW || t->rows < FEWEST_SHALLOW_ROWS || t->a_k != X(word))
        return false;
    const ptrdiff_t rows = t->rows <= SHALLOW_ROWS
                               ? t->rows
                               : cg_ceil_div(t->rows, cg_ceil_div(t->rows, SHALLOW_ROWS));
    const ptrdiff_t bytes = t->cols * X(word);
    const shallow_width width = 2 * bytes <= VECTOR_BYTES ? HALF_WIDTH
                                : bytes % VECTOR_BYTES    ? ANY_WIDTH
                                                          : FULL_WIDTH;
    forms[rows - FEWEST_SHALLOW_ROWS][width](t);
    return true;
}
