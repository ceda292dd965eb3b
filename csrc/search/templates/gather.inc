/* Copies the rows that a mask keeps. The hardware cannot foresee them, so each is fetched while the
 * one before it is copied, in CG_STREAMS places at once, which memory serves best. */

CG_INLINE void copy_vector(char *to, const char *from) {
    *(any_ints *)to = *(const any_ints *)from;
}

static void gather(char *to, ptrdiff_t to_stride, const char *rows, ptrdiff_t row_stride,
                   const int64_t *indices, ptrdiff_t count, ptrdiff_t bytes) {
    enum { LEAD_BYTES = 1024 }; /* in each stream */
    const ptrdiff_t share = bytes < VECTOR_BYTES ? 0 : count / CG_STREAMS;
    const ptrdiff_t lead = cg_ceil_div(LEAD_BYTES, bytes), last = bytes - VECTOR_BYTES;
    for (ptrdiff_t first = 0; first < share; first++) {
        const char *from[CG_STREAMS], *ahead[CG_STREAMS];
        EACH (s, CG_STREAMS) {
            const ptrdiff_t i = first + s * share;
            from[s] = rows + (indices[i] - *indices) * row_stride;
            ahead[s] = rows + (indices[cg_min(i + lead, count - 1)] - *indices) * row_stride;
        }
        char *row = to + first * to_stride;
        for (ptrdiff_t at = 0; at < bytes; at += CG_LINE)
            EACH (s, CG_STREAMS) {
                __builtin_prefetch(ahead[s] + at, 0, 2);
                EACH (v, CG_LINE / VECTOR_BYTES) {
                    const ptrdiff_t place = cg_min(at + (ptrdiff_t)v * VECTOR_BYTES, last);
                    copy_vector(row + s * share * to_stride + place, from[s] + place);
                }
            }
    }
    for (ptrdiff_t i = share * CG_STREAMS; i < count; i++)
        memcpy(to + i * to_stride, rows + (indices[i] - *indices) * row_stride, (size_t)bytes);
}
