/* Regroups elements of 4 bytes and more in registers: transposition, and picking every second one.
 */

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

/* Rows of two or three with no gaps, as in a list of points. The compiler vectorises this. */
CG_INLINE void split_rows(const int size, const int cols, char *restrict x, char *restrict y,
                          char *restrict z, const char *restrict from, ptrdiff_t rows) {
    char *const to[] = {x, y, z};
    for (ptrdiff_t i = 0; i < rows; i++)
        EACH (j, cols) {
            if (size == 4)
                ((any_u32 *)to[j])[i] = ((const any_u32 *)from)[i * cols + j];
            else
                ((any_u64 *)to[j])[i] = ((const any_u64 *)from)[i * cols + j];
        }
}

/* Returns false, with nothing done, for a shape that it has no vector loop for. */
CG_INLINE bool transpose(const int size, char *to, ptrdiff_t to_stride, const char *from,
                         ptrdiff_t from_stride, ptrdiff_t rows, ptrdiff_t cols) {
    const int high = VECTOR_BYTES / size, wide = 16 / size;
    if (from_stride == cols * size && (cols == 2 || cols == 3) && rows >= high) {
        if (cols == 2)
            split_rows(size, 2, to, to + to_stride, NULL, from, rows);
        else
            split_rows(size, 3, to, to + to_stride, to + 2 * to_stride, from, rows);
        return true;
    }
    if (rows < high || cols < wide)
        return false;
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
    return true;
}

static bool transpose4(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                       ptrdiff_t rows, ptrdiff_t cols) {
    return transpose(4, to, to_stride, from, from_stride, rows, cols);
}

static bool transpose8(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                       ptrdiff_t rows, ptrdiff_t cols) {
    return transpose(8, to, to_stride, from, from_stride, rows, cols);
}

/* These need no shuffle. Four rows at a time fill a cache line of each column. */
static bool transpose16(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                        ptrdiff_t rows, ptrdiff_t cols) {
    enum { SIZE = 16, HIGH = CG_LINE / SIZE, IN_VECTOR = VECTOR_BYTES / SIZE };
    ptrdiff_t i = 0;
    for (; i + HIGH <= rows; i += HIGH)
        for (ptrdiff_t j = 0; j < cols; j++)
            EACH (v, HIGH / IN_VECTOR)
                ((any_ints *)(to + j * to_stride + i * SIZE))[v] =
                    STACKED(from + (i + v * IN_VECTOR) * from_stride + j * SIZE, from_stride);
    for (; i < rows; i++)
        for (ptrdiff_t j = 0; j < cols; j++)
            memcpy(to + j * to_stride + i * SIZE, from + i * from_stride + j * SIZE, SIZE);
    return true;
}

/* Every second element, as in `x[::2]` or the real parts of complex numbers. */
#define ALTERNATE(name, type)                                                                      \
    static void name(void *restrict to, const void *restrict from, ptrdiff_t count) {              \
        for (ptrdiff_t i = 0; i < count; i++)                                                      \
            ((type *)to)[i] = ((const type *)from)[2 * i];                                         \
    }
ALTERNATE(alternate4, any_u32)
ALTERNATE(alternate8, any_u64)
