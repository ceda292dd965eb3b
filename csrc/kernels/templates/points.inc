/* The dot kernel's stand-in for real ARITHMETIC where b is at most four by four, as when a list of
 * points is rotated or projected. A row would leave most of a vector empty, so this is scalar code,
 * and where a and c are dense the compiler puts a row in each lane. */

#define P(name) CG_PASTE(CG_PASTE(ARITHMETIC, points), name)

typedef struct {
    X(lane) alpha, beta, b[CG_POINT_SIDE][CG_POINT_SIDE];
    bool overwrite;
    ptrdiff_t a_row, c_row, c_col;
} P(map);

CG_INLINE void P(rows)(const int k, const int cols, const P(map) *restrict map, ptrdiff_t rows,
                       char *restrict c, const char *restrict a) {
#ifdef __clang__ /* which would unroll the loop first, and then find no vectors in it */
#pragma clang loop unroll(disable) interleave_count(1)
#endif
    for (ptrdiff_t i = 0; i < rows; i++)
        EACH (j, cols) {
            X(lane) *to = (X(lane) *)(c + i * map->c_row + j * map->c_col), sum = 0;
            EACH (p, k)
                sum += ((const X(lane) *)(a + i * map->a_row))[p] * map->b[j][p];
            *to = (map->overwrite ? map->beta : map->beta * *to) + map->alpha * sum;
        }
}

CG_INLINE void P(strips)(const int k, const int cols, const cg_tiles *restrict t) {
    enum { LANES = VECTOR_BYTES / X(word) };
    P(map)
    map = {.alpha = *(const X(lane) *)&t->update->alpha,
           .beta = *(const X(lane) *)&t->update->beta,
           .overwrite = t->update->overwrite,
           .a_row = t->a_row,
           .c_row = t->c_row,
           .c_col = t->c_col};
    const bool dense = map.overwrite && t->a_row == k * X(word) && t->c_row == cols * X(word) &&
                       (cols == 1 || t->c_col == X(word));
    const bool joined =
        !t->b_next && t->a_next == t->rows * t->a_row && t->c_next == t->rows * t->c_row;
    for (ptrdiff_t strip = 0; strip < (joined ? 1 : t->count); strip++) {
        const char *a = t->a + strip * t->a_next, *b = t->b + strip * t->b_next;
        char *c = t->c + strip * t->c_next;
        EACH (j, cols)
            EACH (p, k)
                map.b[j][p] = ((const X(lane) *)(b + j * t->b_panel))[p];
        P(map) constant = map; /* the same, in a way that the compiler can see */
        constant.overwrite = true;
        constant.a_row = k * X(word);
        constant.c_row = cols * X(word);
        constant.c_col = X(word);
        ptrdiff_t rows = t->rows * (joined ? t->count : 1);
        for (; dense && rows >= LANES;
             rows -= LANES, a += k * VECTOR_BYTES, c += cols * VECTOR_BYTES)
            P(rows)(k, cols, &constant, LANES, c, a);
        P(rows)(k, cols, &map, rows, c, a);
    }
}

static void P(kernel)(const cg_tiles *t) {
    EACH (k, CG_POINT_SIDE + 1)
        EACH (cols, CG_POINT_SIDE + 1)
            if (k > 1 && cols && k == t->k && cols == t->cols)
                P(strips)(k, cols, t);
}

#undef P
