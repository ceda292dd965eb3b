/* What packing does for winograd.inc: it measures each run of each line, scales it, and fills in
 * its side data. A lane holds a column of b, or a share of a row of a. */

CG_INLINE VEC W(either)(BITS first, VEC x, VEC y) {
    return (VEC)(((BITS)x & first) | ((BITS)y & ~first));
}

CG_INLINE VEC W(clipped)(VEC x, VEC clip) {
    return X(least)((VEC)((BITS)x & ~(BITS)SPLAT(VEC, (X(lane)) - 0.0)), clip);
}

/* The sum of all lanes, in each of them. */
CG_INLINE VEC W(total)(VEC x) {
    EACH (halving, __builtin_ctz(LANES))
        x = SHUFFLE(x, x, EVEN) + SHUFFLE(x, x, ODD);
    return x;
}

typedef struct {
    BITS in_range, no_squares;
    VEC in, back, clip, count;
} W(scale);

/* Lines go up to the top of the range, never down. So no element is lost to underflow, and a tile
 * that takes plain steps gets the standard product. A line that is out of range stays as it is. */
CG_INLINE W(scale) W(scale_for)(VEC squares, ptrdiff_t reals) {
    const X(lane) top = (X(lane))__builtin_ldexp(1, RANGE);
    const VEC one = SPLAT(VEC, (X(lane))1), count = SPLAT(VEC, (X(lane))reals);
    const VEC root = X(sqrt)(squares / count);
    const BITS in_range = (BITS)((root >= 1 / top) & (root <= top));
    const BITS exponent = (BITS)SPLAT(VEC, (X(lane))INFINITY);
    const VEC back =
        W(either)(in_range, (VEC)((BITS)(root * (X(lane))M_SQRT2) & exponent) / top, one);
    const VEC clip = W(either)(in_range, (X(lane))CG_CLIP * root, one);
    return (W(scale)){in_range, (BITS)(squares == 0), 1 / back, back, clip, count};
}

/* The side data, in the order of `side_word`. */
CG_INLINE void W(side_data)(VEC side[START + PLANES], const W(scale) * scale, VEC clipped,
                            const VEC pairs[PLANES], const int planes) {
    const BITS zeros = scale->no_squares & (BITS)(clipped == 0);
    const VEC unmeasured =
        W(either)(zeros, SPLAT(VEC, (X(lane))1), SPLAT(VEC, (X(lane))OUT_OF_RANGE));
    side[FULLNESS] = W(either)(scale->in_range, clipped / (scale->clip * scale->count), unmeasured);
    side[BACK] = W(either)(zeros, (VEC){0}, scale->back);
    EACH (plane, planes)
        side[START + plane] = -pairs[plane] * scale->in * scale->in;
}

/* Turns `count` complex numbers into the three planes, in place and in the room behind them. */
CG_NOINLINE void W(to_planes)(char *data, ptrdiff_t count) {
    char *sums = data + SUM_PLANE * count * REAL_BYTES;
    char *imaginary = data + IMAGINARY_PLANE * count * REAL_BYTES;
    for (ptrdiff_t at = 0, left = count; left > 0; at += VECTOR_BYTES, left -= LANES) {
        const VEC x = W(load)(data + 2 * at, 2 * left);
        const VEC y = W(load)(data + 2 * at + VECTOR_BYTES, 2 * left - LANES);
        W(store)(data + at, SHUFFLE(x, y, EVEN), left);
        W(store)(imaginary + at, SHUFFLE(x, y, ODD), left);
    }
    for (ptrdiff_t at = 0, left = count; left > 0; at += VECTOR_BYTES, left -= LANES)
        W(store)(sums + at, W(load)(data + at, left) + W(load)(imaginary + at, left), left);
}

/* Rows are taken several at a time, so that their sums do not wait for each other. */
CG_INLINE void W(measure_rows)(char *const rows[AT_ONCE], ptrdiff_t at, ptrdiff_t k,
                               VEC squares[AT_ONCE], VEC pairs[AT_ONCE]) {
    static const X(lane) signs[] = {SIGNS, SIGNS, SIGNS, SIGNS};
    _Static_assert(sizeof signs >= PERIOD * X(word) + VECTOR_BYTES, "any phase has a whole vector");
    const ptrdiff_t paired = k - k % PERIOD;
    EACH (i, AT_ONCE)
        pairs[i] = (VEC){0};
    for (ptrdiff_t p = 0, phase = 0; p < k; p += LANES, at += VECTOR_BYTES) {
        const VEC sign = LOAD(signs + phase);
        const bool whole = p + LANES < paired;
        EACH (i, AT_ONCE) {
            const char *from = rows[i] + at;
            const VEC x = whole ? LOAD(from) : W(load)(from, k - p);
            const VEC next =
                whole ? LOAD(from + REAL_BYTES) : W(load)(from + REAL_BYTES, paired - p - 1);
            squares[i] = FMA(x, x, squares[i]);
            pairs[i] = FMA(x * sign, next, pairs[i]);
        }
        phase += phase + LANES % PERIOD < PERIOD ? LANES % PERIOD : LANES % PERIOD - PERIOD;
    }
}

/* A row may be listed twice, so all are read before any is written. */
CG_INLINE void W(scale_rows)(char *const rows[AT_ONCE], ptrdiff_t at, ptrdiff_t k,
                             const W(scale) scale[AT_ONCE], VEC clipped[AT_ONCE]) {
    for (ptrdiff_t left = k; left > 0; left -= LANES, at += VECTOR_BYTES) {
        VEC x[AT_ONCE];
        EACH (i, AT_ONCE)
            x[i] = W(load)(rows[i] + at, left);
        EACH (i, AT_ONCE) {
            clipped[i] += W(clipped)(x[i], scale[i].clip);
            W(store)(rows[i] + at, x[i] * scale[i].in, left);
        }
    }
}

CG_INLINE void W(prepare_a)(const int parts, const cg_packed_run *run) {
    const int planes = 2 * parts - 1, errors = fetestexcept(CG_FLOAT_ERRORS);
    const ptrdiff_t k = run->words, plane_bytes = k * REAL_BYTES;
    for (ptrdiff_t first = 0; first < run->lines; first += AT_ONCE) {
        char *rows[AT_ONCE];
        EACH (i, AT_ONCE) {
            rows[i] = run->data + cg_min(first + i, run->lines - 1) * run->line_stride;
            if (parts == 2 && first + i < run->lines)
                W(to_planes)(rows[i], k);
        }
        VEC squares[AT_ONCE] = {0}, clipped[AT_ONCE] = {0}, unused[AT_ONCE] = {0};
        VEC pairs[PLANES][AT_ONCE];
        W(scale) scale[AT_ONCE];
        EACH (plane, planes)
            W(measure_rows)(rows, plane * plane_bytes, k, plane == SUM_PLANE ? unused : squares,
                            pairs[plane]);
        EACH (i, AT_ONCE)
            scale[i] = W(scale_for)(W(total)(squares[i]), parts * k);
        EACH (plane, planes)
            W(scale_rows)(rows, plane * plane_bytes, k, scale,
                          plane == SUM_PLANE ? unused : clipped);
        EACH (i, AT_ONCE) {
            VEC side[START + PLANES], own[PLANES];
            EACH (plane, planes)
                own[plane] = W(total)(pairs[plane][i]);
            W(side_data)(side, &scale[i], W(total)(clipped[i]), own, planes);
            EACH (word, START + planes)
                ((X(lane) *)(rows[i] + planes * plane_bytes))[word] = side[word][0];
        }
    }
    cg_forget_float_errors_but(errors);
}

/* These two take one vector's width of a panel. */
CG_INLINE VEC W(measure_columns)(const char *from, ptrdiff_t k, VEC *squares) {
    VEC chains[PERIOD] = {0}, added = {0}, subtracted = {0};
    for (; k >= PERIOD; k -= PERIOD, from += PERIOD * PANEL_BYTES) {
        VEC x[PERIOD];
        EACH (step, PERIOD) {
            x[step] = LOAD(from + step * PANEL_BYTES);
            chains[step] = FMA(x[step], x[step], chains[step]);
        }
        added = FMA(x[0], x[1], added);
        subtracted = FMA(x[PERIOD / 2], x[PERIOD / 2 + 1], subtracted);
    }
    for (; k > 0; k--, from += PANEL_BYTES)
        chains[0] = FMA(LOAD(from), LOAD(from), chains[0]);
    EACH (step, PERIOD)
        *squares += chains[step];
    return added - subtracted;
}

CG_INLINE void W(scale_columns)(char *data, ptrdiff_t k, const W(scale) * scale, VEC *clipped) {
    for (; k > 0; k -= AT_ONCE, data += AT_ONCE * PANEL_BYTES) {
        VEC total = {0};
        EACH (step, AT_ONCE)
            if (k >= AT_ONCE || step < k) {
                const VEC x = LOAD(data + step * PANEL_BYTES);
                total += W(clipped)(x, scale->clip);
                STORE(data + step * PANEL_BYTES, x * scale->in);
            }
        *clipped += total;
    }
}

CG_INLINE void W(prepare_b)(const int parts, const cg_packed_run *run) {
    const int planes = 2 * parts - 1, errors = fetestexcept(CG_FLOAT_ERRORS);
    const ptrdiff_t k = run->words, plane_bytes = k * PANEL_BYTES;
    const ptrdiff_t used = run->lines * run->line_stride;
    for (ptrdiff_t p = 0; used < run->word_stride && p < k; p++)
        memset(run->data + p * run->word_stride + used, 0, (size_t)(run->word_stride - used));
    if (parts == 2)
        W(to_planes)(run->data, k * NR);
    VEC least = SPLAT(VEC, (X(lane))1);
    for (char *data = run->data; data < run->data + PANEL_BYTES; data += VECTOR_BYTES) {
        VEC squares = {0}, clipped = {0}, unused = {0}, pairs[PLANES], side[START + PLANES];
        EACH (plane, planes)
            pairs[plane] = W(measure_columns)(data + plane * plane_bytes, k,
                                              plane == SUM_PLANE ? &unused : &squares);
        const W(scale) scale = W(scale_for)(squares, parts * k);
        EACH (plane, planes)
            W(scale_columns)(data + plane * plane_bytes, k, &scale,
                             plane == SUM_PLANE ? &unused : &clipped);
        W(side_data)(side, &scale, clipped, pairs, planes);
        EACH (word, START + planes)
            STORE(data + planes * plane_bytes + word * PANEL_BYTES, side[word]);
        least = X(least)(least, side[FULLNESS]);
    }
    EACH (halving, __builtin_ctz(LANES)) /* the first column speaks for the whole panel */
        least = X(least)(SHUFFLE(least, least, EVEN), SHUFFLE(least, least, ODD));
    STORE(run->data + planes * plane_bytes + FULLNESS * PANEL_BYTES, least);
    cg_forget_float_errors_but(errors);
}
