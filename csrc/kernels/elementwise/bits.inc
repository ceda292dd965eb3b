/* Turns bools, in which any byte but 0 is true, into the 32-bit words of the boolean kernels. */

typedef uint8_t octets __attribute__((vector_size(VECTOR_BYTES)));
typedef octets any_octets CG_ANYWHERE;

/* These 8 bytes, each as 0 or 1. */
CG_INLINE uint64_t truth_of_8(const char *bytes) {
    const uint64_t x = *(const any_u64 *)bytes, low = 0x7f7f7f7f7f7f7f7f;
    return ((((x & low) + low) | x) & ~low) >> 7;
}

/* Bit i of the result tells whether byte i of these 8, or these 32, is true. */
CG_INLINE uint32_t flags_of_8(const char *bytes) {
    return (uint32_t)(truth_of_8(bytes) * 0x0102040810204080 >> 56); /* bit 8i goes to 56 + i */
}

CG_INLINE uint32_t flags_of_32(const char *bytes) {
#if VECTOR_BYTES == 32
    return (uint32_t)_mm256_movemask_epi8((__m256i)(*(const any_octets *)bytes != 0));
#else
    return flags_of_8(bytes) | flags_of_8(bytes + 8) << 8 | flags_of_8(bytes + 16) << 16 |
           flags_of_8(bytes + 24) << 24;
#endif
}

/* A line's last, partial, word. Its loads step back so as to end where the line does. */
CG_INLINE uint32_t last_flags(const char *line, ptrdiff_t length) {
    if (length >= 32)
        return flags_of_32(line + length - 32) >> (32 - length % 32);
    uint32_t word = 0;
    for (ptrdiff_t p = 0; length >= 8 && p < length; p += 8)
        word |= flags_of_8(line + cg_min(p, length - 8)) << cg_min(p, length - 8);
    for (ptrdiff_t p = 0; length < 8 && p < length; p++)
        word |= (uint32_t)(line[p] != 0) << p;
    return word;
}

static void bits_along(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                       ptrdiff_t lines, ptrdiff_t k) {
    /* Short lines with no gaps between them can be read together with what follows. */
    for (; k < 8 && from_stride == k && lines * k >= 8; lines--, to += to_stride, from += k)
        *(any_u32 *)to = flags_of_8(from) & ((1U << k) - 1);
    for (; k < 32 && from_stride == k && lines * k >= 32; lines--, to += to_stride, from += k)
        *(any_u32 *)to = flags_of_32(from) & ((1U << k) - 1);
    for (; lines > 0; lines--, to += to_stride, from += from_stride) {
        for (ptrdiff_t word = 0; word < k / 32; word++)
            ((any_u32 *)to)[word] = flags_of_32(from + 32 * word);
        if (k % 32)
            ((any_u32 *)to)[k / 32] = last_flags(from, k);
    }
}

/* Makes `width` words from up to 32 lines: VECTOR_BYTES, 8 or 1. Each eight lines give a byte. */
CG_INLINE void across(const int width, char *to, const char *from, ptrdiff_t from_stride,
                      ptrdiff_t k) {
    union {
        octets vector;
        uint64_t eight;
        char bytes[VECTOR_BYTES];
    } planes[4];
    EACH (plane, 4) {
        octets vector = {0};
        uint64_t eight = 0;
        for (ptrdiff_t p = cg_min(8 * plane + 8, k); p-- > 8 * plane;) {
            const char *line = from + p * from_stride;
            if (width == VECTOR_BYTES)
                vector = vector + vector - (octets)(*(const any_octets *)line != 0);
            else
                eight = 2 * eight + (width == 8 ? truth_of_8(line) : *line != 0);
        }
        if (width == VECTOR_BYTES)
            planes[plane].vector = vector;
        else
            planes[plane].eight = eight;
    }
    for (int j = 0; j < width; j++)
        EACH (plane, 4)
            to[4 * j + plane] = planes[plane].bytes[j];
}

/* The last words of a row step back to end at the edge. */
CG_INLINE void rows_across(const int width, char *to, ptrdiff_t to_stride, const char *from,
                           ptrdiff_t from_stride, ptrdiff_t k, ptrdiff_t length) {
    for (ptrdiff_t p = 0; p < k; p += 32, to += to_stride)
        for (ptrdiff_t start = 0; start < length; start += width) {
            const ptrdiff_t j = cg_min(start, length - width);
            across(width, to + 4 * j, from + p * from_stride + j, from_stride, cg_min(k - p, 32));
        }
}

static void bits_across(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                        ptrdiff_t k, ptrdiff_t length) {
    if (length >= VECTOR_BYTES)
        rows_across(VECTOR_BYTES, to, to_stride, from, from_stride, k, length);
    else if (length >= 8)
        rows_across(8, to, to_stride, from, from_stride, k, length);
    else
        rows_across(1, to, to_stride, from, from_stride, k, length);
}

static bool all_meet(uint32_t low, uint32_t high, const uint32_t *lows, const uint32_t *highs,
                     ptrdiff_t count) {
    uint32_t missed = 0;
    for (ptrdiff_t i = 0; i < count; i++)
        missed |= ((low & lows[i]) | (high & highs[i])) == 0;
    return !missed;
}
