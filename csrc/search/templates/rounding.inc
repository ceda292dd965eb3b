/* The loops that round vectors to bytes, and bound their products. rounding.c derives the bounds.
 */

enum { GROUP_VALUES = 4 * FLOAT_LANES }; /* they make one vector of bytes */

/* The next row of each stream. Both passes over the rows in hand fetch them, a little at a time. */
typedef struct {
    const char *rows[CG_STREAMS];
    ptrdiff_t at; /* bytes of each, so far */
} rows_ahead;

/* For each group of values that a pass takes. */
CG_INLINE void fetch_a_little(rows_ahead *ahead) {
    enum { SHARE = 4 * GROUP_VALUES / (2 * CG_STREAMS) };
    if (ahead->at % CG_LINE == 0)
        EACH (s, CG_STREAMS)
            __builtin_prefetch(ahead->rows[s] + ahead->at, 0, 2);
    ahead->at += SHARE;
}

/* Lane i of every four, added up. */
CG_INLINE quad fold_quads(floats lanes) {
    quad parts[VECTOR_BYTES / 16];
    memcpy(parts, &lanes, sizeof parts);
    for (int half = VECTOR_BYTES / 32; half; half /= 2)
        for (int i = 0; i < half; i++)
            parts[i] += parts[i + half];
    return parts[0];
}

CG_INLINE float add_floats(floats lanes) {
    quad sums = fold_quads(lanes);
    sums += __builtin_shufflevector(sums, sums, 2, 3, 0, 1);
    return sums[0] + sums[1];
}

CG_INLINE float larger_float(float x, float y) {
    return x > y ? x : y;
}

CG_INLINE float largest_float(floats lanes) {
#ifdef HAS_LANE_PICKS
    ints numbers;
    EACH (lane, FLOAT_LANES)
        numbers[lane] = (uint32_t)lane;
    EACH (step, __builtin_ctz(FLOAT_LANES))
        lanes = larger_floats((floats)pick_lanes((ints)lanes, numbers ^ (1U << step)), lanes);
    return lanes[0];
#else
    return larger_float(larger_float(lanes[0], lanes[1]), larger_float(lanes[2], lanes[3]));
#endif
}

/* Vector v of a group that starts at p. Unless the group is `whole`, zeros follow the d values. */
CG_INLINE floats load_in_group(const bool whole, const char *row, ptrdiff_t p, int v, ptrdiff_t d) {
    const ptrdiff_t at = p + (ptrdiff_t)v * FLOAT_LANES;
    if (whole)
        return *(const any_floats *)(row + 4 * at);
    return at < d ? (floats)load_part(row + 4 * at, 4 * cg_min(d - at, FLOAT_LANES)) : (floats){0};
}

/* Each is kept twice, so that a step need not wait for the last. */
typedef struct {
    floats top[2], run[2], norm[2], product[2];
} row_sums;

CG_INLINE void measure_group(const bool centred, const bool whole, row_sums *sums, const char *row,
                             ptrdiff_t p, const cg_rounder *how) {
    EACH (v, 4) {
        floats x = load_in_group(whole, row, p, v, how->d);
        if (centred) {
            const floats centre = load_in_group(whole, (const char *)how->centre, p, v, how->d);
            sums->norm[v % 2] = fma_floats(x, x, sums->norm[v % 2]);
            sums->product[v % 2] = fma_floats(x, centre, sums->product[v % 2]);
            x -= centre;
        }
        sums->run[v % 2] = fma_floats(x, x, sums->run[v % 2]);
        sums->top[v % 2] = larger_floats((floats)((ints)x & INT32_MAX), sums->top[v % 2]);
    }
}

/* Fills in all sides of the i-th vector but its error. */
CG_INLINE void measure_row(const bool centred, const cg_sides *sides, ptrdiff_t i, const char *row,
                           rows_ahead *ahead, const cg_rounder *how) {
    const ptrdiff_t d = how->d;
    const float tiny = (float)how->rounding.tiny;
    row_sums sums = {.top = {{0}}};
    float square = 0, widest = 0;
    for (ptrdiff_t p = 0; p < d;) {
        const ptrdiff_t end = cg_min(p + CG_SHORT_RUN, d);
        sums.run[0] = sums.run[1] = (floats){0};
        for (; p < end; p += GROUP_VALUES) {
            fetch_a_little(ahead);
            if (p + GROUP_VALUES <= end)
                measure_group(centred, true, &sums, row, p, how);
            else
                measure_group(centred, false, &sums, row, p, how);
        }
        quad halves = fold_quads(sums.run[0] + sums.run[1]);
        halves += __builtin_shufflevector(halves, halves, 1, 0, 3, 2);
        square += halves[0] + halves[2];
        widest = larger_float(larger_float(halves[0], halves[2]), widest);
    }
    const float norm = centred ? add_floats(sums.norm[0] + sums.norm[1]) : square;
    const float top = largest_float(larger_floats(sums.top[0], sums.top[1]));
    const float scale = larger_float(top / how->most, sqrtf(widest + tiny) / how->longest);
    sides->scales[i] = norm < how->rounding.huge ? larger_float(scale, how->least_scale) : NAN;
    sides->lengths[i] = sqrtf(square + tiny) * (float)(1 + how->rounding.error) + how->doubt;
    sides->norms[i] = sqrtf(norm + tiny);
    sides->products[i] = centred ? add_floats(sums.product[0] + sums.product[1]) : 0;
}

CG_INLINE void round_group(const bool centred, const bool whole, char *to, floats errors[2],
                           const char *row, ptrdiff_t p, float inverse, const cg_rounder *how) {
    /* Adding this rounds, and leaves the integer in the low bits. */
    const floats magic = 0x1.8p23F + (float)how->offset - (floats){0};
    ints words[4];
    EACH (v, 4) {
        floats x = load_in_group(whole, row, p, v, how->d);
        if (centred)
            x -= load_in_group(whole, (const char *)how->centre, p, v, how->d);
        const floats rounded = fma_floats(x, inverse - (floats){0}, magic);
        const floats error = fma_floats(x, inverse - (floats){0}, magic - rounded);
        errors[v % 2] = fma_floats(error, error, errors[v % 2]);
        words[v] = (ints)rounded;
    }
    if (whole)
        *(any_ints *)(to + p) = low_bytes(words);
    else
        for (ptrdiff_t at = 0; p + 4 * at < how->d; at++)
            ((any_u32 *)(to + p))[at] = low_bytes(words)[at];
}

CG_INLINE void round_row(const bool centred, char *to, const cg_sides *sides, ptrdiff_t i,
                         const char *row, rows_ahead *ahead, const cg_rounder *how) {
    const float scale = sides->scales[i], inverse = 1 / scale, error = (float)how->rounding.error;
    floats errors[2] = {{0}};
    for (ptrdiff_t p = 0; p < how->d; p += GROUP_VALUES) {
        fetch_a_little(ahead);
        if (p + GROUP_VALUES <= how->d)
            round_group(centred, true, to, errors, row, p, inverse, how);
        else
            round_group(centred, false, to, errors, row, p, inverse, how);
    }
    const float steps = sqrtf(add_floats(errors[0] + errors[1])) * (1 + error) + 0x1p-8F;
    sides->errors[i] = scale * steps + error * sides->lengths[i] + how->doubt;
}

/* The rows are taken from CG_STREAMS places at once, which memory serves best. All of those are
 * measured before the first is rounded, which hides the wait for its scale. */
CG_INLINE void round_all(const bool centred, char *to, ptrdiff_t to_stride, const cg_sides sides,
                         const char *rows, ptrdiff_t row_stride, const int64_t *indices,
                         ptrdiff_t count, const cg_rounder how) {
#define ROW(i) (rows + (indices ? indices[i] - indices[0] : (i)) * row_stride)
    const ptrdiff_t share = cg_ceil_div(count, CG_STREAMS);
    for (ptrdiff_t first = 0; first < share; first++) {
        rows_ahead ahead = {.at = 0};
        EACH (s, CG_STREAMS)
            ahead.rows[s] = ROW(cg_min(first + 1 + s * share, count - 1));
        for (ptrdiff_t i = first; i < count; i += share)
            measure_row(centred, &sides, i, ROW(i), &ahead, &how);
        for (ptrdiff_t i = first; i < count; i += share)
            round_row(centred, to + i * to_stride, &sides, i, ROW(i), &ahead, &how);
    }
#undef ROW
}

static void round_rows(char *to, ptrdiff_t to_stride, const cg_sides *sides, const char *rows,
                       ptrdiff_t row_stride, const int64_t *indices, ptrdiff_t count,
                       const cg_rounder *how) {
    if (how->centre)
        round_all(true, to, to_stride, *sides, rows, row_stride, indices, count, *how);
    else
        round_all(false, to, to_stride, *sides, rows, row_stride, indices, count, *how);
}

static void describe_stored(const cg_sides *sides, const float *restrict squares, ptrdiff_t count,
                            const cg_rounder *how) {
    float *restrict scales = sides->scales, *restrict errors = sides->errors;
    float *restrict lengths = sides->lengths, *restrict norms = sides->norms;
    const float error = (float)how->rounding.error, doubt = how->doubt;
    const float tiny = (float)how->rounding.tiny, huge = (float)how->rounding.huge;
#pragma GCC ivdep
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
#pragma GCC ivdep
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
