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

typedef X(vec) D(sums)[8][CG_DOT_COLS][X(parts)];

/* Adds elements p to p + STEP, of which only the last `fresh` count, to rows of `sum`. */
CG_INLINE void D(step)(D(sums) sum, const int rows, const int cols, const cg_tiles *t,
                       const char *a, const char *b, ptrdiff_t p, ptrdiff_t fresh) {
    ints mask = fresh == STEP ? ~(ints){0} : last_bytes_mask(fresh * ELEMENT_BYTES);
    X(vec) column[CG_DOT_COLS];
    EACH (j, cols) {
        column[j] = (X(vec))((ints)LOAD(b + j * t->b_panel + p * ELEMENT_BYTES) & mask);
    }
    EACH (i, rows) {
        X(vec) row = (X(vec))((ints)WIDEN(a + i * t->a_row + p * SOURCE_BYTES) & mask);
        EACH (part, X(parts)) {
            EACH (j, cols) {
                sum[i][j][part] = X(madd)(X(twist)(row, part), column[j], sum[i][j][part], part);
            }
        }
    }
}

/* Adds up the words of a vector, in the same order for every element of c, and updates one. */
CG_INLINE void D(update)(X(vec) sums, const cg_update *how, char *c) {
    typedef X(lane) quad __attribute__((vector_size(16)));
    enum { QUADS = VECTOR_BYTES / 16, REALS = X(word) / sizeof(X(lane)) };
    union {
        X(vec) whole;
        quad quads[QUADS];
    } split = {sums};
    quad q = split.quads[0];
    CG_UNROLL
    for (int i = 1; i < QUADS; i++)
        q += split.quads[i];
    EACH (real, REALS) {
        X(lane) s = q[real], *total = (X(lane) *)c + real;
        CG_UNROLL
        for (int word = 1; word < 16 / X(word); word++)
            s += q[word * REALS + real];
        X(lane) beta = *(const X(lane) *)&how->beta;
        *total = *(const X(lane) *)&how->alpha * s + (how->overwrite ? beta : beta * *total);
    }
}

/* With `chains` above 1 there is one row, whose steps take turns among the rows of `sum`. */
CG_INLINE void D(strip)(const int rows, const int cols, const int chains, const cg_tiles *t,
                        const char *a, const char *b, char *c) {
    D(sums) sum = {0};
    ptrdiff_t p = 0;
    for (; p + chains * STEP <= t->k; p += chains * STEP) {
        EACH (chain, chains) {
            D(step)(sum + chain, rows, cols, t, a, b, p + chain * STEP, STEP);
        }
    }
    for (; p < t->k; p += STEP)
        D(step)(sum, rows, cols, t, a, b, cg_min(p, t->k - STEP), cg_min(STEP, t->k - p));
    EACH (i, rows)
        EACH (j, cols) {
            X(vec) sums = X(join)(sum[i][j][0], sum[i][j][X(parts) - 1]);
            CG_UNROLL
            for (int chain = 1; chain < chains; chain++) {
                sums += X(join)(sum[chain][0][0], sum[chain][0][X(parts) - 1]);
            }
            D(update)(sums, t->update, c + i * t->c_row + j * t->c_col);
        }
}

CG_INLINE void D(strips)(const cg_tiles *restrict t, const int cols) {
    const int rows = cg_dot_rows(cols, X(parts));
    for (ptrdiff_t strip = 0; strip < t->count; strip++) {
        const char *a = t->a + strip * t->a_next, *b = t->b + strip * t->b_next;
        char *c = t->c + strip * t->c_next;
        if (cols == 1 && t->lone)
            D(strip)(1, 1, 4, t, a, b, c);
        else if (rows > 1 && t->rows == rows)
            D(strip)(rows, cols, 1, t, a, b, c);
        else
            for (ptrdiff_t i = 0; i < t->rows; i++)
                D(strip)(1, cols, 1, t, a + i * t->a_row, b, c + i * t->c_row);
    }
}

static void D(dot)(cg_tiles *t) {
    switch (t->cols) {
    case 1: D(strips)(t, 1); break;
    case 2: D(strips)(t, 2); break;
    case 3: D(strips)(t, 3); break;
    default: D(strips)(t, CG_DOT_COLS);
    }
}

#undef D
#undef ELEMENT_BYTES
#undef STEP
#undef SOURCE
#undef SOURCE_BYTES
#undef WIDEN
