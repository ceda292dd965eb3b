/* Part of members.inc, for AVX-512 and an a whose rows are dense and short. Here every instruction
 * counts. There is a copy for each k, in which one vector's width of b stays in registers, and a
 * multiply-add is one instruction that reads a at a constant offset. */

#ifndef CG_SHALLOW_FORM
#define CG_SHALLOW_FORM
enum {
    SHALLOW = 32,
    HELD = 21, /* further rows of b are loaded again for each group of a's rows */
    /* Rows in a group. Chains of up to SHORT_CHAIN steps overlap with those of the next group. */
    LOW = 4,
    TALL = 8,
    SHORT_CHAIN = 16,
    BATCH_BYTES = 8 * CG_KIB, /* of each operand, which stay in L1 from one width to the next */
};

/* Half a vector crosses a cache line half as often. */
typedef struct {
    int k;
    bool half;
} shallow_form;

CG_INLINE ints load_row(shallow_form form, const char *from, ptrdiff_t bytes) {
    return form.half ? load_half_part(from, bytes) : load_part(from, bytes);
}

/* clang-format off */
#define EIGHT_DEPTHS(F, half, eights)                                                              \
    F(half, eights, 1) F(half, eights, 2) F(half, eights, 3) F(half, eights, 4)                    \
    F(half, eights, 5) F(half, eights, 6) F(half, eights, 7) F(half, eights, 8)
#define SHALLOW_FORMS(F)                                                                           \
    EIGHT_DEPTHS(F, 0, 0) EIGHT_DEPTHS(F, 0, 1) EIGHT_DEPTHS(F, 0, 2) EIGHT_DEPTHS(F, 0, 3)        \
    EIGHT_DEPTHS(F, 1, 0)
/* clang-format on */

/* Takes `count` members from these on, and `bytes` of each row of b and of c. */
typedef void shallow_fn(const cg_tiles *t, const char *a, const char *b, char *c, ptrdiff_t count,
                        ptrdiff_t bytes);

static void run_shallow(shallow_fn *run, const cg_tiles *t, ptrdiff_t word) {
    const ptrdiff_t bytes = t->cols * word;
    const ptrdiff_t largest = cg_max(cg_max(t->rows, t->k) * bytes, t->rows * t->a_row);
    const ptrdiff_t batch = t->prefetch_c          ? 1
                            : bytes > VECTOR_BYTES ? cg_ceil_div(BATCH_BYTES, largest)
                                                   : t->count;
    const ptrdiff_t leads[] = {lead_for(t, t->a_next), lead_for(t, t->b_next),
                               lead_for(t, t->c_next)};
    for (ptrdiff_t i = 0; i < t->count; i += batch) {
        const char *a = t->a + i * t->a_next, *b = t->b + i * t->b_next;
        char *c = t->c + i * t->c_next;
        const member_share later = {.a = a + leads[0], .b = b + leads[1], .c = c + leads[2]};
        for (ptrdiff_t at = 0; t->prefetch_c && at < largest; at += CG_LINE)
            fetch_share(&later, at);
        for (ptrdiff_t j = 0; j < bytes; j += VECTOR_BYTES)
            run(t, a, b + j, c + j, cg_min(batch, t->count - i), cg_min(bytes - j, VECTOR_BYTES));
    }
}
#endif

/* A chain starts with a plain product. That can only change the sign of a zero, which adding the
 * update's positive zero then removes. */
CG_INLINE void M(shallow_rows)(shallow_form form, const int rows, const X(vec) held[HELD],
                               const X(vec) update[2], const char *a, const char *rest,
                               ptrdiff_t b_k, char *c, ptrdiff_t c_row, ptrdiff_t bytes) {
    X(vec) sum[TALL];
    EACH (p, form.k) {
        const X(vec) row = p < HELD ? held[p] : (X(vec))load_row(form, rest, bytes);
        if (p >= HELD)
            NEXT_ROW(rest, b_k);
        EACH (i, rows) {
            const X(vec) word = X(spread)(a + (i * form.k + p) * X(word), 0);
            sum[i] = p ? X(madd)(word, row, sum[i], 0) : word * row;
            __asm__ volatile("" : "+v"(sum[i]));
        }
    }
    EACH (i, rows) {
        const ints result = (ints)X(fold)(update[0], sum[i], update[1]);
        if (form.half)
            store_half_part(c + i % 4 * c_row, result, bytes);
        else
            store_part(c + i % 4 * c_row, result, bytes);
        if (i == 3 && rows > 4)
            NEXT_ROW(c, 4 * c_row);
    }
}

CG_INLINE void M(shallow)(shallow_form form, const cg_tiles *restrict t, const char *a,
                          const char *b, char *c, ptrdiff_t count, ptrdiff_t bytes) {
    const ptrdiff_t a_row = form.k * X(word), b_k = t->b_k, c_row = t->c_row;
    const X(vec) update[] = {SCALAR(t->update->alpha), SCALAR(t->update->beta)};
    const int in_registers = form.k < HELD ? form.k : HELD;
    for (; count > 0; count--, a += t->a_next, b += t->b_next, c += t->c_next) {
        const char *from = a, *rest = b;
        char *to = c;
        X(vec) held[HELD];
        EACH (p, in_registers) {
            held[p] = (X(vec))load_row(form, rest, bytes);
            NEXT_ROW(rest, b_k);
        }
        ptrdiff_t left = t->rows;
#define TAKE(rows)                                                                                 \
    (M(shallow_rows)(form, rows, held, update, from, rest, b_k, to, c_row, bytes),                 \
     from += (rows) * a_row, to += (rows) * c_row, left -= (rows))
        while (form.k > SHORT_CHAIN && left >= (form.k > HELD ? 1 : TALL)) {
            const ptrdiff_t back = cg_max(TALL - left, 0); /* the last group ends at the edge */
            from -= back * a_row, to -= back * c_row;
            TAKE(TALL);
        }
        while (form.k <= HELD && left >= LOW)
            TAKE(LOW);
        while (form.k <= HELD && left > 0)
            TAKE(1);
#undef TAKE
    }
}

#define DEFINED(half, eights, ones)                                                                \
    CG_NOINLINE void M(shallow##half##eights##ones)(const cg_tiles *t, const char *a,              \
                                                    const char *b, char *c, ptrdiff_t count,       \
                                                    ptrdiff_t bytes) {                             \
        M(shallow)((shallow_form){8 * (eights) + (ones), half}, t, a, b, c, count, bytes);         \
    }
#define LISTED(half, eights, ones) [half][8 * (eights) + (ones)] = M(shallow##half##eights##ones),
SHALLOW_FORMS(DEFINED)

/* Returns false, with nothing done, for members that it does not suit. */
CG_INLINE bool M(try_shallow)(const cg_tiles *t) {
    static shallow_fn *const forms[2][SHALLOW + 1] = {SHALLOW_FORMS(LISTED)};
    /* Beyond HELD, tiles do better on wide members, and where groups would repeat many rows. */
    const bool suits = t->k <= HELD ? t->rows >= LOW
                                    : t->k <= SHALLOW && t->cols <= SHALLOW && t->rows >= TALL &&
                                          TALL * (-t->rows & (TALL - 1)) <= t->rows;
    if (!suits || t->a_k != X(word) || t->a_row != t->k * X(word) ||
        __builtin_signbit(*(const X(lane) *)&t->update->beta))
        return false;
    const bool half = 2 * t->cols * X(word) <= VECTOR_BYTES && forms[true][t->k];
    run_shallow(forms[half][t->k], t, X(word));
    return true;
}
