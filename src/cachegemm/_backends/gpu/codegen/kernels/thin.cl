// The product of a few rows and a matrix, which takes as long as reading the matrix does.
//
// Nothing of `b` is used twice, so it goes from global memory straight to registers. A work-group
// is LAYERS layers that share k, and each has work-items side by side that share the columns:
//
//               columns             A work-item takes every ACROSS-th chunk of columns, at every
//          +---+---+---+---+        LAYERS-th chunk of terms. Work-items are numbered along the
//        k | 0 | 1 | 0 | 1 |        fast axis of `b`, so that neighbours read neighbouring chunks.
//          | 2 | 3 | 2 | 3 |
//          | 0 | 1 | 0 | 1 |        At the end the layers are added up in local memory.
//          | 2 | 3 | 2 | 3 |
//          +---+---+---+---+
//
// The operands have any type and strides. X_IN_CHUNKS says that one has a type that `load_chunk`
// takes, and is aligned to 16 bytes along its fast axis. Where `b` is not, single elements take the
// place of chunks in the picture, so that one load of a warp is still dense. Quantised weights
// are expanded as they are loaded.

#define ACROSS (TILE_COLUMNS / ITEM_COLUMNS)
#define ITEMS (ACROSS * LAYERS)
#define ITEM_DEPTH (TILE_DEPTH / LAYERS)
#define LAYER_SUMS (TILE_ROWS * TILE_COLUMNS)
#define LAYER_PITCH (LAYER_SUMS + 1) // keeps neighbouring layers on different banks
#define DECLARE_LAYERS(name) LOCAL_ARRAY sum_t name[LAYERS * LAYER_PITCH]
#define MENDS_SUMS 0
// Whether one load takes a term of several rows of `a`, or of several columns of `b`.
#define A_ACROSS (A_IN_CHUNKS && !A_ALONG_K && TILE_ROWS >= CHUNK)
#define B_ACROSS (B_IN_CHUNKS && !B_ALONG_K)
// Whether neighbouring work-items take neighbouring terms, or columns, in place of chunks.
#define SINGLE_TERMS (B_ALONG_K && !B_IN_CHUNKS && !(A_IN_CHUNKS && A_ALONG_K))
#define SINGLE_COLUMNS (!B_ALONG_K && !B_IN_CHUNKS)
#define TERM_STEP (SINGLE_TERMS ? LAYERS : 1) // within a work-item's chunk of terms
#define SPAN (B_BITS ? ITEM_DEPTH : CHUNK)    // terms that follow each other; part of an octet

INLINE int own_layer(void) {
    const uint id = get_local_id(0) % ITEMS;
    return B_ALONG_K ? id % LAYERS : id / ACROSS;
}

INLINE int nth_term(int nth) {
    if (SINGLE_TERMS)
        return nth * LAYERS + own_layer();
    return (nth / SPAN * LAYERS + own_layer()) * SPAN + nth % SPAN;
}

INLINE int nth_column(int nth) {
    const uint id = get_local_id(0) % ITEMS, across = B_ALONG_K ? id / LAYERS : id % ACROSS;
    if (SINGLE_COLUMNS)
        return nth * ACROSS + across;
    return (nth / CHUNK * ACROSS + across) * CHUNK + nth % CHUNK;
}

#define NO_END (-1) // a constant, which rids whole steps of their tests

INLINE bool exists(int k, int end) {
    return end == NO_END || k < end;
}

// Loads CHUNK elements at once: of the sum's type, or halves or bytes under a sum of 32 bits.
INLINE Chunk load_chunk(Source data, int type, long index) {
    Chunk chunk;
#if SUM_TYPE == FLOAT32
    if (type == FLOAT16 || type == BFLOAT16) {
        const uint2 words = *(global const uint2 *)(data + 2 * index);
        EACH(i, CHUNK) {
            const ushort bits = (i < 2 ? words.x : words.y) >> i % 2 * 16;
            chunk.at[i] =
                type == FLOAT16 ? vload_half(0, (const half *)&bits) : as_float((uint)bits << 16);
        }
        return chunk;
    }
#elif IS_INTEGER(SUM_TYPE) && CHUNK == 4
    if (type == INT8 || type == UINT8) {
        const uint word = *(global const uint *)(data + index);
        EACH(i, CHUNK) {
            const uchar bits = word >> 8 * i;
            chunk.at[i] = type == INT8 ? (signed char)bits : bits;
        }
        return chunk;
    }
#endif
    chunk.whole = *(global const vector_t *)((global const sum_t *)data + index);
    return chunk;
}

// Loads a chunk of terms of one line from k on, with zeros from `end` on.
INLINE void load_terms(Source data, int type, bool at_once, long line, long stride, int k, int end,
                       sum_t *terms) {
    Chunk chunk = {0};
    if (at_once && exists(k, end))
        chunk = load_chunk(data, type, line + k);
    EACH(p, CHUNK) {
        const int own = k + p * TERM_STEP;
        terms[p] = 0;
        if (exists(own, end))
            terms[p] = at_once ? chunk.at[p] : load_sum(data, type, line + own * stride);
    }
}

// Where this work-item's lines start. Those past the edge repeat the last one, or the last chunk.
typedef struct {
    long rows[TILE_ROWS];
#if B_BITS
    Column columns[ITEM_COLUMNS];
#else
    long columns[ITEM_COLUMNS];
#endif
} Lines;

INLINE void add_term(const Job *job, run_t *run, sum_t of_a, sum_t of_b) {
    *run = extend(*run, conjugate_if(job->conjugate_a, of_a), conjugate_if(job->conjugate_b, of_b));
}

INLINE void sum_step(const Job *job, Source a, Source b, const Lines *lines, int start, int end,
                     run_t runs[TILE_ROWS][ITEM_COLUMNS]) {
    sum_t held[ITEM_COLUMNS][ITEM_DEPTH];
#if B_BITS
    EACH(j, ITEM_COLUMNS) {
        const int k = start + nth_term(0);
        float weights[SPAN] = {0};
        if (exists(k, end))
            load_weights(lines->columns[j], k, SPAN, weights);
        EACH(p, SPAN) held[j][p] = weight_as_sum(exists(k + p, end) ? weights[p] : 0);
    }
#elif B_ACROSS
    EACH(p, ITEM_DEPTH) EACH(j, ITEM_COLUMNS / CHUNK) {
        const int k = start + nth_term(p);
        Chunk chunk = {0};
        if (exists(k, end))
            chunk = load_chunk(b, B_TYPE, lines->columns[j * CHUNK] + k * job->b.row);
        EACH(c, CHUNK) held[j * CHUNK + c][p] = chunk.at[c];
    }
#else
    EACH(p, ITEM_DEPTH / CHUNK) EACH(j, ITEM_COLUMNS) {
        load_terms(b, B_TYPE, B_IN_CHUNKS, lines->columns[j], job->b.row,
                   start + nth_term(p * CHUNK), end, &held[j][p * CHUNK]);
    }
#endif
#if A_ACROSS
    EACH(p, ITEM_DEPTH) EACH(i, TILE_ROWS / CHUNK) {
        const int k = start + nth_term(p);
        Chunk chunk = {0};
        if (exists(k, end))
            chunk = load_chunk(a, A_TYPE, lines->rows[i * CHUNK] + k * job->a.column);
        EACH(c, CHUNK) EACH(j, ITEM_COLUMNS) {
            add_term(job, &runs[i * CHUNK + c][j], chunk.at[c], held[j][p]);
        }
    }
#else
    EACH(p, ITEM_DEPTH / CHUNK) EACH(i, TILE_ROWS) {
        sum_t terms[CHUNK];
        load_terms(a, A_TYPE, A_IN_CHUNKS && A_ALONG_K, lines->rows[i], job->a.column,
                   start + nth_term(p * CHUNK), end, terms);
        EACH(q, CHUNK) EACH(j, ITEM_COLUMNS) {
            add_term(job, &runs[i][j], terms[q], held[j][p * CHUNK + q]);
        }
    }
#endif
}

// Sums this work-item's terms from `start` to `end`, into its layer.
INLINE void sum_piece(const Job *job, Source a, Source b, Place corner, int start, int end,
                      local sum_t *layer) {
    const int last_row = (job->m - 1) & (A_ACROSS ? -CHUNK : -1);
    const int last_column = (job->n - 1) & (B_ACROSS ? -CHUNK : -1);
    Lines lines;
    run_t runs[TILE_ROWS][ITEM_COLUMNS];
    EACH(i, TILE_ROWS) {
        lines.rows[i] = index_of(job->a, corner.member, min(corner.row + i, last_row), 0);
        EACH(j, ITEM_COLUMNS) runs[i][j] = empty_run();
    }
    EACH(j, ITEM_COLUMNS) {
        const int column = min(corner.column + nth_column(j), last_column);
#if B_BITS
        lines.columns[j] = open_column(b, job->b, column);
#else
        lines.columns[j] = index_of(job->b, corner.member, 0, column);
#endif
    }
    ROLLED for (; start + TILE_DEPTH <= end; start += TILE_DEPTH) {
        sum_step(job, a, b, &lines, start, NO_END, runs);
    }
    if (start < end)
        sum_step(job, a, b, &lines, start, end, runs);
    EACH(i, TILE_ROWS) EACH(j, ITEM_COLUMNS) {
        layer[i * TILE_COLUMNS + nth_column(j)] = value_of(runs[i][j]);
    }
}

// Adds all layers into the first, half of them at a time.
INLINE void meet_layers(local sum_t *layers) {
    barrier(CLK_LOCAL_MEM_FENCE);
    ROLLED for (int half_count = LAYERS / 2; half_count > 0; half_count /= 2) {
        ROLLED for (uint i = get_local_id(0); i < half_count * LAYER_SUMS; i += ITEMS) {
            local sum_t *own = layers + i / LAYER_SUMS * LAYER_PITCH + i % LAYER_SUMS;
            *own += own[half_count * LAYER_PITCH];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}

INLINE Chunk total_of(local const sum_t *first) {
    Chunk total;
    EACH(c, CHUNK) total.at[c] = first[c];
    return total;
}
