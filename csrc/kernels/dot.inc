/* The dot kernel for ARITHMETIC, with lanes along k: for a few columns, which would leave most of
 * a register tile empty. a holds elements of SOURCE, SOURCE_BYTES each, and WIDEN loads a vector of
 * them; without these three, a is of the arithmetic's own type. */

#ifndef SOURCE
#define SOURCE own
#define SOURCE_BYTES ELEMENT_BYTES
#define WIDEN LOAD
#endif
#define D(name) CG_PASTE(CG_PASTE(ARITHMETIC, SOURCE), name)
#define ELEMENT_BYTES ((cg_type)X(input) == CG_BOOL ? X(word) : X(word) / X(group))
#define STEP (VECTOR_BYTES / ELEMENT_BYTES)

#ifndef CG_DOT_FORM
#define CG_DOT_FORM
/* The constants of one copy of the body. With `chains` above 1, steps take turns among so many
 * sets of sums. */
typedef struct {
    int rows, cols, chains;
} dot_form;
enum { DOT_ROWS = 8 };
#endif

typedef X(vec) D(sums)[DOT_ROWS][CG_DOT_COLS][X(parts)];

/* Loads the STEP elements from p on. If fewer are left, zeros take the place of the others: the
 * load stops short where it can, and else steps back. */
CG_INLINE X(vec) D(load)(bool of_a, const char *line, ptrdiff_t p, ptrdiff_t left) {
    if (left >= STEP)
        return of_a ? (X(vec))WIDEN(line + p * SOURCE_BYTES) : LOAD(line + p * ELEMENT_BYTES);
    if (SOURCE_BYTES == X(word))
        return (X(vec))load_part(line + p * X(word), left * X(word));
    p -= STEP - left;
    const X(vec) all =
        of_a ? (X(vec))WIDEN(line + p * SOURCE_BYTES) : LOAD(line + p * ELEMENT_BYTES);
    return (X(vec))((ints)all & last_bytes_mask(left * ELEMENT_BYTES));
}

CG_INLINE void D(step)(dot_form form, D(sums) sum, const char *const *a, const char *b,
                       ptrdiff_t b_col, ptrdiff_t p, ptrdiff_t left) {
    /* The shorter side stays in registers. Either factor can be the twisted one, and a lone column
     * is twisted once for all rows. */
    const bool holds_a = form.rows < form.cols && X(parts) == 1;
    const int held_count = holds_a ? form.rows : form.cols;
    X(vec) held[CG_DOT_COLS];
    EACH (x, held_count)
        held[x] = D(load)(holds_a, holds_a ? a[x] : b + x * b_col, p, left);
    EACH (y, form.rows + form.cols - held_count) {
        X(vec) passing = D(load)(!holds_a, holds_a ? b + y * b_col : a[y], p, left);
        if (form.cols == 1 && X(parts) > 1)
            HOLD_LOADED(passing);
        EACH (part, X(parts))
            EACH (x, held_count) {
                X(vec) *chain = holds_a ? &sum[x][y][part] : &sum[y][x][part];
                *chain = form.cols == 1 ? X(madd)(X(twist)(held[x], part), passing, *chain, part)
                                        : X(madd)(X(twist)(passing, part), held[x], *chain, part);
            }
    }
}

/* Adds up the words of a vector, in the same order for every element of c, and updates one. */
CG_INLINE void D(update)(X(vec) sums, const cg_update *how, char *c) {
    typedef X(lane) quad __attribute__((vector_size(16)));
    typedef uint32_t quarters __attribute__((vector_size(16)));
    union {
        X(vec) whole;
        quad quads[VECTOR_BYTES / 16];
    } split = {sums};
    quad s = split.quads[0], total = {0};
    EACH (i, VECTOR_BYTES / 16 - 1)
        s += split.quads[i + 1];
    if (X(word) <= 8)
        s += (quad)__builtin_shufflevector((quarters)s, (quarters)s, 2, 3, 2, 3);
    if (X(word) == 4)
        s += (quad)__builtin_shufflevector((quarters)s, (quarters)s, 1, 1, 3, 3);
    const quad alpha = SPLAT(quad, *(const X(lane) *)&how->alpha);
    const quad beta = SPLAT(quad, *(const X(lane) *)&how->beta);
    if (how->overwrite) {
        total = beta;
    } else {
        memcpy(&total, c, X(word));
        total *= beta;
    }
    total += alpha * s;
    memcpy(c, &total, X(word));
}

/* A strip that has fewer rows than the form repeats its last one, which keeps enough chains going.
 */
CG_INLINE void D(strips)(dot_form form, const cg_tiles *restrict t) {
    const cg_update how = *t->update;
    const ptrdiff_t k = t->k, rows = t->rows, b_col = t->b_panel, c_row = t->c_row,
                    c_col = t->c_col;
    const char *a[DOT_ROWS], *b = t->b;
    char *c = t->c;
    EACH (i, form.rows)
        a[i] = t->a + cg_min(i, rows - 1) * t->a_row;
    for (ptrdiff_t left = t->count; left > 0; left--, b += t->b_next, c += t->c_next) {
        D(sums) sum;
        EACH (i, form.rows * form.chains)
            EACH (j, form.cols)
                EACH (part, X(parts))
                    sum[i][j][part] = (X(vec)){0};
        ptrdiff_t p = 0;
        for (; p + form.chains * STEP <= k; p += form.chains * STEP)
            EACH (chain, form.chains)
                D(step)(form, sum + chain * form.rows, a, b, b_col, p + chain * STEP, STEP);
        for (; form.chains > 1 && p + STEP <= k; p += STEP)
            D(step)(form, sum, a, b, b_col, p, STEP);
        if (p < k)
            D(step)(form, sum, a, b, b_col, p, (k - p) & (STEP - 1));
        char *row = c;
        EACH (i, form.rows) {
            EACH (j, form.cols) {
                X(vec) sums = X(join)(sum[i][j][0], sum[i][j][X(parts) - 1]);
                EACH (chain, form.chains - 1) {
                    const X(vec) *other = sum[(chain + 1) * form.rows + i][j];
                    sums += X(join)(other[0], other[X(parts) - 1]);
                }
                if (i < rows)
                    D(update)(sums, &how, row + j * c_col);
            }
            NEXT_ROW(row, c_row);
            a[i] += t->a_next;
        }
    }
}

CG_NOINLINE void D(columns)(const cg_tiles *t) {
    if (t->lone && t->rows == 1)
        D(strips)((dot_form){1, 1, 4}, t);
    else if (t->lone)
        D(strips)((dot_form){CG_LONE_ROWS, 1, 2 / X(parts)}, t);
    else if (t->cols == 1 && t->rows == 1)
        D(strips)((dot_form){1, 1, 1}, t);
    else if (t->cols == 1)
        D(strips)((dot_form){cg_dot_rows(1, X(parts)), 1, 1}, t);
    else if (t->cols == 2)
        D(strips)((dot_form){cg_dot_rows(2, X(parts)), 2, 1}, t);
    else if (t->cols == 3 || X(parts) > 1)
        D(strips)((dot_form){cg_dot_rows(3, X(parts)), 3, 1}, t);
    else
        D(strips)((dot_form){cg_dot_rows(4, X(parts)), 4, 1}, t);
}

/* More columns than the registers take go in groups, while the strip of a stays in L1. */
static void D(dot)(cg_tiles *t) {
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
#undef SOURCE
#undef SOURCE_BYTES
#undef WIDEN
