/* Transposition of 4- and 8-byte elements, in blocks that registers shuffle. */

/* A block is 16 bytes wide and a vector's worth of rows high. Loading the lower rows into the upper
 * half of a register does the one step that would cross its halves, and costs no shuffle. */
#if VECTOR_BYTES == 32
#define STACKED(from, offset)                                                                      \
    ((ints)_mm256_loadu2_m128((const float *)((from) + (offset)), (const float *)(from)))
#define ZIP_INTS(x, y, i)                                                                          \
    __builtin_shufflevector(x, y, i, i + 8, i + 1, i + 9, i + 4, i + 12, i + 5, i + 13)
#define ZIP_LONGS(x, y, i) __builtin_shufflevector((longs)(x), (longs)(y), i, i + 4, i + 2, i + 6)
#else
#define STACKED(from, offset) (*(const any_ints *)(from))
#define ZIP_INTS(x, y, i) __builtin_shufflevector(x, y, i, i + 4, i + 1, i + 5)
#define ZIP_LONGS(x, y, i) __builtin_shufflevector((longs)(x), (longs)(y), i, i + 2)
#endif

CG_INLINE void transpose_block(const int size, char *to, ptrdiff_t to_stride, const char *from,
                               ptrdiff_t from_stride) {
    ints row[4];
    EACH (i, 16 / size) {
        row[i] = STACKED(from + i * from_stride, 16 / size * from_stride);
    }
    if (size == 8) {
        *(any_longs *)to = ZIP_LONGS(row[0], row[1], 0);
        *(any_longs *)(to + to_stride) = ZIP_LONGS(row[0], row[1], 1);
        return;
    }
    ints upper_left = ZIP_INTS(row[0], row[1], 0), upper_right = ZIP_INTS(row[0], row[1], 2);
    ints lower_left = ZIP_INTS(row[2], row[3], 0), lower_right = ZIP_INTS(row[2], row[3], 2);
    *(any_longs *)to = ZIP_LONGS(upper_left, lower_left, 0);
    *(any_longs *)(to + to_stride) = ZIP_LONGS(upper_left, lower_left, 1);
    *(any_longs *)(to + 2 * to_stride) = ZIP_LONGS(upper_right, lower_right, 0);
    *(any_longs *)(to + 3 * to_stride) = ZIP_LONGS(upper_right, lower_right, 1);
}

CG_INLINE void transpose(const int size, char *to, ptrdiff_t to_stride, const char *from,
                         ptrdiff_t from_stride, ptrdiff_t rows, ptrdiff_t cols) {
    const int high = VECTOR_BYTES / size, wide = 16 / size;
    if (rows < high || cols < wide) {
        for (ptrdiff_t i = 0; i < rows; i++)
            for (ptrdiff_t j = 0; j < cols; j++)
                memcpy(to + j * to_stride + i * size, from + i * from_stride + j * size, size);
        return;
    }
    /* The last block of a row or column steps back to end at the edge, and repeats some work. */
    for (ptrdiff_t top = 0; top < rows; top += high) {
        const ptrdiff_t i = cg_min(top, rows - high);
        const char *source = from + i * from_stride;
        for (ptrdiff_t j = 0; j + wide < cols; j += wide)
            transpose_block(size, to + j * to_stride + i * size, to_stride, source + j * size,
                            from_stride);
        const ptrdiff_t j = cols - wide;
        transpose_block(size, to + j * to_stride + i * size, to_stride, source + j * size,
                        from_stride);
    }
}

static void transpose4(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                       ptrdiff_t rows, ptrdiff_t cols) {
    transpose(4, to, to_stride, from, from_stride, rows, cols);
}

static void transpose8(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                       ptrdiff_t rows, ptrdiff_t cols) {
    transpose(8, to, to_stride, from, from_stride, rows, cols);
}
