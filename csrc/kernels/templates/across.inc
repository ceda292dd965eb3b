/* The kernel for ARITHMETIC with a member of a stack in each lane. Its tile is two by two elements
 * of those members. At an odd edge it repeats a row or a column, and stores the same sums twice. */

/* A `ragged` vector has only `bytes`. */
CG_INLINE X(vec) K(members_at)(const bool ragged, const char *from, ptrdiff_t bytes) {
    return ragged ? (X(vec))load_part(from, bytes) : LOAD(from);
}

/* The four offsets lead to the second row of a and of c, and the second column of b and of c. */
CG_INLINE void K(across_tile)(const bool ragged, const cg_tiles *restrict t, const char *a,
                              const char *b, char *c, const ptrdiff_t second[4], ptrdiff_t bytes) {
    X(vec) sum[2][2][X(parts)], row[2];
    EACH (x, 4)
        EACH_PART sum[x / 2][x % 2][part] = (X(vec)){0};
    for (ptrdiff_t left = t->k; left > 0; left--, a += t->a_k, b += t->b_k) {
        EACH (j, 2)
            row[j] = K(members_at)(ragged, b + j * second[2], bytes);
        EACH (i, 2) {
            const X(vec) words = K(members_at)(ragged, a + i * second[0], bytes);
            EACH (j, 2)
                EACH_PART sum[i][j][part] =
                    X(madd)(X(twist)(words, part), row[j], sum[i][j][part], part);
        }
    }
    X(vec) total[4];
    EACH (x, 4) {
        const X(vec) *chains = sum[x / 2][x % 2];
        total[x] = SCALAR(t->update->beta);
        if (!t->update->overwrite)
            total[x] *= K(members_at)(ragged, c + x / 2 * second[1] + x % 2 * second[3], bytes);
        total[x] =
            X(fold)(SCALAR(t->update->alpha), X(join)(chains[0], chains[X(parts) - 1]), total[x]);
    }
    EACH (x, 4) {
        char *to = c + x / 2 * second[1] + x % 2 * second[3];
        if (ragged)
            store_part(to, (ints)total[x], bytes);
        else
            *(X(any_vec) *)to = total[x];
    }
}

__attribute__((unused)) static void K(across)(cg_tiles *restrict t) {
    const ptrdiff_t bytes = t->count * X(word);
    for (ptrdiff_t i = 0; i < t->rows; i += 2)
        for (ptrdiff_t j = 0; j < t->cols; j += 2) {
            const bool below = i + 1 < t->rows, beside = j + 1 < t->cols;
            const ptrdiff_t second[] = {below * t->a_row, below * t->c_row, beside * t->b_panel,
                                        beside * t->c_col};
            const char *a = t->a + i * t->a_row, *b = t->b + j * t->b_panel;
            char *c = t->c + i * t->c_row + j * t->c_col;
            ptrdiff_t at = 0;
            for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES)
                K(across_tile)(false, t, a + at, b + at, c + at, second, VECTOR_BYTES);
            if (at < bytes)
                K(across_tile)(true, t, a + at, b + at, c + at, second, bytes - at);
        }
}
