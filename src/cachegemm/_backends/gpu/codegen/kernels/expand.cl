// Expands a block of quantised weights, for the kernels that cannot read them as they are.
//
// The target has TARGET_TYPE: the sum's type, or a half type. Its lines are the block's columns,
// and have room for whole octets. A work-item takes the same octet of a few bricks, in two lines.
// With GATHERS, `indices` has each line's column.

#define BRICKS 4

#ifdef A_TYPE // integers.cl has come before, whose conversion takes a fifth of the instructions
typedef uint4 Octet;

INLINE void load_octet(Column column, uint k, Octet *octet) {
    uint words[OCTET_WORDS];
    EACH(i, OCTET_WORDS) words[i] = ((global const uint *)octet_at(column, k))[i];
    *octet = rounded_octet(words, load_sides(column, k));
}

INLINE void store_octet(Target target, long index, const Octet *octet) {
    *(global uint4 *)(target + 2 * index) = *octet;
}
#else
typedef struct {
    float weights[8];
} Octet;

INLINE void load_octet(Column column, uint k, Octet *octet) {
    load_weights(column, k, 8, octet->weights);
}

INLINE void store_octet(Target target, long index, const Octet *octet) {
    const float *weights = octet->weights;
#if TARGET_TYPE == FLOAT16 || TARGET_TYPE == BFLOAT16
    uint pairs[4] = {0, 0, 0, 0};
    EACH(i, 8) {
        const uint bits =
            TARGET_TYPE == FLOAT16 ? half_bits(weights[i]) : bfloat16_bits(weights[i]);
        pairs[i / 2] |= bits << i % 2 * 16;
    }
    *(global uint4 *)(target + 2 * index) = MAKE(uint4)(pairs[0], pairs[1], pairs[2], pairs[3]);
#else
    EACH(i, 8 / CHUNK) {
        Chunk chunk;
        EACH(c, CHUNK) chunk.at[c] = weight_as_sum(weights[i * CHUNK + c]);
        ((global vector_t *)((global sum_t *)target + index))[i] = chunk.whole;
    }
#endif
}
#endif

kernel void expand(PARAMETERS TwoViews job, Source source, Target target,
                   global const long *indices) {
    AWAIT_EARLIER_KERNELS;
    // Each 64 work-items take a panel's bricks, and each eight of them fill a stretch of two lines.
    const uint id = get_global_id(0), depth = BRICKS * BRICK_DEPTH;
    const uint stretches = (job.terms + depth - 1) / depth, top = id / 64 % stretches * depth;
    const int left = id / 64 / stretches * PANEL_COLUMNS + id / 8 % 8 * 2, first = top + id % 8 * 8;
    if (left >= job.columns || first >= job.terms)
        return;
    Octet octets[2][BRICKS];
    EACH(j, 2) {
        const int line = min(left + j, job.columns - 1);
        Column column = open_column(source, job.from, GATHERS ? indices[line] : line);
        skip_terms(&column, top, false);
        EACH(i, BRICKS) {
            const uint own = first + i * BRICK_DEPTH < job.terms ? i * BRICK_DEPTH : 0;
            load_octet(column, own + id % 8 * 8, &octets[j][i]);
        }
    }
    EACH(j, 2) EACH(i, BRICKS) {
        if (left + j < job.columns && first + i * BRICK_DEPTH < job.terms)
            store_octet(target,
                        job.to.offset + (left + j) * job.to.column + first + i * BRICK_DEPTH,
                        &octets[j][i]);
    }
}
