/* The dot kernel for ARITHMETIC, with lanes along k: for a few columns, which would leave most of
 * a register tile empty. a holds elements of SOURCE, SOURCE_BYTES each, and WIDEN loads a vector of
 * them; without these three, a is of the arithmetic's own type. */

#ifndef SOURCE
#define SOURCE own
#define SOURCE_BYTES ELEMENT_BYTES
#define WIDEN LOAD
#endif
#define D(name) CG_PASTE(CG_PASTE(ARITHMETIC, SOURCE), name)
#define ELEMENT_BYTES ((cg_type)X(a_type) == CG_BOOL ? X(word) : X(word) / X(group))
#define STEP (VECTOR_BYTES / ELEMENT_BYTES)
#define TOGETHER (16 / X(word)) /* results whose lanes are added up side by side */

#ifndef CG_DOT_SHARED
#define CG_DOT_SHARED
/* The constants of one copy of the body. With `chains` above 1, steps take turns among so many
 * sets of sums. */
typedef struct {
    int rows, cols, chains;
} dot_variant;
enum { DOT_ROWS = 8, DOT_SUMS = (ROOMY ? 2 : 1) * CG_FEWEST_DOT_SUMS };
_Static_assert(CG_DOT_COLS == 4, "there is a variant for each width up to four");
_Static_assert(2 * CG_LONE_ROWS <= DOT_ROWS, "a lone strip keeps two sets of sums");

/* Within every 16 bytes, picks four 32-bit lanes: 0 to 3 of x, and 4 to 7 of y. */
#define PICKED(i, quad) (4 * (quad) + (i) % 4 + (i) / 4 * (VECTOR_BYTES / 4))
#define QUAD(q, i, j, k, l) PICKED(i, q), PICKED(j, q), PICKED(k, q), PICKED(l, q)
#if VECTOR_BYTES == 16
#define QUADS(...) QUAD(0, __VA_ARGS__)
#elif VECTOR_BYTES == 32
#define QUADS(...) QUAD(0, __VA_ARGS__), QUAD(1, __VA_ARGS__)
#else
#define QUADS(...)                                                                                 \
    QUAD(0, __VA_ARGS__), QUAD(1, __VA_ARGS__), QUAD(2, __VA_ARGS__), QUAD(3, __VA_ARGS__)
#endif
#define PICK(x, y, ...)                                                                            \
    ((X(vec))__builtin_shufflevector((floats)(x), (floats)(y), QUADS(__VA_ARGS__)))
#endif

typedef X(vec) D(sums)[DOT_ROWS][CG_DOT_COLS][X(parts)];

/* Loads the STEP elements from p on. If fewer are left, zeros take the place of the others, and the
 * load steps back. Only a line that is too short for that gets a masked load, which takes hundreds
 * of cycles if an untouched page follows. */
CG_INLINE X(vec) D(load)(bool of_a, const char *line, ptrdiff_t p, ptrdiff_t left) {
    if (left >= STEP)
        return of_a ? (X(vec))WIDEN(line + p * SOURCE_BYTES) : LOAD(line + p * ELEMENT_BYTES);
    if (SOURCE_BYTES == X(word) && p == 0)
        return (X(vec))load_part(line, left * X(word));
    p -= STEP - left;
    const X(vec) all =
        of_a ? (X(vec))WIDEN(line + p * SOURCE_BYTES) : LOAD(line + p * ELEMENT_BYTES);
    return (X(vec))((ints)all & last_bytes_mask(left * ELEMENT_BYTES));
}

CG_INLINE void D(step)(dot_variant variant, D(sums) sum, const char *const *a, const char *b,
                       ptrdiff_t b_col, ptrdiff_t p, ptrdiff_t left) {
    /* The shorter side stays in registers. Either factor can be the twisted one, and a lone column
     * is twisted once for all rows. */
    const bool holds_a = variant.rows < variant.cols && X(parts) == 1;
    const int held_count = holds_a ? variant.rows : variant.cols;
    X(vec) held[CG_DOT_COLS];
    EACH (x, held_count)
        held[x] = D(load)(holds_a, holds_a ? a[x] : b + x * b_col, p, left);
    EACH (y, variant.rows + variant.cols - held_count) {
        X(vec) passing = D(load)(!holds_a, holds_a ? b + y * b_col : a[y], p, left);
        if (variant.cols == 1 && X(parts) > 1)
            HOLD_LOADED(passing);
        EACH (part, X(parts))
            EACH (x, held_count) {
                X(vec) *chain = holds_a ? &sum[x][y][part] : &sum[y][x][part];
                if (variant.cols == 1)
                    *chain = X(madd)(X(twist)(held[x], part), passing, *chain, part);
                else if (ROOMY)
                    *chain = X(madd)(X(twist)(passing, part), held[x], *chain, part);
                else /* some would be spilt */
                    SET_HELD(*chain, (y * held_count + x) * X(parts) + part,
                             X(madd)(X(twist)(passing, part), held[x], *chain, part));
            }
    }
}

/* A variant that takes whole cache lines in a step outruns the hardware's prefetch. b is fetched
 * only for a lone strip, since all other strips find it in the caches. */
CG_INLINE void D(fetch)(dot_variant variant, const char *const *a, const char *b, ptrdiff_t p) {
    if (variant.chains * VECTOR_BYTES < CG_LINE || (variant.rows < variant.cols && X(parts) == 1))
        return;
    EACH (line, variant.chains * VECTOR_BYTES / CG_LINE) {
        const ptrdiff_t at = p + line * (CG_LINE / ELEMENT_BYTES);
        EACH (i, variant.rows)
            __builtin_prefetch(a[i] + at * SOURCE_BYTES + CG_KIB, 0, 3);
        if (variant.chains > 1)
            __builtin_prefetch(b + at * ELEMENT_BYTES + CG_KIB, 0, 3);
    }
}

typedef X(lane) D(quad) __attribute__((vector_size(16)));

CG_INLINE X(vec) D(add_quarters)(X(vec) x, X(vec) y) {
    return PICK(x, y, 0, 4, 1, 5) + PICK(x, y, 2, 6, 3, 7);
}

CG_INLINE X(vec) D(add_halves)(X(vec) x, X(vec) y) {
    return PICK(x, y, 0, 1, 4, 5) + PICK(x, y, 2, 3, 6, 7);
}

/* Adds up the words of each of TOGETHER vectors, in the same order for every one. */
CG_INLINE D(quad) D(totals)(const X(vec) * sums) {
    union {
        X(vec) whole;
        D(quad) quads[VECTOR_BYTES / 16];
    } split = {sums[0]};
    if (TOGETHER == 2)
        split.whole = D(add_halves)(sums[0], sums[1]);
    if (TOGETHER == 4)
        split.whole =
            D(add_halves)(D(add_quarters)(sums[0], sums[1]), D(add_quarters)(sums[2], sums[3]));
    D(quad) totals = split.quads[0];
    EACH (i, VECTOR_BYTES / 16 - 1)
        totals += split.quads[i + 1];
    return totals;
}

/* Updates the first `rows` rows of a strip of c. */
CG_INLINE void D(update)(dot_variant variant, D(sums) sum, const cg_update *how, char *c,
                         ptrdiff_t rows, ptrdiff_t c_row, ptrdiff_t c_col) {
    enum { LANES_IN_WORD = X(word) / sizeof(X(lane)) };
    const int results = variant.rows * variant.cols;
    const D(quad) alpha = SPLAT(D(quad), *(const X(lane) *)&how->alpha);
    const D(quad) beta = SPLAT(D(quad), *(const X(lane) *)&how->beta);
    char *row = c;
    EACH (group, (results + TOGETHER - 1) / TOGETHER) {
        X(vec) sums[4];
        char *to[4];
        bool present[4];
        EACH (x, TOGETHER) {
            const int at = (int)cg_min(group * TOGETHER + x, results - 1), i = at / variant.cols,
                      j = at % variant.cols;
            sums[x] = X(join)(sum[i][j][0], sum[i][j][X(parts) - 1]);
            EACH (chain, variant.chains - 1) {
                const X(vec) *other = sum[(chain + 1) * variant.rows + i][j];
                sums[x] += X(join)(other[0], other[X(parts) - 1]);
            }
            present[x] = group * TOGETHER + x < results && i < rows;
            to[x] = row + j * c_col;
            if (j == variant.cols - 1)
                NEXT_ROW(row, c_row);
        }
        D(quad) totals = beta;
        if (!how->overwrite) {
            D(quad) old = {0};
            EACH (x, TOGETHER)
                EACH (lane, LANES_IN_WORD)
                    if (present[x])
                        old[x * LANES_IN_WORD + lane] = ((const X(lane) *)to[x])[lane];
            totals *= old;
        }
        totals += alpha * D(totals)(sums);
        EACH (x, TOGETHER)
            if (present[x])
                memcpy(to[x], (const char *)&totals + x * X(word), X(word));
    }
}

/* A strip that has fewer rows than the variant repeats its last one, which keeps enough chains
 * going.
 */
CG_INLINE void D(strips)(dot_variant variant, const cg_tiles *restrict t) {
    const cg_update how = *t->update;
    const bool far = t->prefetch_c;
    const ptrdiff_t k = t->k, rows = t->rows, b_col = t->b_panel, c_row = t->c_row,
                    c_col = t->c_col;
    const char *a[DOT_ROWS], *b = t->b;
    char *c = t->c;
    EACH (i, variant.rows)
        a[i] = t->a + cg_min(i, rows - 1) * t->a_row;
    for (ptrdiff_t left = t->count; left > 0; left--, b += t->b_next, c += t->c_next) {
        D(sums) sum;
        EACH (i, variant.rows * variant.chains)
            EACH (j, variant.cols)
                EACH (part, X(parts))
                    sum[i][j][part] = (X(vec)){0};
        ptrdiff_t p = 0;
        for (; p + variant.chains * STEP <= k; p += variant.chains * STEP) {
            if (far)
                D(fetch)(variant, a, b, p);
            EACH (chain, variant.chains)
                D(step)(variant, sum + chain * variant.rows, a, b, b_col, p + chain * STEP, STEP);
        }
        for (; variant.chains > 1 && p + STEP <= k; p += STEP)
            D(step)(variant, sum, a, b, b_col, p, STEP);
        if (SOURCE_BYTES == X(word) && p == 0) /* apart, so that each copy has one kind of load */
            D(step)(variant, sum, a, b, b_col, 0, k & (STEP - 1));
        else if (p < k)
            D(step)(variant, sum, a, b, b_col, p, (k - p) & (STEP - 1));
        /* A copy without the tests for missing rows shows only in short sums of floats. */
        if (!INTEGERS && !PORTABLE && SOURCE_BYTES == X(word) && rows == variant.rows)
            D(update)(variant, sum, &how, c, variant.rows, c_row, c_col);
        else
            D(update)(variant, sum, &how, c, rows, c_row, c_col);
        EACH (i, variant.rows)
            a[i] += t->a_next;
    }
}

CG_INLINE void D(either_height)(const int cols, const cg_tiles *t) {
    const int rows = cg_dot_rows(cols, X(parts), DOT_SUMS);
    if (ROOMY && SOURCE_BYTES == X(word) && 2 * t->rows <= rows)
        D(strips)((dot_variant){rows / 2, cols, 1}, t);
    else
        D(strips)((dot_variant){rows, cols, 1}, t);
}

CG_NOINLINE void D(columns)(const cg_tiles *t) {
    if (t->lone && t->rows == 1)
        D(strips)((dot_variant){1, 1, 4}, t);
    else if (t->lone)
        D(strips)((dot_variant){CG_LONE_ROWS, 1, 2 / X(parts)}, t);
    else if (t->cols == 1 && t->rows == 1)
        D(strips)((dot_variant){1, 1, 1}, t);
    else if (t->cols == 1)
        D(strips)((dot_variant){cg_dot_rows(1, X(parts), DOT_SUMS), 1, 1}, t);
    else if (t->cols == 2)
        D(either_height)(2, t);
    else if (t->cols == 3 || X(parts) > 1)
        D(either_height)(3, t);
    else
        D(either_height)(4, t);
}

/* More columns than the registers take go in groups, while the strip of a stays in L1. */
static void D(dot)(cg_tiles *t) {
#ifdef HAS_REAL_BODIES
    if (SOURCE_BYTES == X(word) && cg_are_points((cg_type)X(sum), t->cols, t->k)) {
        X(points_kernel)(t);
        return;
    }
#endif
    const ptrdiff_t width = cg_dot_width(t->cols, X(parts));
    if (width == t->cols) {
        D(columns)(t);
        return;
    }
    cg_tiles group = *t;
    group.count = 1;
    for (ptrdiff_t strip = 0; strip < t->count; strip++)
        for (ptrdiff_t j = 0; j < t->cols; j += width) {
            group.a = t->a + strip * t->a_next;
            group.b = t->b + strip * t->b_next + j * t->b_panel;
            group.c = t->c + strip * t->c_next + j * t->c_col;
            group.cols = cg_min(width, t->cols - j);
            D(columns)(&group);
        }
}

#undef D
#undef ELEMENT_BYTES
#undef STEP
#undef TOGETHER
#undef SOURCE
#undef SOURCE_BYTES
#undef WIDEN
