/* Scores one pair directly, in F64. Every instruction set keeps the same sixteen partial sums, and
 * fuses nothing, so that all give the same bits. */

enum { DIRECT_LANES = VECTOR_BYTES / 8, DIRECT_VECTORS = CG_SEARCH_PADDING / DIRECT_LANES };

CG_INLINE doubles load_direct(const cg_type type, const char *from) {
    return type == CG_F32 ? doubles_from_f32(from) : (doubles) * (const any_ints *)from;
}

CG_INLINE void add_direct(const cg_metric metric, doubles *sum, doubles *square, doubles query,
                          doubles point) {
    *sum += metric == CG_EUCLIDEAN ? (query - point) * (query - point) : query * point;
    if (metric == CG_COSINE)
        *square += point * point;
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
    totals[0] = total_direct(sums);
    if (metric == CG_COSINE)
        totals[1] = total_direct(squares);
}

#define SCORE(name, metric, type)                                                                  \
    static void name(double sums[2], const double *query, const char *point, ptrdiff_t d) {        \
        score_direct(metric, type, sums, query, point, d);                                         \
    }
SCORE(euclidean_f32, CG_EUCLIDEAN, CG_F32)
SCORE(euclidean_f64, CG_EUCLIDEAN, CG_F64)
SCORE(cosine_f32, CG_COSINE, CG_F32)
SCORE(cosine_f64, CG_COSINE, CG_F64)
SCORE(dot_f32, CG_DOT, CG_F32)
SCORE(dot_f64, CG_DOT, CG_F64)
