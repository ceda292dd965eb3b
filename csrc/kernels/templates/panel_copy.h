/* Loops that every tile's kernel needs, whatever its arithmetic. */
#ifndef CG_PANEL_COPY_H
#define CG_PANEL_COPY_H

CG_INLINE void prefetch_row(const char *c, ptrdiff_t bytes) {
    EACH (line, (bytes + CG_LINE - 1) / CG_LINE)
        __builtin_prefetch(c + line * CG_LINE, 1, 3);
    __builtin_prefetch(c + bytes - 1, 1, 3);
}

CG_INLINE void rows_to_panels(const int rows, const int vectors, char *to, ptrdiff_t panel_stride,
                              const char *from, ptrdiff_t from_stride, ptrdiff_t bytes) {
    const ptrdiff_t width = vectors * VECTOR_BYTES;
    for (; bytes >= width; bytes -= width, to += panel_stride, from += width)
        EACH (p, rows)
            EACH (v, vectors)
                ((any_ints *)to)[p * vectors + v] = ((const any_ints *)(from + p * from_stride))[v];
    for (; bytes > 0; bytes -= VECTOR_BYTES, to += VECTOR_BYTES, from += VECTOR_BYTES)
        EACH (p, rows)
            *(any_ints *)(to + p * width) =
                load_part(from + p * from_stride, cg_min(bytes, VECTOR_BYTES));
}

/* Copies rows of `bytes` into panels that are `vectors` wide. It reads a few rows at a time, which
 * gives the hardware that many streams to prefetch. */
CG_INLINE void copy_to_panels(const int vectors, char *to, ptrdiff_t panel_stride, const char *from,
                              ptrdiff_t from_stride, ptrdiff_t rows, ptrdiff_t bytes) {
    const ptrdiff_t width = vectors * VECTOR_BYTES;
    ptrdiff_t p = 0;
    for (; p + CG_STREAMS <= rows; p += CG_STREAMS)
        rows_to_panels(CG_STREAMS, vectors, to + p * width, panel_stride, from + p * from_stride,
                       from_stride, bytes);
    for (; p < rows; p++)
        rows_to_panels(1, vectors, to + p * width, panel_stride, from + p * from_stride, 0, bytes);
}

#endif
