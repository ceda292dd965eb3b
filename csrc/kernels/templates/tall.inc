/* The kernel for real ARITHMETIC on x.T @ y, where x and y are dense, tall and at most a vector
 * wide.
 *
 * Where a vector holds several rows of y, it takes them in one step. Each row has its own lanes of
 * sums, and a shuffle puts that row's word of x into them. The lanes are added up at the end. */

#define T(name) CG_PASTE(CG_PASTE(ARITHMETIC, tall), name)

#ifndef CG_TALL_SHARED
#define CG_TALL_SHARED
enum { TALL_LEAD = 2 * CG_KIB }; /* how far ahead both operands are fetched */
typedef struct {
    int rows;
    bool shuffles;
} tall_variant;

CG_INLINE ints lane_numbers(void) {
    static const uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return *(const any_ints *)numbers;
}
#endif

/* `a_bytes` and `b_bytes` are what the step takes of each. */
CG_INLINE void T(step)(tall_variant variant, X(vec) * sum, const ints *picks, const char *a,
                       ptrdiff_t a_bytes, const char *b, ptrdiff_t b_bytes) {
    __builtin_prefetch(a + TALL_LEAD, 0, 3);
    __builtin_prefetch(b + TALL_LEAD, 0, 3);
    const X(vec) row = (X(vec))load_part(b, b_bytes);
    const ints words = variant.shuffles ? load_part(a, a_bytes) : (ints){0};
    EACH (i, variant.rows) {
        const X(vec) word =
            variant.shuffles ? (X(vec))pick_lanes(words, picks[i]) : X(spread)(a + i * X(word), 0);
        sum[i] = X(madd)(word, row, sum[i], 0);
    }
}

CG_INLINE void T(strip)(tall_variant variant, const cg_tiles *restrict t, const char *a,
                        const char *b, char *c) {
    enum { PARTS = X(word) / 4 }; /* of 32 bits, which is what a shuffle moves */
    /* Two sets of sums take the steps in turns, so that few rows still make enough chains. */
    const int turns = variant.rows <= CG_TALL_ROWS / 2 ? 2 : 1;
    const ptrdiff_t a_k = variant.rows * X(word), b_k = t->cols * X(word);
    const ptrdiff_t together = variant.shuffles ? cg_div(VECTOR_BYTES, cg_max(a_k, b_k)) : 1;
    const ptrdiff_t a_bytes = together * a_k, b_bytes = together * b_k;
    const ints lanes = lane_numbers(), in_row = lanes * (uint32_t)cg_ceil_div(1024, b_k) >> 8;
    ints picks[CG_TALL_ROWS];
    X(vec) sum[2][CG_TALL_ROWS];
    EACH (i, variant.rows) {
        picks[i] = (in_row * (uint32_t)variant.rows + (uint32_t)i) * PARTS + lanes % PARTS;
        sum[0][i] = sum[1][i] = (X(vec)){0};
    }
    ptrdiff_t left = t->k;
    for (; left >= turns * together; left -= turns * together)
        EACH (turn, turns) {
            T(step)(variant, sum[turn], picks, a, a_bytes, b, b_bytes);
            a += a_bytes;
            b += b_bytes;
        }
    for (; left > 0; left -= together, a += a_bytes, b += b_bytes)
        T(step)(variant, sum[0], picks, a, cg_min(left * a_k, a_bytes), b,
                cg_min(left * b_k, b_bytes));
    EACH (i, variant.rows) {
        const X(vec) all = sum[0][i] + sum[1][i];
        X(vec) total = all, old = SCALAR(t->update->beta);
        for (ptrdiff_t at = b_k; at < b_bytes; at += b_k)
            total += (X(vec))pick_lanes((ints)all, lanes + (uint32_t)at / 4);
        if (!t->update->overwrite)
            old *= (X(vec))load_part(c, b_k);
        const ints result = (ints)X(fold)(SCALAR(t->update->alpha), total, old);
        if (b_k == VECTOR_BYTES)
            *(any_ints *)c = result;
        else
            store_part(c, result, b_k);
        c += t->c_row;
    }
}

static void T(kernel)(cg_tiles *t) {
    const bool shuffles = 2 * cg_max(t->rows, t->cols) * X(word) <= VECTOR_BYTES;
    for (ptrdiff_t strip = 0; strip < t->count; strip++) {
        const char *a = t->a + strip * t->a_next, *b = t->b + strip * t->b_next;
        char *c = t->c + strip * t->c_next;
        EACH (above, CG_TALL_ROWS) {
            if (t->rows == above + 1 && shuffles && 2 * (above + 1) * X(word) <= VECTOR_BYTES)
                T(strip)((tall_variant){above + 1, true}, t, a, b, c);
            else if (t->rows == above + 1)
                T(strip)((tall_variant){above + 1, false}, t, a, b, c);
        }
    }
}

#undef T
