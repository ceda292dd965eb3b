/* Part of members.inc, for AVX-512 and an a whose rows are dense and short. Here every instruction
 * counts. There is a copy for each k, in which one vector's width of b stays in registers, and a
 * multiply-add is one instruction that reads a at a constant offset. */

#ifndef CG_SHALLOW_SHARED
#define CG_SHALLOW_SHARED
enum {
    SHALLOW = 20,
    /* Rows in a group. Chains of up to SHORT_CHAIN steps overlap with those of the next group. */
    LOW = 4,
    HIGH = 8,
    SHORT_CHAIN = 16,
    BATCH_BYTES = 8 * CG_KIB, /* of each operand, which stay in L1 from one width to the next */
};

/* Half a vector crosses a cache line half as often. */
typedef struct {
    int k;
    bool half;
} shallow_variant;

/* clang-format off */
#define FOUR_DEPTHS(F, half, fours)                                                                \
    F(half, fours, 1) F(half, fours, 2) F(half, fours, 3) F(half, fours, 4)
#define SHALLOW_VARIANTS(F)                                                                           \
    FOUR_DEPTHS(F, 0, 0) FOUR_DEPTHS(F, 0, 1) FOUR_DEPTHS(F, 0, 2) FOUR_DEPTHS(F, 0, 3)            \
    FOUR_DEPTHS(F, 0, 4) FOUR_DEPTHS(F, 1, 0) FOUR_DEPTHS(F, 1, 1)
/* clang-format on */
_Static_assert(SHALLOW == 20, "SHALLOW_VARIANTS has so many depths");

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
CG_INLINE void M(shallow_rows)(shallow_variant variant, const int rows, const X(vec) held[SHALLOW],
                               const X(vec) update[2], const char *a, char *c, ptrdiff_t c_row,
                               ptrdiff_t bytes) {
    X(vec) sum[HIGH];
    EACH (p, variant.k)
        EACH (i, rows) {
            const X(vec) word = X(spread)(a + (i * variant.k + p) * X(word), 0);
            sum[i] = p ? X(madd)(word, held[p], sum[i], 0) : word * held[p];
#ifdef SUMS_IN_REGISTERS
            __asm__ volatile("" : "+v"(sum[i])); /* or gcc would take one chain after another */
#endif
        }
    EACH (i, rows) {
        const ints result = (ints)X(fold)(update[0], sum[i], update[1]);
        if (variant.half)
            store_half_part(c + i % LOW * c_row, result, bytes);
        else
            store_part(c + i % LOW * c_row, result, bytes);
        if (i == LOW - 1 && rows > LOW)
            NEXT_ROW(c, LOW * c_row);
    }
}

CG_INLINE void M(shallow)(shallow_variant variant, const cg_tiles *restrict t, const char *a,
                          const char *b, char *c, ptrdiff_t count, ptrdiff_t bytes) {
    const ptrdiff_t a_row = variant.k * X(word), b_k = t->b_k, c_row = t->c_row;
    const X(vec) update[] = {SCALAR(t->update->alpha), SCALAR(t->update->beta)};
    for (; count > 0; count--, a += t->a_next, b += t->b_next, c += t->c_next) {
        const char *from = a, *row = b;
        char *to = c;
        X(vec) held[SHALLOW];
        EACH (p, variant.k) {
            held[p] = (X(vec))(variant.half ? load_half_part(row, bytes) : load_part(row, bytes));
            NEXT_ROW(row, b_k);
        }
        ptrdiff_t left = t->rows;
#define TAKE(rows)                                                                                 \
    for (; left >= (rows); from += (rows) * a_row, to += (rows) * c_row, left -= (rows))           \
    M(shallow_rows)(variant, rows, held, update, from, to, c_row, bytes)
        if (variant.k > SHORT_CHAIN)
            TAKE(HIGH);
        TAKE(LOW);
        TAKE(1);
#undef TAKE
    }
}

#define DEFINED(half, fours, ones)                                                                 \
    CG_NOINLINE void M(shallow##half##fours##ones)(const cg_tiles *t, const char *a,               \
                                                   const char *b, char *c, ptrdiff_t count,        \
                                                   ptrdiff_t bytes) {                              \
        M(shallow)((shallow_variant){4 * (fours) + (ones), half}, t, a, b, c, count, bytes);       \
    }
#define LISTED(half, fours, ones) [half][4 * (fours) + (ones)] = M(shallow##half##fours##ones),
SHALLOW_VARIANTS(DEFINED)

/* Returns NULL for members that it does not suit. */
CG_INLINE shallow_fn *M(shallow_for)(const cg_tiles *t, ptrdiff_t rows) {
    static shallow_fn *const variants[2][SHALLOW + 1] = {SHALLOW_VARIANTS(LISTED)};
    if (t->k > SHALLOW || rows < LOW || t->a_k != X(word) || t->a_row != t->k * X(word) ||
        __builtin_signbit(*(const X(lane) *)&t->update->beta))
        return NULL;
    return variants[2 * t->cols * X(word) <= VECTOR_BYTES && variants[true][t->k]][t->k];
}

/* The same for narrow strips of the tile form, which count as one member if they follow each other.
 */
CG_INLINE shallow_fn *M(shallow_for_strips)(const cg_tiles *t) {
    const ptrdiff_t rows = t->rows, count = t->count;
    shallow_fn *run = M(shallow_for)(t, rows * count);
    const ptrdiff_t widths = 2 * t->k <= SHALLOW ? 2 : 1; /* beyond, a tile's fewer loads win */
    if (!run || t->cols * X(word) > widths * VECTOR_BYTES || !t->update->overwrite ||
        t->ahead.left ||
        (count > 1 && (t->b_next || t->a_next != rows * t->a_row || t->c_next != rows * t->c_row)))
        return NULL;
    return run;
}

CG_INLINE bool M(try_strips)(cg_tiles *t) {
    const ptrdiff_t rows = t->rows, count = t->count, bytes = t->cols * X(word);
    shallow_fn *run = M(shallow_for_strips)(t);
    if (!run)
        return false;
    t->rows = rows * count;
    run(t, t->a, t->b, t->c, 1, cg_min(bytes, VECTOR_BYTES));
    if (bytes > VECTOR_BYTES)
        run(t, t->a, t->b + VECTOR_BYTES, t->c + VECTOR_BYTES, 1, bytes - VECTOR_BYTES);
    t->rows = rows;
    return true;
}
