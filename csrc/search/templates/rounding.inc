/* The loops that round vectors to bytes, and bound their products. rounding.c derives the bounds.
 *
 * Four rows are rounded side by side, so that all that is known of a row is one lane of a quad.
 * They come from four distant places, which memory serves best. */

enum {
    ABREAST = 4,
    GROUP_VALUES = 4 * FLOAT_LANES, /* they make one vector of bytes */
    GROUP_LINES = 4 * GROUP_VALUES / CG_LINE,
};

/* Spelled out, since gcc would clear such an array in memory. */
#define ZEROS {no_floats(), no_floats(), no_floats(), no_floats()}
CG_INLINE floats no_floats(void) {
    return (floats){0};
}

typedef struct {
    const char *from[ABREAST];
    const char *ahead[ABREAST]; /* the next rows; each of two passes fetches half of them */
    char *to[ABREAST];
} four_rows;

CG_INLINE quad larger_quads(quad x, quad known) {
    typedef int32_t mask __attribute__((vector_size(16)));
    const mask wins = x > known;
    return (quad)((wins & (mask)x) | (~wins & (mask)known));
}

CG_INLINE quad roots(quad x) {
    float values[ABREAST];
    memcpy(values, &x, sizeof x);
    for (int i = 0; i < ABREAST; i++)
        values[i] = sqrtf(values[i]);
    memcpy(&x, values, sizeof x);
    return x;
}

CG_INLINE quad joined(const bool largest, quad x, quad y) {
    return largest ? larger_quads(x, y) : x + y;
}

/* Lane i of `halves[0]` is the sum, or the largest, of the first two of every four lanes of
 * `vectors[i]`. That of `halves[1]` is of the others. */
CG_INLINE void fold_halves(const bool largest, quad halves[2], const floats vectors[ABREAST]) {
    quad folded[ABREAST], pairs[2];
    EACH (i, ABREAST) {
        const union {
            floats whole;
            quad parts[VECTOR_BYTES / 16];
        } split = {vectors[i]};
        folded[i] = split.parts[0];
        EACH (part, VECTOR_BYTES / 16 - 1)
            folded[i] = joined(largest, split.parts[part + 1], folded[i]);
    }
    EACH (i, 2)
        pairs[i] =
            joined(largest, __builtin_shufflevector(folded[2 * i], folded[2 * i + 1], 0, 2, 4, 6),
                   __builtin_shufflevector(folded[2 * i], folded[2 * i + 1], 1, 3, 5, 7));
    halves[0] = __builtin_shufflevector(pairs[0], pairs[1], 0, 2, 4, 6);
    halves[1] = __builtin_shufflevector(pairs[0], pairs[1], 1, 3, 5, 7);
}

CG_INLINE quad fold_whole(const bool largest, const floats vectors[ABREAST]) {
    quad halves[2];
    fold_halves(largest, halves, vectors);
    return joined(largest, halves[0], halves[1]);
}

/* The vector at value `at`. Unless it is `whole`, zeros follow the d values. */
CG_INLINE floats load_values(const bool whole, const void *row, ptrdiff_t at, ptrdiff_t d) {
    const char *from = (const char *)row + 4 * at;
    if (whole)
        return *(const any_floats *)from;
    return at < d ? (floats)load_part(from, 4 * cg_min(d - at, FLOAT_LANES)) : (floats){0};
}

CG_INLINE floats load_centred(const bool centred, const bool whole, const char *row, ptrdiff_t at,
                              const cg_rounder *how) {
    const floats values = load_values(whole, row, at, how->d);
    return centred ? values - load_values(whole, how->centre, at, how->d) : values;
}

CG_INLINE void fetch_lines(const char *row, ptrdiff_t p, const int first, const int end) {
    EACH (line, end - first)
        __builtin_prefetch(row + 4 * p + (first + line) * CG_LINE, 0, 2);
}

CG_INLINE void measure_vector(const bool centred, const bool whole, floats runs[ABREAST],
                              floats tops[ABREAST], const four_rows *rows, ptrdiff_t at,
                              const cg_rounder *how) {
    EACH (i, ABREAST) {
        const floats x = load_centred(centred, whole, rows->from[i], at, how);
        runs[i] = fma_floats(x, x, runs[i]);
        tops[i] = (floats)larger_signed((ints)x & INT32_MAX, (ints)tops[i]);
    }
}

/* Returns the scales, and leaves the centred rows' squared lengths. */
CG_INLINE quad choose_scales(const bool centred, quad *squares, const four_rows *rows,
                             const cg_rounder *how) {
    floats tops[ABREAST] = ZEROS;
    quad widest = {0};
    *squares = widest;
    for (ptrdiff_t p = 0; p < how->d;) {
        const ptrdiff_t end = cg_min(p + CG_SHORT_RUN, how->d);
        floats runs[ABREAST] = ZEROS;
        for (; p + GROUP_VALUES <= end; p += GROUP_VALUES) {
            EACH (i, ABREAST)
                fetch_lines(rows->ahead[i], p, 0, GROUP_LINES / 2);
            EACH (v, 4)
                measure_vector(centred, true, runs, tops, rows, p + v * FLOAT_LANES, how);
        }
        for (; p < end; p += FLOAT_LANES)
            measure_vector(centred, false, runs, tops, rows, p, how);
        quad halves[2];
        fold_halves(false, halves, runs);
        *squares += halves[0] + halves[1];
        widest = larger_quads(larger_quads(halves[0], halves[1]), widest);
    }
    const quad by_length = roots(widest + (float)how->rounding.tiny) / how->longest;
    return larger_quads(larger_quads(fold_whole(true, tops) / how->most, by_length),
                        how->least_scale - (quad){0});
}

/* The rows' own squared lengths, and their products with the centre. */
CG_INLINE void measure_uncentred(quad *squares, quad *products, const four_rows *rows,
                                 const cg_rounder *how) {
    floats own[ABREAST] = ZEROS, shared[ABREAST] = ZEROS;
    for (ptrdiff_t p = 0; p < how->d; p += FLOAT_LANES) {
        const bool whole = __builtin_expect(p + FLOAT_LANES <= how->d, true);
        const floats centre = load_values(whole, how->centre, p, how->d);
        EACH (i, ABREAST) {
            const floats values = load_values(whole, rows->from[i], p, how->d);
            own[i] = fma_floats(values, values, own[i]);
            shared[i] = fma_floats(values, centre, shared[i]);
        }
    }
    *squares = fold_whole(false, own);
    *products = fold_whole(false, shared);
}

/* Returns the bytes of the group at p, and adds the squares of their errors, in steps, to a sum. */
CG_INLINE ints round_group(const bool centred, const bool whole, floats *errors, const char *row,
                           ptrdiff_t p, floats inverse, const cg_rounder *how) {
    /* Adding this rounds, and leaves the integer in the low bits. */
    const floats magic = 0x1.8p23F + (float)how->offset - (floats){0};
    ints words[4];
    EACH (v, 4) {
        const floats x = load_centred(centred, whole, row, p + v * FLOAT_LANES, how);
        const floats rounded = fma_floats(x, inverse, magic);
        const floats error = fma_floats(x, inverse, magic - rounded);
        *errors = fma_floats(error, error, *errors);
        words[v] = (ints)rounded;
    }
    return low_bytes(words);
}

/* Returns the squared lengths of the errors, in steps. */
CG_INLINE quad round_four(const bool centred, const four_rows *rows, quad scales,
                          const cg_rounder *how) {
    const quad inverses = 1 / scales;
    floats errors[ABREAST] = ZEROS, spread[ABREAST];
    EACH (i, ABREAST)
        spread[i] = inverses[i] - (floats){0};
    ptrdiff_t p = 0;
    for (; p + GROUP_VALUES <= how->d; p += GROUP_VALUES)
        EACH (i, ABREAST) {
            fetch_lines(rows->ahead[i], p, GROUP_LINES / 2, GROUP_LINES);
            *(any_ints *)(rows->to[i] + p) =
                round_group(centred, true, &errors[i], rows->from[i], p, spread[i], how);
        }
    EACH (i, ABREAST)
        if (p < how->d) {
            fetch_lines(rows->ahead[i], p, 0, GROUP_LINES);
            const ints bytes =
                round_group(centred, false, &errors[i], rows->from[i], p, spread[i], how);
            if (how->d - p > GROUP_VALUES - 4)
                *(any_ints *)(rows->to[i] + p) = bytes;
            else
                store_part(rows->to[i] + p, bytes, cg_round_up(how->d - p, 4));
        }
    return fold_whole(false, errors);
}

/* Where fewer than four rows are left, the last one is rounded again. */
CG_INLINE void round_all(const bool centred, char *to, ptrdiff_t to_stride, const cg_sides sides,
                         const char *from, ptrdiff_t row_stride, const int64_t *indices,
                         ptrdiff_t count, const cg_rounder how) {
    const ptrdiff_t share = cg_ceil_div(count, ABREAST);
    const float error = (float)how.rounding.error, tiny = (float)how.rounding.tiny;
    for (ptrdiff_t first = 0; first < share; first++) {
        ptrdiff_t places[ABREAST];
        four_rows rows;
        EACH (i, ABREAST) {
            const ptrdiff_t own = places[i] = cg_min(first + i * share, count - 1);
            const ptrdiff_t next = cg_min(own + 1, count - 1);
            rows.from[i] = from + (indices ? indices[own] - *indices : own) * row_stride;
            rows.ahead[i] = from + (indices ? indices[next] - *indices : next) * row_stride;
            rows.to[i] = to + own * to_stride;
        }
        quad squares;
        const quad scales = choose_scales(centred, &squares, &rows, &how);
        quad own_squares = squares, products = {0};
        if (centred)
            measure_uncentred(&own_squares, &products, &rows, &how);
        const quad lengths = roots(squares + tiny) * (1 + error) + how.doubt;
        const quad norms = roots(own_squares + tiny);
        const quad steps = roots(round_four(centred, &rows, scales, &how)) * (1 + error) + 0x1p-8F;
        const quad errors = scales * steps + error * lengths + how.doubt;
        EACH (i, ABREAST) {
            sides.scales[places[i]] = own_squares[i] < (float)how.rounding.huge ? scales[i] : NAN;
            sides.errors[places[i]] = errors[i];
            sides.lengths[places[i]] = lengths[i];
            sides.norms[places[i]] = norms[i];
            sides.products[places[i]] = products[i];
        }
    }
}

static void round_rows(char *to, ptrdiff_t to_stride, const cg_sides *sides, const char *rows,
                       ptrdiff_t row_stride, const int64_t *indices, ptrdiff_t count,
                       const cg_rounder *how) {
    if (how->centre)
        round_all(true, to, to_stride, *sides, rows, row_stride, indices, count, *how);
    else
        round_all(false, to, to_stride, *sides, rows, row_stride, indices, count, *how);
}

/* The loop's arrays are too many for the compiler to test that they are apart. */
#ifdef __clang__
#define NO_OVERLAP _Pragma("clang loop vectorize(assume_safety)")
#else
#define NO_OVERLAP _Pragma("GCC ivdep")
#endif

static void describe_stored(const cg_sides *sides, const float *squares, ptrdiff_t count,
                            const cg_rounder *how) {
    float *scales = sides->scales, *errors = sides->errors;
    float *lengths = sides->lengths, *norms = sides->norms;
    const float error = (float)how->rounding.error, doubt = how->doubt;
    const float tiny = (float)how->rounding.tiny, huge = (float)how->rounding.huge;
    NO_OVERLAP
    for (ptrdiff_t i = 0; i < count; i++) {
        scales[i] = squares[i] < huge ? 1 : NAN;
        norms[i] = sqrtf(squares[i] + tiny);
        lengths[i] = norms[i] * (1 + error) + doubt;
        errors[i] = error * lengths[i] + doubt;
    }
    memset(sides->products, 0, (size_t)count * sizeof(float));
}

CG_INLINE void bound_rounded_for(const cg_metric metric, const cg_point_bounds bounds,
                                 const cg_sides sides, ptrdiff_t count,
                                 const cg_byte_weights weights, const cg_rounder *how) {
    float *factors = bounds.factors, *terms = bounds.terms, *slacks = bounds.slacks;
    const float error = (float)how->rounding.error, centre = error * how->centre_length;
    const float doubt = 2 * how->doubt + sqrtf((float)how->rounding.tiny);
    NO_OVERLAP
    for (ptrdiff_t i = 0; i < count; i++) {
        const float length = sides.lengths[i], norm = sides.norms[i];
        const float share = metric == CG_COSINE ? 1 / (norm > 0x1p-30F ? norm : NAN) : 1;
        const float factor = sides.scales[i] * share;
        const float slack =
            metric == CG_EUCLIDEAN ? length * (3 * error * length + doubt) : centre * norm * share;
        factors[i] = factor;
        terms[i] = metric == CG_EUCLIDEAN ? slack - length * length / 2 : sides.products[i] * share;
        slacks[i] = factor == factor ? slack : norm == norm ? 0 : NAN;
        bounds.errors[i] = sides.errors[i] * share;
        bounds.lengths[i] = length * share;
        bounds.margins[i] = (weights.error * sides.errors[i] + weights.length * length) * share +
                            weights.slack * slack;
    }
}

static void bound_rounded(const cg_point_bounds *bounds, const cg_sides *sides, ptrdiff_t count,
                          cg_metric metric, const cg_byte_weights *weights, const cg_rounder *how) {
    if (metric == CG_EUCLIDEAN)
        bound_rounded_for(CG_EUCLIDEAN, *bounds, *sides, count, *weights, how);
    else if (metric == CG_COSINE)
        bound_rounded_for(CG_COSINE, *bounds, *sides, count, *weights, how);
    else
        bound_rounded_for(CG_DOT, *bounds, *sides, count, *weights, how);
}

#ifdef HAS_WIDENING_LOADS
CG_INLINE ints add_byte_squares(const cg_type type, const char *from, ints mask, ints sums) {
    const ints pairs = (type == CG_I8 ? pairs_from_i8(from) : pairs_from_u8(from)) & mask;
    return add_pair_products(pairs, pairs, sums, 0);
}
#endif

/* Like square_rows_f32, for bytes. A width for which F32 is the filter's type leaves room in 32
 * bits.
 */
CG_INLINE void square_byte_rows(const cg_type type, const int count, float *squares,
                                const char *rows, ptrdiff_t row_stride, ptrdiff_t d,
                                const char *ahead) {
    ints sums[4] = {{0}};
    ptrdiff_t p = 0;
#ifdef HAS_WIDENING_LOADS
    enum { STEP = VECTOR_BYTES / 2 };
    for (; p + STEP <= d; p += STEP) {
        if (ahead)
            __builtin_prefetch(ahead + 2 * p, 0, 2);
        EACH (i, count)
            sums[i] = add_byte_squares(type, rows + i * row_stride + p, ~(ints){0}, sums[i]);
    }
    if (p && p < d) {
        EACH (i, count)
            sums[i] = add_byte_squares(type, rows + i * row_stride + d - STEP,
                                       last_bytes_mask(2 * (d - p)), sums[i]);
        p = d;
    }
#else
    (void)ahead;
#endif
    floats totals[4] = {{0}};
    EACH (i, count) {
        const char *row = rows + i * row_stride;
        uint32_t rest = 0;
        for (ptrdiff_t at = p; at < d; at++) {
            const int value = type == CG_I8 ? ((const any_i8 *)row)[at] : ((const any_u8 *)row)[at];
            rest += (uint32_t)(value * value);
        }
        totals[i] = __builtin_convertvector((signed_ints)(sums[i] + (ints){rest}), floats);
    }
    store_totals_f32(count, squares, totals);
}

CG_INLINE void squares_bytes(const cg_type type, float *squares, const char *rows,
                             ptrdiff_t row_stride, ptrdiff_t count, ptrdiff_t d,
                             const char *ahead) {
    ptrdiff_t i = 0;
    for (; i + 4 <= count; i += 4)
        square_byte_rows(type, 4, squares + i, rows + i * row_stride, row_stride, d,
                         ahead ? ahead + i / 2 * row_stride : NULL);
    for (; i < count; i++)
        square_byte_rows(type, 1, squares + i, rows + i * row_stride, row_stride, d, NULL);
}
