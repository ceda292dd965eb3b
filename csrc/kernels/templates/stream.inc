/* The streaming kernel for ARITHMETIC: a few rows of a times a slab of b's rows, left to right.
 *
 * Here b is what stays in registers, CG_SLAB rows by a few vectors, while the sums of every row
 * of the result pass by on their way through memory. So b is read once, along its rows, at an even
 * pace that the hardware prefetches. */

#define S(name) CG_PASTE(CG_PASTE(ARITHMETIC, stream), name)
#define WIDTH (ROOMY ? 4 : 2) /* each vector is one more chain of additions */

_Static_assert(CG_SLAB <= 16, "loops over a slab are unrolled no further");

CG_INLINE X(vec) S(load)(const bool ragged, const char *from, ptrdiff_t bytes) {
    return ragged ? (X(vec))load_part(from, bytes) : LOAD(from);
}

/* These take one block of b, and return the next block's carry. A `ragged` block is a single
 * vector, of `bytes`. A slab that is not `whole` is read again from L1 for each row of a. */
CG_INLINE X(vec) * S(block)(const bool whole, const bool ragged, const cg_tiles *restrict t,
                            const char *a, const char *b, X(vec) * carry, ptrdiff_t bytes) {
    const int vectors = ragged ? 1 : WIDTH, held = whole ? CG_SLAB : 0;
    const ptrdiff_t a_row = t->a_row, a_k = t->a_k, b_k = t->b_k, depth = whole ? CG_SLAB : t->k;
    X(vec) block[CG_SLAB][WIDTH], sum[WIDTH];
    EACH (p, held) /* several rows take long enough over a block to leave the memory idle */
        EACH (line, (vectors * VECTOR_BYTES + CG_LINE - 1) / CG_LINE)
            __builtin_prefetch(b + p * b_k + (2 * WIDTH + line) * CG_LINE, 0, 2);
    EACH (p, held)
        EACH (v, vectors)
            block[p][v] = S(load)(ragged, b + p * b_k + v * VECTOR_BYTES, bytes);
    ptrdiff_t rows = t->rows;
    do {
        EACH (part, X(parts)) {
            EACH (v, vectors)
                sum[v] = carry[v * X(parts) + part];
            EACH (p, held) {
                const X(vec) word = X(spread)(a + p * a_k, part);
                EACH (v, vectors)
                    sum[v] = X(madd)(word, block[p][v], sum[v], part);
            }
            for (ptrdiff_t p = held; p < depth; p++) {
                const X(vec) word = X(spread)(a + p * a_k, part);
                EACH (v, vectors)
                    sum[v] = X(madd)(word, S(load)(ragged, b + p * b_k + v * VECTOR_BYTES, bytes),
                                     sum[v], part);
            }
            EACH (v, vectors)
                carry[v * X(parts) + part] = sum[v];
        }
        carry += vectors * X(parts);
        a += a_row;
    } while (--rows);
    return carry;
}

/* With only one row, it is a's words that stay in registers. */
CG_INLINE X(vec) *
    S(block_of_row)(X(vec) words[CG_SLAB][X(parts)], const char *b, ptrdiff_t b_k, X(vec) * carry) {
    EACH (v, WIDTH) {
        X(vec) sum[X(parts)];
        EACH (part, X(parts))
            sum[part] = carry[part];
        EACH (p, CG_SLAB) {
            X(vec) row = LOAD(b + p * b_k + v * VECTOR_BYTES);
            if (X(parts) > 1)
                HOLD_LOADED(row);
            EACH (part, X(parts))
                sum[part] = X(madd)(words[p][part], row, sum[part], part);
        }
        EACH (part, X(parts))
            *carry++ = sum[part];
    }
    return carry;
}

CG_INLINE void S(slabs)(const bool whole, const bool one_row, const cg_tiles *restrict t) {
    for (ptrdiff_t slab = 0, b_k = t->b_k; slab < t->count; slab++) {
        const char *a = t->a + slab * t->a_next, *b = t->b + slab * t->b_next;
        X(vec) *carry = (X(vec) *)t->carry, words[CG_SLAB][X(parts)];
        EACH (p, one_row * CG_SLAB)
            EACH (part, X(parts))
                words[p][part] = X(spread)(a + p * t->a_k, part);
        ptrdiff_t bytes = t->cols * X(word);
        for (; bytes >= WIDTH * VECTOR_BYTES;
             bytes -= WIDTH * VECTOR_BYTES, b += WIDTH * VECTOR_BYTES)
            carry = one_row ? S(block_of_row)(words, b, b_k, carry)
                            : S(block)(whole, false, t, a, b, carry, 0);
        for (; bytes > 0; bytes -= VECTOR_BYTES, b += VECTOR_BYTES)
            carry = S(block)(whole, true, t, a, b, carry, cg_min(bytes, VECTOR_BYTES));
    }
}

static void S(add)(cg_tiles *t) {
    if (t->k < CG_SLAB)
        S(slabs)(false, false, t);
    else if (t->rows == 1)
        S(slabs)(true, true, t);
    else
        S(slabs)(true, false, t);
}

/* Takes the sums in the order in which `slabs` leaves them. */
static void S(end)(cg_tiles *t) {
    const X(vec) alpha = SCALAR(t->update->alpha), beta = SCALAR(t->update->beta);
    const X(vec) *carry = (const X(vec) *)t->carry;
    const ptrdiff_t row_bytes = t->cols * X(word);
    for (ptrdiff_t left = 0, wide; left < row_bytes; left += wide) {
        wide = row_bytes - left >= WIDTH * VECTOR_BYTES ? WIDTH * VECTOR_BYTES : VECTOR_BYTES;
        for (ptrdiff_t i = 0; i < t->rows; i++)
            for (ptrdiff_t j = left; j < left + wide; j += VECTOR_BYTES, carry += X(parts)) {
                char *c = t->c + i * t->c_row + j;
                const ptrdiff_t bytes = cg_min(row_bytes - j, VECTOR_BYTES);
                X(vec) total = beta;
                if (!t->update->overwrite)
                    total *= (X(vec))load_part(c, bytes);
                total = X(fold)(alpha, X(join)(carry[0], carry[X(parts) - 1]), total);
                if (bytes == VECTOR_BYTES)
                    *(X(any_vec) *)c = total;
                else
                    store_part(c, (ints)total, bytes);
            }
    }
}

#undef S
#undef WIDTH
