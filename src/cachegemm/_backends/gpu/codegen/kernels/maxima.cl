// The epilogue of a search. It stores only the greatest merit of every MAXIMA points (see
// filter.cl).
//
// Those are the ones that a lane holds of 4 * MAXIMA neighbouring columns, so no lane needs
// another's sums. A merit is the sum times its column's alpha, plus its bias. Both are float32, and
// go on to the end of the last such stretch.
//
// With MEASURES the kernel finds those two itself, so that a few queries read the store only once.
// Its one alpha is then the filter's error, and its bias is the mask, if there is one.

#if MEASURES
// Adds one stage to the squared lengths of this work-item's points, which lie along k.
INLINE void add_squares(float *squares, uint stage) {
    UNROLL for (int turn = 0; turn < ITEM_LINES; turn++) {
        const uint line = turn * ITEMS + item_id();
        if ((turn + 1) * ITEMS > B_LINES && line >= B_LINES)
            break;
        float chains[2] = {squares[turn], 0};
        uint bits = 0;
        UNROLL for (int offset = 0; offset < ROW_BYTES; offset += 16) {
            uint words[4];
            __asm__ volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                             : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                             : "r"(stage + B_START + (swizzled(line * ROW_BYTES) ^ offset)));
            UNROLL for (int i = 0; i < 8; i++) {
                const ushort own = words[i / 2] >> i % 2 * 16;
                const float value = B_TYPE == FLOAT16 ? vload_half(0, (const half *)&own)
                                                      : as_float((uint)own << 16);
                chains[i % 2] = fma(value, value, chains[i % 2]);
                bits |= words[i / 2] & 0x7fff7fff;
            }
        }
        squares[turn] = chains[0] + chains[1];
        if (METRIC == COSINE && B_TYPE == BFLOAT16 && squares[turn] == 0 && bits)
            squares[turn] = 0x1p-126f; // its squares have underflowed
    }
}

// The loaders of tma.cl take no part in this.
INLINE void meet_items(void) {
    __asm__ volatile("bar.sync 1, %0;" ::"n"(ITEMS) : "memory");
}

// Leaves the factors of this work-group's points in local memory, and behind them their terms.
INLINE void share_weighings(const Epilogue *e, Place corner, const float *squares,
                            local float *shared) {
    meet_items();
    UNROLL for (int turn = 0; turn < ITEM_LINES; turn++) {
        const uint line = turn * ITEMS + item_id();
        const Place place = {0, 0, (int)(corner.column + group_column() + line)};
        const bool is_kept = place.column < e->job->n && (form_of(e).bias_type == NO_TYPE ||
                                                          e->bias[index_at(e->job->bias, place)]);
        const Weighing own = weighing_of(squares[turn], e->job->alpha.value, is_kept);
        if (line < B_LINES)
            shared[line] = own.factor, shared[B_LINES + line] = own.term;
    }
    meet_items();
}
#endif

// The NaN of a point without a bound has to reach the reranking.
INLINE float greater_or_nan(float x, float y) {
    __asm__("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
    return x;
}

INLINE void store_maxima(const Epilogue *e, Place corner, const part_t *sums,
                         const float *squares, local float *shared) {
    const uint lane = item_id() % 32;
    const Place within = subtile_place(0);
    const Place first = moved(corner, within.row + lane / 4, within.column);
#if MEASURES
    share_weighings(e, corner, squares, shared);
    local const float2 *factors = (local const float2 *)shared + warp_column() / 2 + lane % 4;
    local const float2 *terms = factors + B_LINES / 2;
    const bool has_factors = METRIC == COSINE;
#else
    global const float2 *factors = (global const float2 *)e->alphas + first.column / 2 + lane % 4;
    global const float2 *terms = (global const float2 *)e->bias + first.column / 2 + lane % 4;
    const bool has_factors = form_of(e).alphas_type != NO_TYPE;
#endif
    global float *out =
        (global float *)e->out + first.row * e->job->out.row + first.column / MAXIMA;
    UNROLL for (int left = 0; left < WARP_COLUMNS; left += 4 * MAXIMA) {
        if (first.column + left >= e->job->n)
            break;
        float best[WARP_ROWS / 8];
        UNROLL for (int j = 0; j < MAXIMA / 2; j++) {
            const int block = left / 8 + j;
            const float2 term = terms[4 * block];
            const float2 factor = has_factors ? factors[4 * block] : MAKE(float2)(1, 1);
            UNROLL for (int i = 0; i < WARP_ROWS / 8; i++) {
                const part_t *pair = sums + (i / 2 * WARP_COLUMNS / 8 + block) * 4 + i % 2 * 2;
                const float own =
                    greater_or_nan(fma(pair[0], factor.x, term.x), fma(pair[1], factor.y, term.y));
                best[i] = j ? greater_or_nan(best[i], own) : own;
            }
        }
        UNROLL for (int i = 0; i < WARP_ROWS / 8; i++) {
            if (first.row + 8 * i < e->job->m)
                out[8 * i * e->job->out.row + left / MAXIMA + lane % 4] = best[i];
        }
    }
}
