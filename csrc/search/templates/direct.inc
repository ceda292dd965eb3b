/* Scores one pair directly, in F64. Every instruction set keeps the same sixteen partial sums, and
 * fuses nothing, so that all give the same bits. */

enum { DIRECT_LANES = VECTOR_BYTES / 8, DIRECT_VECTORS = CG_SEARCH_PADDING / DIRECT_LANES };

CG_INLINE doubles load_direct(const cg_type type, const char *from) {
    return type == CG_F32 ? doubles_from_f32(from) : (doubles) * (const any_ints *)from;
}

CG_INLINE void add_direct(const cg_metric metric, doubles *sum, doubles *square, doubles query,
                          doubles point) {
    const doubles distance = (doubles)((longs)(query - point) & INT64_MAX);
    switch (metric) {
    case CG_EUCLIDEAN: *sum += (query - point) * (query - point); break;
    case CG_CITYBLOCK: *sum += distance; break;
    case CG_CHEBYSHEV: *sum = larger_doubles(distance, *sum); break;
    case CG_HAMMING: *sum += (doubles)((longs)(query != point) & (longs)(1 - (doubles){0})); break;
    default: *sum += query * point;
    }
    if (metric == CG_COSINE)
        *square += point * point;
}

CG_INLINE double largest_direct(const doubles *values) {
    doubles most = values[0];
    for (int i = 1; i < DIRECT_VECTORS; i++)
        most = larger_doubles(values[i], most);
    double largest = most[0];
    for (int lane = 1; lane < DIRECT_LANES; lane++)
        largest = most[lane] > largest ? most[lane] : largest;
    return largest;
}

/* Adds the upper half of the partial sums to the lower, until one is left. */
CG_INLINE double total_direct(doubles *sums) {
    for (int half = DIRECT_VECTORS / 2; half; half /= 2)
        for (int i = 0; i < half; i++)
            sums[i] += sums[i + half];
    typedef double pair __attribute__((vector_size(16)));
    pair pairs[DIRECT_LANES / 2];
    memcpy(pairs, sums, sizeof pairs);
    for (int half = DIRECT_LANES / 4; half; half /= 2)
        for (int i = 0; i < half; i++)
            pairs[i] += pairs[i + half];
    return pairs[0][0] + pairs[0][1];
}

CG_INLINE void score_direct(const cg_metric metric, const cg_type type, double totals[2],
                            const double *query, const char *point, ptrdiff_t d) {
    const ptrdiff_t size = cg_size_of(type);
    doubles sums[DIRECT_VECTORS] = {0}, squares[DIRECT_VECTORS] = {0};
    ptrdiff_t p = 0;
    for (; p + CG_SEARCH_PADDING <= d; p += CG_SEARCH_PADDING)
        EACH (v, DIRECT_VECTORS) {
            const ptrdiff_t at = p + (ptrdiff_t)v * DIRECT_LANES;
            add_direct(metric, &sums[v], &squares[v], *(const any_doubles *)(query + at),
                       load_direct(type, point + at * size));
        }
    EACH (v, DIRECT_VECTORS) {
        const ptrdiff_t at = p + (ptrdiff_t)v * DIRECT_LANES;
        if (at >= d)
            break;
        const ints rest = load_part(point + at * size, cg_min(d - at, DIRECT_LANES) * size);
        add_direct(metric, &sums[v], &squares[v], *(const any_doubles *)(query + at),
                   load_direct(type, (const char *)&rest));
    }
    totals[0] = metric == CG_CHEBYSHEV ? largest_direct(sums) : total_direct(sums);
    if (metric == CG_COSINE)
        totals[1] = total_direct(squares);
}

#define SCORE(name, metric, type)                                                                  \
    static void name(double sums[2], const double *query, const char *point, ptrdiff_t d) {        \
        score_direct(metric, type, sums, query, point, d);                                         \
    }
#define SCORES(name, metric) SCORE(name##_f32, metric, CG_F32) SCORE(name##_f64, metric, CG_F64)
SCORES(euclidean, CG_EUCLIDEAN)
SCORES(cityblock, CG_CITYBLOCK)
SCORES(chebyshev, CG_CHEBYSHEV)
SCORES(cosine, CG_COSINE)
SCORES(hamming, CG_HAMMING)
SCORES(dot, CG_DOT)

CG_INLINE void count_bits_in(const int rows, char *counts, ptrdiff_t stride, const char *query,
                             const char *first, ptrdiff_t row_stride, ptrdiff_t words) {
    int32_t sums[CG_STREAMS] = {0};
    ptrdiff_t at = 0;
    for (; at + 8 <= 4 * words; at += 8)
        EACH (i, rows)
            sums[i] += __builtin_popcountll(*(const any_u64 *)(query + at) ^
                                            *(const any_u64 *)(first + i * row_stride + at));
    EACH (i, rows) {
        if (words % 2)
            sums[i] += __builtin_popcount(*(const any_u32 *)(query + at) ^
                                          *(const any_u32 *)(first + i * row_stride + at));
        *(any_i32 *)(counts + i * stride) = sums[i];
    }
}

CG_INLINE void count_bits_of(char *restrict counts, ptrdiff_t stride, const char *query,
                             const char *rows, ptrdiff_t row_stride, ptrdiff_t count,
                             ptrdiff_t words) {
    ptrdiff_t i = 0;
    for (; i + CG_STREAMS <= count; i += CG_STREAMS) {
        const char *first = rows + i * row_stride;
        for (ptrdiff_t at = 0; at < CG_STREAMS * 4 * words; at += CG_LINE)
            __builtin_prefetch(first + at + 2 * CG_KIB, 0, 3);
        count_bits_in(CG_STREAMS, counts + i * stride, stride, query, first, row_stride, words);
    }
    for (; i < count; i++)
        count_bits_in(1, counts + i * stride, stride, query, rows + i * row_stride, 0, words);
}

/* Short codes are mostly of these sizes, and a loop over so few words would be mostly its own ends.
 */
static void count_bits(char *counts, ptrdiff_t stride, const char *query, const char *rows,
                       ptrdiff_t row_stride, ptrdiff_t count, ptrdiff_t words) {
    switch (words) {
    case 2: count_bits_of(counts, stride, query, rows, row_stride, count, 2); break;
    case 4: count_bits_of(counts, stride, query, rows, row_stride, count, 4); break;
    case 8: count_bits_of(counts, stride, query, rows, row_stride, count, 8); break;
    case 16: count_bits_of(counts, stride, query, rows, row_stride, count, 16); break;
    default: count_bits_of(counts, stride, query, rows, row_stride, count, words);
    }
}
