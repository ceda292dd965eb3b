// The epilogue of a search. It stores only the greatest merit of every MAXIMA points (see
// filter.cl).
//
// Those are the ones that a lane holds of 4 * MAXIMA neighbouring columns, so no lane needs
// another's sums. A merit is the sum times its column's alpha, plus its bias. Both are float32, and
// go on to the end of the last such stretch.

// The NaN of a point without a bound has to reach the reranking.
INLINE float greater_or_nan(float x, float y) {
    __asm__("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
    return x;
}

INLINE void store_maxima(const Epilogue *e, Place corner, const part_t *sums) {
    const uint lane = item_id() % 32;
    const Place within = subtile_place(0);
    const Place first = moved(corner, within.row + lane / 4, within.column);
    global const float2 *factors = (global const float2 *)e->alphas + first.column / 2 + lane % 4;
    global const float2 *terms = (global const float2 *)e->bias + first.column / 2 + lane % 4;
    global float *out =
        (global float *)e->out + first.row * e->job->out.row + first.column / MAXIMA;
    UNROLL for (int left = 0; left < WARP_COLUMNS; left += 4 * MAXIMA) {
        if (first.column + left >= e->job->n)
            break;
        float best[WARP_ROWS / 8];
        UNROLL for (int j = 0; j < MAXIMA / 2; j++) {
            const int block = left / 8 + j;
            const float2 term = terms[4 * block];
            const float2 factor =
                form_of(e).alphas_type == NO_TYPE ? MAKE(float2)(1, 1) : factors[4 * block];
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
