/* The sums that core/fullness.h needs, for elements of type REAL in vectors of type VECTOR. */

#define T(name) CG_PASTE(name, REAL)
#define ELEMENT CG_PASTE(any, REAL)
#define ANY_VECTOR CG_PASTE(any, VECTOR)
#define AT(address) ((VECTOR)(*(const ANY_VECTOR *)(address)))

CG_INLINE VECTOR T(tallied)(VECTOR x, VECTOR clip, const bool clipped) {
    if (!clipped)
        return x * x;
    const VECTOR size = (VECTOR)((BITS)x << 1 >> 1);
    const BITS below = (BITS)(size < clip);
    return (VECTOR)(((BITS)size & below) | ((BITS)clip & ~below));
}

CG_INLINE void T(tally_along)(const cg_line_sums *t, const bool clipped, cg_pieces rows,
                              ptrdiff_t count, ptrdiff_t bytes) {
    enum { CHAINS = 4 };
    for (ptrdiff_t i = 0; i < count; i++, rows.data += rows.apart) {
        const VECTOR clip = (clipped ? ((const ELEMENT *)t->clips)[i] : 0) - (VECTOR){0};
        VECTOR sum[CHAINS] = {0};
        ptrdiff_t at = 0;
        for (; at + CHAINS * VECTOR_BYTES <= bytes; at += CHAINS * VECTOR_BYTES)
            EACH (chain, CHAINS)
                sum[chain] += T(tallied)(AT(rows.data + at + chain * VECTOR_BYTES), clip, clipped);
        for (; at < bytes; at += VECTOR_BYTES)
            sum[0] += T(tallied)(
                (VECTOR)load_part(rows.data + at, cg_min(bytes - at, VECTOR_BYTES)), clip, clipped);
        const VECTOR lanes = (sum[0] + sum[1]) + (sum[2] + sum[3]);
        EACH (lane, (int)(VECTOR_BYTES / sizeof(ELEMENT)))
            ((ELEMENT *)t->totals)[i] += lanes[lane];
    }
}

CG_INLINE void T(tally_rows)(const cg_line_sums *t, const bool clipped, cg_pieces rows,
                             const int count, ptrdiff_t bytes) {
    for (ptrdiff_t at = 0; at < bytes; at += VECTOR_BYTES) {
        const VECTOR clip = clipped ? AT(t->clips + at) : (VECTOR){0};
        VECTOR sum = {0};
        EACH (i, count) {
            const char *from = rows.data + i * rows.apart + at;
            sum += T(tallied)(bytes - at < VECTOR_BYTES ? (VECTOR)load_part(from, bytes - at)
                                                        : AT(from),
                              clip, clipped);
        }
        *(ANY_VECTOR *)(t->totals + at) += sum;
    }
}

CG_INLINE void T(tally_down)(const cg_line_sums *t, const bool clipped, cg_pieces rows,
                             ptrdiff_t count, ptrdiff_t bytes) {
    for (; count >= CG_STREAMS; count -= CG_STREAMS, rows.data += CG_STREAMS * rows.apart)
        T(tally_rows)(t, clipped, rows, CG_STREAMS, bytes);
    for (; count > 0; count--, rows.data += rows.apart)
        T(tally_rows)(t, clipped, rows, 1, bytes);
}

static void T(tally)(cg_line_sums t, cg_pieces rows, ptrdiff_t count, ptrdiff_t bytes) {
    if (t.down && t.clips)
        T(tally_down)(&t, true, rows, count, bytes);
    else if (t.down)
        T(tally_down)(&t, false, rows, count, bytes);
    else if (t.clips)
        T(tally_along)(&t, true, rows, count, bytes);
    else
        T(tally_along)(&t, false, rows, count, bytes);
}

#undef T
#undef ELEMENT
#undef ANY_VECTOR
#undef AT
