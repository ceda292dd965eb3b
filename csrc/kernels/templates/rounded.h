/* The part of quantised.inc for mode "fast": a is rounded to bytes, and blocks sum in integers. */
#ifndef CG_ROUNDED_H
#define CG_ROUNDED_H

/* A block of a row of a, which stands for scale * values. The planner sees it as sixteen words of
 * two elements each. */
typedef struct {
    _Alignas(CG_LINE) int8_t values[CG_BLOCK];
    float scale, sum; /* the sum of what it stands for */
} rounded_block;
_Static_assert(sizeof(rounded_block) == CG_BLOCK / 2 * 4, "the descriptor's group is 2");

/* A block with a value that is not finite gets a NaN for its scale. */
CG_INLINE void round_block(char *restrict to, const any_f32 *restrict x) {
    int32_t top = 0, sum = 0;
    for (int p = 0; p < CG_BLOCK; p++) {
        const int32_t size = (int32_t)(bits_of_float(x[p]) & 0x7fffffff);
        top = size > top ? size : top;
    }
    const float largest = float_of_bits((uint32_t)top), divisor = top ? largest : 1;
    for (int p = 0; p < CG_BLOCK; p++) { /* the addition rounds, and leaves the integer's bits */
        const int8_t value = (int8_t)bits_of_float(x[p] / divisor * INT8_MAX + 0x1.8p23F);
        ((int8_t *)to)[p] = value;
        sum += value;
    }
    const float scale = largest / INT8_MAX + 0 * largest; /* an infinity becomes NaN */
    *(any_f32 *)(to + offsetof(rounded_block, scale)) = scale;
    *(any_f32 *)(to + offsetof(rounded_block, sum)) = scale * (float)sum;
}

static void round_row(char *to, const char *from, ptrdiff_t count) {
    float last[CG_BLOCK];
    for (; count > 0; count -= CG_BLOCK, from += sizeof last, to += sizeof(rounded_block)) {
        if (count < CG_BLOCK) {
            memset(last, 0, sizeof last);
            memcpy(last, from, (size_t)count * sizeof *last);
        }
        round_block(to, count < CG_BLOCK ? last : (const any_f32 *)from);
    }
}

/* With w = scale u + shift, a block adds a.scale * scale * (a.values . u) + a.sum * shift. */
CG_INLINE void add_rounded_block(const tile_shape *s, tile_sums sum, row_walk *a,
                                 const cg_quantised *q, const block_walk *b) {
    typedef int32_t signed_ints __attribute__((vector_size(VECTOR_BYTES)));
    const int halves = 8 / s->bits;
    ints dot[TALL][WIDE];
    EACH (i, s->rows)
        EACH (v, s->vectors)
            dot[i][v] = (ints){0};
    EACH (line, s->bits) {
        ints words[WIDE], bytes[WIDE];
        EACH (v, s->vectors)
            words[v] = words_at(s, b->words + line * CG_LINE, v);
        EACH (half, halves) {
            EACH (v, s->vectors)
                bytes[v] = halves == 1 ? words[v] : words[v] >> 4 * half & 0x0f0f0f0f;
            hide_offsets(a);
            EACH (i, s->rows) {
                const ints four = ((const any_u32 *)row_at(a, i))[line * halves + half] + (ints){0};
                EACH (v, s->vectors) {
                    dot[i][v] = add_quad_products(bytes[v], four, dot[i][v], s->bits);
                    KEEP_ORDER(dot[i][v]);
                }
            }
        }
    }
    floats scale[WIDE], shift[WIDE];
    load_sides(s, q, b->sides, scale, shift);
    EACH (v, s->vectors)
        shift[v] = fma_floats(scale[v], (float)-q->zero - (floats){0}, shift[v]);
    EACH (i, s->rows) {
        const char *row = row_at(a, i);
        const floats a_scale =
            *(const any_f32 *)(row + offsetof(rounded_block, scale)) - (floats){0};
        const floats a_sum = *(const any_f32 *)(row + offsetof(rounded_block, sum)) - (floats){0};
        EACH (v, s->vectors) {
            const floats whole = __builtin_convertvector(
                (signed_ints)join_quad_products(dot[i][v], s->bits), floats);
            sum[i][v] =
                fma_floats(whole, a_scale * scale[v], fma_floats(a_sum, shift[v], sum[i][v]));
        }
    }
    advance_rows(a, sizeof(rounded_block));
}

#endif
