/* Two steps of a tile at once, for Arm's matrix instructions. MATRIX_MADD multiplies two rows of
 * two words by two columns of two words, and adds to a vector that holds a 2x2 block of sums. */

_Static_assert(VECTOR_BYTES == 16 && ROWS % 2 == 0 && X(parts) == 1, "sums pair up into blocks");

/* Turns each two rows of four sums into a left and a right block, or back. */
CG_INLINE void K(swap_blocks)(tile_variant variant, K(sums) sum) {
    EACH (pair, variant.rows / 2)
        EACH (v, variant.vectors) {
            const longs upper = (longs)sum[2 * pair][v][0], lower = (longs)sum[2 * pair + 1][v][0];
            sum[2 * pair][v][0] = (X(vec))__builtin_shufflevector(upper, lower, 0, 2);
            sum[2 * pair + 1][v][0] = (X(vec))__builtin_shufflevector(upper, lower, 1, 3);
        }
}

CG_INLINE void K(two_steps)(tile_variant variant, K(sums) sum, const row_walk *a, const char *b,
                            int p, const tile_signs *signs) {
    longs rows[ROWS / 2];
    EACH (pair, variant.rows / 2)
        rows[pair] = (longs){*(const any_u64 *)(row_at(a, 2 * pair) + p * X(word)),
                             *(const any_u64 *)(row_at(a, 2 * pair + 1) + p * X(word))};
    EACH (v, variant.vectors) {
        const ints first = (ints)K(read)(variant, b + p * PANEL_BYTES, 0, v, 0, 0, signs);
        const ints second = (ints)K(read)(variant, b + (p + 1) * PANEL_BYTES, 0, v, 0, 0, signs);
        const ints columns[] = {__builtin_shufflevector(first, second, 0, 4, 1, 5),
                                __builtin_shufflevector(first, second, 2, 6, 3, 7)};
        EACH (i, variant.rows) {
            HOLD(sum[i][v][0], 0);
            sum[i][v][0] = MATRIX_MADD((ints)rows[i / 2], columns[i % 2], sum[i][v][0]);
        }
    }
}
