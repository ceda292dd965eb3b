/* The loops that dismiss sums, in type REAL. loops.h has their contracts. */

#define LANES ((ptrdiff_t)(VECTOR_BYTES / sizeof(REAL)))
#define FMA CG_PASTE(fma, VECTOR)
#define LARGER CG_PASTE(larger, VECTOR)
#define REACH CG_PASTE(reach, VECTOR)
#define LOAD(from) (*(const CG_PASTE(any, VECTOR) *)(from))
#define SPREAD(value) ((value) - (VECTOR){0})

CG_INLINE VECTOR NAMED(widened)(const cg_type type, const char *from) {
#ifdef HAS_WIDENING_LOADS
    if (type == CG_F16 || type == CG_BF16)
        return (VECTOR)(type == CG_F16 ? floats_from_f16(from) : floats_from_bf16(from));
#endif
    (void)type;
    return LOAD(from);
}

/* Stores the totals of the first `count` of four vectors. */
CG_INLINE void NAMED(store_totals)(const int count, REAL *totals, const VECTOR *sums) {
    typedef REAL part __attribute__((vector_size(16)));
    part folded[4];
    EACH (i, 4) {
        part parts[VECTOR_BYTES / 16];
        memcpy(parts, &sums[i], sizeof parts);
        for (int half = VECTOR_BYTES / 32; half; half /= 2)
            for (int j = 0; j < half; j++)
                parts[j] += parts[j + half];
        folded[i] = parts[0];
    }
    for (size_t left = 2; left >= sizeof(REAL) / 4; left /= 2)
        for (size_t i = 0; i < left; i++)
            folded[i] = __builtin_shufflevector(folded[2 * i], folded[2 * i + 1], EVENS) +
                        __builtin_shufflevector(folded[2 * i], folded[2 * i + 1], ODDS);
    memcpy(totals, folded, (size_t)count * sizeof(REAL));
}

CG_INLINE void NAMED(square_rows)(const cg_type type, const int count, REAL *squares,
                                  const char *rows, ptrdiff_t row_stride, ptrdiff_t d,
                                  const char *ahead) {
    const ptrdiff_t size = cg_size_of(type), rest = d % LANES * (ptrdiff_t)sizeof(REAL);
    VECTOR sums[4] = {0};
    for (ptrdiff_t p = 0; p + LANES <= d; p += LANES) {
        for (ptrdiff_t at = 0; ahead && at < 2 * LANES * size; at += CG_LINE)
            __builtin_prefetch(ahead + 2 * p * size + at, 0, 2);
        EACH (i, count) {
            const VECTOR x = NAMED(widened)(type, rows + i * row_stride + p * size);
            sums[i] = FMA(x, x, sums[i]);
        }
    }
    if (rest)
        EACH (i, count) {
            const char *row = rows + i * row_stride;
            const ints x = d < LANES ? load_part(row, rest)
                                     : ((ints)NAMED(widened)(type, row + (d - LANES) * size) &
                                        last_bytes_mask(rest));
            sums[i] = FMA((VECTOR)x, (VECTOR)x, sums[i]);
        }
    NAMED(store_totals)(count, squares, sums);
}

CG_INLINE void NAMED(squares)(const cg_type type, REAL *squares, const char *rows,
                              ptrdiff_t row_stride, ptrdiff_t count, ptrdiff_t d,
                              const char *ahead) {
    ptrdiff_t i = 0;
    for (; i + 4 <= count; i += 4)
        NAMED(square_rows)(type, 4, squares + i, rows + i * row_stride, row_stride, d,
                           ahead ? ahead + i / 2 * row_stride : NULL);
    for (; i < count; i++)
        NAMED(square_rows)(type, 1, squares + i, rows + i * row_stride, row_stride, d, NULL);
}

/* queries.c derives these, with the queries' side. A slack is NaN only for a point that
 * holds a NaN. */
static void NAMED(bound_points)(const cg_point_bounds *bounds, const void *values, ptrdiff_t count,
                                cg_metric metric, const cg_rounding *rounding) {
    REAL *restrict factors = bounds->factors, *restrict terms = bounds->terms;
    REAL *restrict slacks = bounds->slacks;
    const REAL *restrict squares = values;
    const REAL error = (REAL)rounding->error, tiny = (REAL)rounding->tiny;
    const REAL huge = (REAL)rounding->huge, none = (REAL)NAN;
    if (metric == CG_EUCLIDEAN)
        for (ptrdiff_t i = 0; i < count; i++) {
            factors[i] = squares[i] < huge ? 1 : none;
            terms[i] = squares[i] * ((error - 1) / 2);
            slacks[i] = squares[i] * error;
        }
    else if (metric == CG_DOT)
        for (ptrdiff_t i = 0; i < count; i++) {
            factors[i] = squares[i] < huge ? 1 : none;
            terms[i] = SQRT(squares[i] + tiny) * error;
            slacks[i] = 2 * terms[i];
        }
    else
        for (ptrdiff_t i = 0; i < count; i++) {
            const REAL square = squares[i] < huge ? squares[i] : none;
            factors[i] = 1 / SQRT(square > tiny ? square : none);
            terms[i] = error;
            slacks[i] = squares[i] >= 0 ? 2 * error : none;
        }
}

CG_INLINE VECTOR NAMED(merits)(const merit_form form, ints sums, VECTOR factor, VECTOR term,
                               VECTOR weight, VECTOR margin) {
    const VECTOR values = form == WEIGHTED_WHOLE
                              ? (VECTOR) __builtin_convertvector((signed_ints)sums, floats)
                              : (VECTOR)sums;
    return FMA(values, factor, form == UNWEIGHTED ? term : FMA(term, weight, margin));
}

/* What find_hits is given, in this type. */
typedef struct {
    const cg_products_tile *tile;
    const REAL *factors, *terms, *margins, *thresholds, *weights;
} NAMED(inputs);

/* A word of bits for `vectors` whole vectors of a row, and then `rest` lanes. */
CG_INLINE cg_hits *NAMED(hits_in_columns)(const merit_form form, const int vectors,
                                          const ptrdiff_t rest, cg_hits *hits, NAMED(inputs) x,
                                          ptrdiff_t col) {
    const REAL *thresholds = x.thresholds + col, *weights = x.weights + col;
    const char *row = x.tile->data + col * (ptrdiff_t)sizeof(REAL);
    const ptrdiff_t rows = x.tile->rows, row_stride = x.tile->row_stride;
    for (ptrdiff_t i = 0; i < rows; i++, row += row_stride) {
        const VECTOR factor = SPREAD(x.factors[i]), term = SPREAD(x.terms[i]);
        const VECTOR margin = SPREAD(x.margins[i]);
        uint64_t bits = 0;
        for (ptrdiff_t v = 0; v < vectors; v++) {
            const VECTOR merits = NAMED(merits)(form, (ints)LOAD(row + v * VECTOR_BYTES), factor,
                                                term, LOAD(weights + v * LANES), margin);
            bits |= (uint64_t)REACH(merits, LOAD(thresholds + v * LANES)) << v * LANES;
        }
        if (rest) {
            const ints part =
                load_part(row + (ptrdiff_t)vectors * VECTOR_BYTES, rest * (ptrdiff_t)sizeof(REAL));
            const VECTOR merits =
                NAMED(merits)(form, part, factor, term, LOAD(weights + vectors * LANES), margin);
            const uint64_t last = REACH(merits, LOAD(thresholds + vectors * LANES));
            bits |= (last & ((1U << rest) - 1)) << vectors * LANES;
        }
        *hits = (cg_hits){bits, (int)i, (int)col};
        hits += bits != 0; /* no branch: it could not be predicted */
    }
    return hits;
}

/* A lone query's sums are contiguous, so the lanes run down them. The bounds have room for a whole
 * number of vectors. */
CG_INLINE ptrdiff_t NAMED(hits_in_line)(const merit_form form, cg_hits *hits, NAMED(inputs) x) {
    const REAL *sums = (const REAL *)x.tile->data;
    const VECTOR threshold = SPREAD(*x.thresholds), weight = SPREAD(*x.weights);
    ptrdiff_t count = 0;
    for (ptrdiff_t i = 0, rows = x.tile->rows; i < rows; i += LANES) {
        const ptrdiff_t lanes = cg_min(rows - i, LANES);
        const ints some =
            lanes == LANES ? (ints)LOAD(sums + i)
                           : load_part((const char *)(sums + i), lanes * (ptrdiff_t)sizeof(REAL));
        const VECTOR merits = NAMED(merits)(form, some, LOAD(x.factors + i), LOAD(x.terms + i),
                                            weight, LOAD(x.margins + i));
        for (unsigned bits = REACH(merits, threshold) & ((1U << lanes) - 1); bits; bits &= bits - 1)
            hits[count++] = (cg_hits){1, (int)i + __builtin_ctz(bits), 0};
    }
    return count;
}

CG_INLINE ptrdiff_t NAMED(hits_in_tile)(const merit_form form, cg_hits *hits, NAMED(inputs) x) {
    const ptrdiff_t cols = x.tile->cols;
    if (cols == 1 && x.tile->row_stride == sizeof(REAL))
        return NAMED(hits_in_line)(form, hits, x);
    cg_hits *end = hits;
    ptrdiff_t col = 0;
    for (; col + 64 <= cols; col += 64)
        end = NAMED(hits_in_columns)(form, 64 / LANES, 0, end, x, col);
    const ptrdiff_t left = cols - col;
    if (left >= LANES)
        end = NAMED(hits_in_columns)(form, (int)(left / LANES), left % LANES, end, x, col);
    else if (left)
        end = NAMED(hits_in_columns)(form, 0, left, end, x, col);
    return end - hits;
}

static ptrdiff_t NAMED(find_hits)(cg_hits *hits, const cg_products_tile *tile,
                                  const cg_point_bounds *bounds, const void *thresholds,
                                  const void *weights) {
    /* Without weights, the terms and the thresholds stand in for what is not used. */
    NAMED(inputs) x = {tile, bounds->factors, bounds->terms, bounds->terms, thresholds, thresholds};
    if (LANES != FLOAT_LANES || !weights)
        return NAMED(hits_in_tile)(UNWEIGHTED, hits, x);
    x.margins = (const void *)bounds->margins;
    x.weights = weights;
    return tile->whole ? NAMED(hits_in_tile)(WEIGHTED_WHOLE, hits, x)
                       : NAMED(hits_in_tile)(WEIGHTED, hits, x);
}

/* The rows form k groups, and each group's best reaches the least of those bests. */
CG_INLINE void NAMED(assure_columns)(const int vectors, ptrdiff_t bytes, REAL *merits,
                                     const cg_products_tile *tile, const cg_point_bounds *bounds,
                                     ptrdiff_t k, ptrdiff_t col) {
    const REAL *factors = bounds->factors, *terms = bounds->terms, *slacks = bounds->slacks;
    const char *row = tile->data + col * (ptrdiff_t)sizeof(REAL);
    const ptrdiff_t group = tile->rows / k, row_stride = tile->row_stride;
    VECTOR least[4], best[4];
    EACH (v, vectors)
        least[v] = SPREAD((REAL)INFINITY);
    for (ptrdiff_t i = 0; i < k * group;) {
        EACH (v, vectors)
            best[v] = SPREAD((REAL)-INFINITY);
        for (const ptrdiff_t end = i + group; i < end; i++, row += row_stride) {
            const VECTOR factor = SPREAD(factors[i]), term = SPREAD(terms[i] - slacks[i]);
            EACH (v, vectors) {
                const char *from = row + (ptrdiff_t)v * VECTOR_BYTES;
                const VECTOR x =
                    (VECTOR)(bytes == VECTOR_BYTES ? (ints)LOAD(from) : load_part(from, bytes));
                best[v] = LARGER(FMA(x, factor, term), best[v]);
            }
        }
        EACH (v, vectors)
            least[v] = -LARGER(-best[v], -least[v]);
    }
    memcpy(merits + col, least, (size_t)vectors * VECTOR_BYTES);
}

static void NAMED(assure)(void *merits, const cg_products_tile *tile, const cg_point_bounds *bounds,
                          ptrdiff_t k) {
    ptrdiff_t col = 0;
    for (; col + 4 * LANES <= tile->cols; col += 4 * LANES)
        NAMED(assure_columns)(4, VECTOR_BYTES, merits, tile, bounds, k, col);
    for (; col < tile->cols; col += LANES)
        NAMED(assure_columns)(1, cg_min(tile->cols - col, LANES) * (ptrdiff_t)sizeof(REAL), merits,
                              tile, bounds, k, col);
}

static void NAMED(place)(void *values, const double *from, const double *centre, double factor,
                         ptrdiff_t d) {
    REAL *restrict to = values;
    for (ptrdiff_t p = 0; p < d; p++)
        to[p] = (REAL)((from[p] - centre[p]) * factor);
}

static void NAMED(shift)(char *rows, ptrdiff_t row_stride, ptrdiff_t count, const double *centre,
                         ptrdiff_t d) {
    for (ptrdiff_t i = 0; i < count; i++) {
        REAL *restrict row = (REAL *)(rows + i * row_stride);
        for (ptrdiff_t p = 0; p < d; p++)
            row[p] -= (REAL)centre[p];
    }
}

#undef LANES
#undef FMA
#undef LARGER
#undef REACH
#undef LOAD
#undef SPREAD
#undef SUFFIX
#undef REAL
#undef VECTOR
#undef SQRT
#undef EVENS
#undef ODDS
