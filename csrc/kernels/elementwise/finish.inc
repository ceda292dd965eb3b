/* Turns sums of type REAL into distances, with its ROOT and FMA, in loops for the compiler to
 * vectorise. */

#define F(name) CG_PASTE(name, REAL)
#define NUMBER CG_PASTE(any, REAL)
#define FINISH(name, expression)                                                                   \
    static void F(name)(void *restrict to, const void *restrict sums, const cg_point_sizes *given, \
                        ptrdiff_t rows, ptrdiff_t cols) {                                          \
        __attribute__((unused)) const cg_point_sizes sizes = *given;                               \
        for (ptrdiff_t i = 0; i < rows; i++)                                                       \
            for (ptrdiff_t j = 0; j < cols; j++) {                                                 \
                const NUMBER sum = AT(sums, i * cols + j);                                         \
                ((NUMBER *)to)[i * cols + j] = (expression);                                       \
            }                                                                                      \
    }
#define AT(values, j) ((const NUMBER *)(values))[j]

/* Equal points have the same three sums, bit for bit. Their distance is then 0, however the roots
 * were rounded, unless it is NaN. */
CG_INLINE NUMBER F(one_minus_cosine)(NUMBER product, NUMBER lengths, NUMBER square, NUMBER other) {
    const NUMBER distance = 1 - product / lengths;
    const bool equal = (product == square) & (product == other);
    const NUMBER most = equal ? 0 : 2;
    const NUMBER capped = distance > most ? most : distance;
    return capped < 0 ? 0 : capped;
}

/* The two points' bits and the unequal ones together are twice the union. The tiny term is lost in
 * any count but 0, and spares the loop a branch. */
CG_INLINE NUMBER F(share_of_union)(NUMBER unequal, NUMBER bits) {
    return 2 * unequal / (bits + unequal + 0x1p-100F);
}

/* A product with the reciprocal, corrected by its remainder, is the rounded quotient. */
CG_INLINE NUMBER F(share_of_width)(NUMBER unequal, NUMBER width) {
    if (!FUSED)
        return unequal / width;
    const NUMBER reciprocal = 1 / width, near = unequal * reciprocal;
    return FMA(FMA(-near, width, unequal), reciprocal, near);
}

FINISH(by_root, ROOT(sum))
FINISH(by_width, F(share_of_width)(sum, (NUMBER)sizes.width))
FINISH(by_lengths, F(one_minus_cosine)(sum, AT(sizes.lengths, i) * AT(sizes.other_lengths, j),
                                       AT(sizes.squares, i), AT(sizes.other_squares, j)))
FINISH(by_union, F(share_of_union)(sum, AT(sizes.squares, i) + AT(sizes.other_squares, j)))

#undef F
#undef NUMBER
#undef FINISH
#undef AT
#undef REAL
#undef ROOT
#undef FMA
