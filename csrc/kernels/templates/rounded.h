/* The part of quantised.inc for mode "fast": a is rounded to bytes, and blocks sum in integers. */
#ifndef CG_ROUNDED_H
#define CG_ROUNDED_H

#include <float.h>

/* The rows of a block that share b's scale. */
enum { WHOLE_BLOCK, FIRST_HALF, SECOND_HALF, BLOCK_PARTS };

/* A block of a row of a, which stands for scale * values. */
typedef struct {
    _Alignas(CG_LINE) float scale;
    float sum[BLOCK_PARTS]; /* of what it stands for */
    /* Of values . u over values . (u - zero): 0 for an unsigned b, and then for a signed one. */
    int32_t excess[1 + BLOCK_PARTS];
    int8_t values[CG_BLOCK];
} rounded_block;

/* Where b's bytes are too large for the byte instructions, the values take 16 bits each. The middle
 * two of every four then change places, so that pairs match the even and the odd bytes of a word.
 */
CG_INLINE bool is_widened(int bits) {
    return bits > QUAD_BITS;
}

/* With its scale and its sums, a block takes a word for each element, or for every two. */
#define ROUNDED_GROUP(bits) ((bits) > QUAD_BITS ? 1 : 2)
_Static_assert(sizeof(rounded_block) == CG_BLOCK / 2 * 4, "two elements make a word");

CG_INLINE ptrdiff_t block_bytes(int bits) {
    return CG_BLOCK / ROUNDED_GROUP(bits) * 4;
}

#define FIELD(block, type, name) ((type *)((block) + offsetof(rounded_block, name)))

/* The values are finite, since cg_suits_rounding has bounded them. */
CG_INLINE void round_block(const int bits, char *restrict to, const any_f32 *restrict x) {
    int32_t top = 0, sum[BLOCK_PARTS] = {0}, whole[CG_BLOCK];
    for (int p = 0; p < CG_BLOCK; p++) {
        const int32_t size = (int32_t)(bits_of_float(x[p]) & 0x7fffffff);
        top = size > top ? size : top;
    }
    float divisor = float_of_bits((uint32_t)top), scale = divisor / INT8_MAX;
    if (scale < FLT_MIN) { /* it has few digits, so the values are rounded to its own multiples */
        scale = top ? float_of_bits(bits_of_float(scale) + (scale * INT8_MAX < divisor)) : 0;
        divisor = top ? scale * INT8_MAX : 1;
    }
    for (int p = 0; p < CG_BLOCK; p++) /* the addition rounds, and leaves the integer's bits */
        whole[p] = (int32_t)(bits_of_float(x[p] / divisor * INT8_MAX + 0x1.8p23F) << 24) >> 24;
    for (int p = 0; p < CG_HALF_BLOCK; p++) {
        sum[FIRST_HALF] += whole[p];
        sum[SECOND_HALF] += whole[CG_HALF_BLOCK + p];
    }
    sum[WHOLE_BLOCK] = sum[FIRST_HALF] + sum[SECOND_HALF];
    if (is_widened(bits))
        for (int p = 0; p < CG_BLOCK; p += 4)
            EACH (i, 4)
                FIELD(to, any_i16, values)[p + i] = (int16_t)whole[p + i % 2 * 2 + i / 2];
    else
        for (int p = 0; p < CG_BLOCK; p++)
            FIELD(to, any_i8, values)[p] = (int8_t)whole[p];
    *FIELD(to, any_f32, scale) = scale;
    FIELD(to, any_i32, excess)[0] = 0;
    EACH (part, BLOCK_PARTS) {
        FIELD(to, any_f32, sum)[part] = scale * (float)sum[part];
        FIELD(to, any_i32, excess)[1 + part] = sum[part] * (1 << (bits - 1));
    }
}

CG_INLINE void round_row(const int bits, char *to, const char *from, ptrdiff_t count) {
    float last[CG_BLOCK];
    for (; count > 0; count -= CG_BLOCK, from += sizeof last, to += block_bytes(bits)) {
        if (count < CG_BLOCK) {
            memset(last, 0, sizeof last);
            memcpy(last, from, (size_t)count * sizeof *last);
        }
        round_block(bits, to, count < CG_BLOCK ? last : (const any_f32 *)from);
    }
}

/* The part of b's words that meets one word of a: four bytes, or two widened ones. */
CG_INLINE ints part_of(ints words, int bits, int part) {
    typedef uint16_t shorts __attribute__((vector_size(VECTOR_BYTES)));
    if (is_widened(bits))
        return part ? (ints)((shorts)words >> 8) : words & 0x00ff00ff;
    return bits == 8 ? words : words >> 4 * part & 0x0f0f0f0f;
}

CG_INLINE void add_rounded_line(const tile_shape *s, ints dot[TALL][WIDE], row_walk *a,
                                const block_walk *b, int line) {
    const int parts = s->bits == 4 || is_widened(s->bits) ? 2 : 1;
    ints words[WIDE], u[WIDE];
    EACH (v, s->vectors)
        words[v] = words_at(s, b->words + line * CG_LINE, v);
    EACH (part, parts) {
        EACH (v, s->vectors)
            u[v] = part_of(words[v], s->bits, part);
        hide_offsets(a);
        EACH (i, s->rows) {
            const ints x =
                FIELD(row_at(a, i), const any_u32, values)[line * parts + part] + (ints){0};
            EACH (v, s->vectors) {
                dot[i][v] = is_widened(s->bits) ? add_pair_products(u[v], x, dot[i][v], 0)
                                                : add_quad_products(u[v], x, dot[i][v]);
                KEEP_ORDER(dot[i][v]);
            }
        }
    }
}

/* A part of a block adds a.scale * scale * (a.values . (u - zero)) + a.sum * offset. */
CG_INLINE void add_rounded_part(const tile_shape *s, tile_sums sum, row_walk *a,
                                const cg_quantised *q, const block_walk *b, const int lines,
                                int part) {
    typedef int32_t signed_ints __attribute__((vector_size(VECTOR_BYTES)));
    ints dot[TALL][WIDE];
    EACH (i, s->rows)
        EACH (v, s->vectors)
            dot[i][v] = (ints){0};
    EACH (line, lines)
        add_rounded_line(s, dot, a, b, (part == SECOND_HALF) * lines + line);
    floats side[WIDE];
    load_scales(s, q, b->sides, side);
    EACH (i, s->rows) {
        const char *row = row_at(a, i);
        const floats a_scale = *FIELD(row, const any_f32, scale) - (floats){0};
        const ints excess = FIELD(row, const any_u32, excess)[q->zero ? 1 + part : 0] + (ints){0};
        EACH (v, s->vectors) {
            const ints whole = is_widened(s->bits) ? dot[i][v] : join_quad_products(dot[i][v]);
            sum[i][v] = fma_floats(__builtin_convertvector((signed_ints)(whole - excess), floats),
                                   a_scale * side[v], sum[i][v]);
        }
    }
    if (q->has_offsets) {
        load_offsets(s, q, b->sides, side);
        add_row(s, sum, a, (int)offsetof(rounded_block, sum) + 4 * part, side);
    }
}

CG_INLINE void add_rounded_block(const tile_shape *s, tile_sums sum, row_walk *a,
                                 const cg_quantised *q, block_walk *b) {
    if (s->halved) {
        add_rounded_part(s, sum, a, q, b, s->bits / 2, FIRST_HALF);
        b->sides += q->side_stride;
        add_rounded_part(s, sum, a, q, b, s->bits / 2, SECOND_HALF);
    } else {
        add_rounded_part(s, sum, a, q, b, s->bits, WHOLE_BLOCK);
    }
    advance_rows(a, block_bytes(s->bits));
}

#undef FIELD
#endif
