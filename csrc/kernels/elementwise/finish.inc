/* Turns sums of type REAL into distances, with its square ROOT, in loops for the compiler to
 * vectorise. */

#define F(name) CG_PASTE(name, REAL)
#define NUMBER CG_PASTE(any, REAL)
#define FINISH(name, expression)                                                                   \
    static void F(name)(void *restrict to, const void *restrict sums, const cg_point_sizes *given, \
                        ptrdiff_t count) {                                                         \
        __attribute__((unused)) const cg_point_sizes sizes = *given;                               \
        for (ptrdiff_t j = 0; j < count; j++) {                                                    \
            const NUMBER sum = ((const NUMBER *)sums)[j];                                          \
            ((NUMBER *)to)[j] = (expression);                                                      \
        }                                                                                          \
    }
#define AT(values, j) ((const NUMBER *)(values))[j]

/* Equal points have the same three sums, bit for bit. Their distance is then 0, however the roots
 * were rounded, unless it is NaN. */
CG_INLINE NUMBER F(one_minus_cosine)(NUMBER product, NUMBER lengths, NUMBER square, NUMBER other) {
    const NUMBER distance = 1 - product / lengths;
    const NUMBER most = (product == square) & (product == other) ? 0 : 2;
    const NUMBER capped = distance > most ? most : distance;
    return capped < 0 ? 0 : capped;
}

/* The two points' bits and the unequal ones together are twice the union. */
CG_INLINE NUMBER F(share_of_union)(NUMBER unequal, NUMBER bits) {
    const NUMBER twice = bits + unequal;
    return 2 * unequal / (twice > 1 ? twice : 1);
}

FINISH(by_root, ROOT(sum))
FINISH(by_width, sum / (NUMBER)sizes.width)
FINISH(by_lengths, F(one_minus_cosine)(sum, AT(sizes.length, 0) * AT(sizes.other_lengths, j),
                                       AT(sizes.square, 0), AT(sizes.other_squares, j)))
FINISH(by_union, F(share_of_union)(sum, AT(sizes.square, 0) + AT(sizes.other_squares, j)))

#undef F
#undef NUMBER
#undef FINISH
#undef AT
#undef REAL
#undef ROOT
