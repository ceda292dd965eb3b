// The layers of a thin product on tensor cores: half-type rows times quantised weights, or bytes.
//
// Here a warp takes the place of thin.cl's work-item. It has ITEM_COLUMNS columns and every
// LAYERS-th brick of k, and loads both operands straight into registers, STAGES bricks at a time.
// The weights are the instruction's larger operand, so that rows come in eights. The order of terms
// within a block does not matter, so each lane takes those that it can load in one piece.
//
// No weight is rounded. The tensor cores multiply by the integers, and a group's sum is then
// scaled. An offset could cancel most of that sum. So the integers count from the one whose weight
// is nearest to zero, and that weight, times the sum of the row, is added.

#define ACROSS (TILE_COLUMNS / ITEM_COLUMNS)
#define ITEMS (32 * ACROSS * LAYERS)
#define ROW_BLOCKS (TILE_ROWS / 8)
#define PANELS (ITEM_COLUMNS / 16)
#define LAYER_DEPTH (TILE_DEPTH / LAYERS)
#define LAYER_PITCH (TILE_ROWS * TILE_COLUMNS)
#define DECLARE_LAYERS(name) LARGE_LOCAL_ARRAY(name, LAYERS * LAYER_PITCH * sizeof(sum_t))
#define MENDS_SUMS (B_BITS > 0)
#define BLOCK_STEP (B_BITS ? 32 : 8) // from a lane's terms in one block to those in the other

INLINE int own_layer(void) {
    return get_local_id(0) % ITEMS / 32 / ACROSS;
}

// This lane's first column of a panel, and its first term in a block, counted from the brick.
INLINE int own_column(int panel) {
    return get_local_id(0) / 32 % ACROSS * ITEM_COLUMNS + panel * 16 + get_local_id(0) % 32 / 4 * 2;
}
INLINE int own_term(int block) {
    const int word = get_local_id(0) % 4;
    return word * (B_BITS ? 8 : 16) + block * BLOCK_STEP;
}

INLINE void fetch_words(uint *words, int count, Source from) {
    LOAD_WORDS("ld.global.L2::128B", words, count, "l"(from));
}

// The integers pass L1 by, which is left to `a`.
INLINE void stream_words(uint *words, Source from) {
    LOAD_WORDS("ld.global.L1::no_allocate.L2::128B", words, 4, "l"(from));
}

// Adds 16 columns times 8 rows to a lane's sums: rows 2 w and 2 w + 1 of one column, then the
// other.
INLINE void multiply_pairs(float *sums, const uint *left, const uint *right, const uint *of_a) {
    __asm__(MMA " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(left[0]), "r"(right[0]), "r"(left[1]), "r"(right[1]), "r"(of_a[0]), "r"(of_a[1]));
}

// A lane's share of the sums of one panel, and of one brick of `a`.
typedef struct {
    float at[ROW_BLOCKS][4];
} Sums;
typedef struct {
    uint at[2][ROW_BLOCKS][4];
} Rows;

#if B_BITS
#define SIDES_WORDS (2 * SIDES_BYTES / 4) // of a pair of columns
// Sets of sides in a brick. Where a block has two, half of the lanes sit out each.
#define SETS (BRICK_SHARES_SIDES ? 1 : BLOCK_SHARES_SIDES ? 2 : 4)

typedef Column Columns;
typedef struct {
    uint octets[4 * OCTET_WORDS]; // by block, and then by column
    uint sides[SETS][SIDES_WORDS];
} Integers;

INLINE Columns open_columns(const Job *job, Source b, Place first, int k) {
    Column column = open_column(b, job->b, min(first.column, (job->n - 1) & -2));
    column.octets += own_term(0) * 2;
    skip_terms(&column, k, false);
    return column;
}

INLINE void fetch_integers(Integers *into, Columns *columns, int terms) {
    EACH(i, OCTET_WORDS) {
        stream_words(into->octets + 4 * i, columns->octets + i * (BRICK_BYTES / 2));
    }
    EACH(i, SETS) {
        fetch_words(into->sides[i], SIDES_WORDS, sides_at(*columns, i * (BRICK_DEPTH / SETS)));
    }
    skip_terms(columns, TILE_DEPTH, true);
}

INLINE void multiply_panel(Sums *sums, const Integers *integers, const Rows *of_a) {
    EACH(set, SETS) {
        float runs[ROW_BLOCKS][4] = {{0}}, row_sums[ROW_BLOCKS][4] = {{0}};
        Sides sides[2];
        uint biases[2];
        EACH(j, 2) {
            sides[j] = sides_in(integers->sides[set], j);
            biases[j] = pair_bias(B_ZERO);
            if (B_HAS_OFFSETS) {
                float steps; // a rough quotient will do, and fmax drops the NaN of 0 / 0
                __asm__("div.full.f32 %0, %1, %2;"
                        : "=f"(steps)
                        : "f"(sides[j].offset), "f"(sides[j].scale));
                const float zero = fmin(fmax(B_ZERO - steps, 0.0f), (1 << B_BITS) - 1.0f) + 0x1p23f;
                biases[j] = pair_bias(as_uint(zero) & 255);
                sides[j].offset = fma(sides[j].scale, zero - (0x1p23f + B_ZERO), sides[j].offset);
            }
        }
        const bool sits_out = SETS == 4 && get_local_id(0) / 2 % 2 != set % 2;
        EACH(turn, SETS == 1 ? 4 : 2) {
            const int block = SETS == 1 ? turn / 2 : set * 2 / SETS, first = turn % 2 * 2;
            uint pairs[2][2], ones[2];
            ones[0] = ones[1] = PAIR_OF_ONES;
            EACH(j, 2) EACH(p, 2) {
                pairs[j][p] = integer_pair(integers->octets + (2 * block + j) * OCTET_WORDS,
                                           first + p, biases[j], B_ZERO == 128 && !B_HAS_OFFSETS);
            }
            EACH(i, ROW_BLOCKS) {
                const uint own[2] = {sits_out ? 0 : of_a->at[block][i][first],
                                     sits_out ? 0 : of_a->at[block][i][first + 1]};
                multiply_pairs(runs[i], pairs[0], pairs[1], own);
                if (B_HAS_OFFSETS)
                    multiply_pairs(row_sums[i], ones, ones, own);
            }
        }
        EACH(i, ROW_BLOCKS) EACH(c, 4) {
            sums->at[i][c] = fma(sides[c / 2].scale, runs[i][c], sums->at[i][c]);
            if (B_HAS_OFFSETS)
                sums->at[i][c] = fma(sides[c / 2].offset, row_sums[i][c % 2], sums->at[i][c]);
        }
    }
}

// A sum of integers can overflow where that of the weights does not, and an infinity can meet a
// zero that is no weight. So what is not finite is summed again, term by term.
INLINE sum_t mended(sum_t sum, const Job *job, Source a, Source b, Place place, int start,
                    int end) {
    if (isfinite(sum) || place.row >= job->m || place.column >= job->n)
        return sum;
    const Column column = open_column(b, job->b, place.column);
    sum = 0;
    ROLLED for (int k = start; k < end && !isnan(sum); k++) {
        float weight;
        load_weights(column, k, 1, &weight);
        sum = fma(load_sum(a, A_TYPE, index_of(job->a, place.member, place.row, k)), weight, sum);
    }
    return sum;
}
#else
typedef struct {
    Source at[2];
} Columns;
typedef struct {
    uint octets[2][4]; // by column, and then by block
} Integers;

INLINE Columns open_columns(const Job *job, Source b, Place first, int k) {
    Columns columns;
    EACH(j, 2) {
        columns.at[j] = b + k + own_term(0) +
                        index_of(job->b, first.member, 0, min(first.column + j, job->n - 1));
    }
    return columns;
}

INLINE void fetch_integers(Integers *into, Columns *columns, int terms) {
    EACH(j, 2) {
        if (own_term(0) < terms)
            stream_words(into->octets[j], columns->at[j]);
        columns->at[j] += TILE_DEPTH;
    }
}

INLINE void multiply_panel(Sums *sums, const Integers *integers, const Rows *of_a) {
    EACH(block, 2) {
        const uint4 left = integer_octet(integers->octets[0] + 2 * block);
        const uint4 right = integer_octet(integers->octets[1] + 2 * block);
        const uint pairs[2][4] = {{left.x, left.y, left.z, left.w},
                                  {right.x, right.y, right.z, right.w}};
        EACH(p, 2) EACH(i, ROW_BLOCKS) {
            multiply_pairs(sums->at[i], pairs[0] + 2 * p, pairs[1] + 2 * p,
                           of_a->at[block][i] + 2 * p);
        }
    }
}
#endif

// Where this lane's lines go on. Those past the edge repeat the last ones.
typedef struct {
    Source rows[ROW_BLOCKS];
    Columns columns[PANELS];
} Lines;

// A lane's share of one brick of both operands.
typedef struct {
    Rows of_a;
    Integers of_b[PANELS];
} Stage;

// Takes the next brick, which has so many terms.
INLINE void fetch_stage(Stage *stage, Lines *lines, int terms) {
    EACH(j, PANELS) fetch_integers(&stage->of_b[j], &lines->columns[j], terms);
    EACH(i, ROW_BLOCKS) {
        EACH(block, 2) {
            if (own_term(block) < terms)
                fetch_words(stage->of_a.at[block][i], 4, lines->rows[i] + 2 * block * BLOCK_STEP);
        }
        lines->rows[i] += 2 * TILE_DEPTH;
    }
}

// Zeroes the terms of `a` that a last, short brick lacks.
INLINE void clear_rest(Stage *stage, int terms) {
    EACH(block, 2) EACH(p, 4) {
        const int left = terms - own_term(block) - 2 * p;
        EACH(i, ROW_BLOCKS) stage->of_a.at[block][i][p] &= left > 1 ? ~0u : left > 0 ? 0xffff : 0;
    }
}

INLINE void multiply_stage(Sums *sums, const Stage *stage) {
    EACH(j, PANELS) multiply_panel(&sums[j], &stage->of_b[j], &stage->of_a);
}

// Within straight code, the assembler moves each load to its use, and the loads then wait for each
// other. It moves none past this branch, which is never taken.
INLINE void keep_loads_above(const Job *job) {
    if (job->k < 0)
        __asm__ volatile("membar.gl;" ::: "memory");
}

INLINE Lines open_lines(const Job *job, Source a, Source b, Place corner, int k) {
    Lines lines;
    EACH(i, ROW_BLOCKS) {
        const int row = min(corner.row + 8 * i + (int)get_local_id(0) % 32 / 4, job->m - 1);
        lines.rows[i] = a + 2 * (index_of(job->a, corner.member, row, 0) + k + own_term(0));
    }
    EACH(j, PANELS) lines.columns[j] = open_columns(job, b, moved(corner, 0, own_column(j)), k);
    return lines;
}

// Sums this warp's terms from `start` to `end`, into its layer.
INLINE void sum_piece(const Job *job, Source a, Source b, Place corner, int start, int end,
                      local sum_t *layer) {
    const int lane = get_local_id(0) % 32, k = start + own_layer() * LAYER_DEPTH;
    int bricks = (end - k + TILE_DEPTH - LAYER_DEPTH) / TILE_DEPTH; // that are whole
    const int rest = end - k - bricks * TILE_DEPTH;
    Sums sums[PANELS] = {0};
    if (rest > 0) { // first, so that no register has to keep it through the loop
        Lines last = open_lines(job, a, b, corner, end - rest);
        Stage stage = {0};
        fetch_stage(&stage, &last, rest);
        clear_rest(&stage, rest);
        multiply_stage(sums, &stage);
    }
    Lines lines = open_lines(job, a, b, corner, k);
    // A ring of stages would gain nothing: the assembler makes a use wait for all loads before it.
    ROLLED for (; bricks > 0; bricks -= STAGES) {
        Stage stages[STAGES];
        EACH(s, STAGES) if (s < bricks) fetch_stage(&stages[s], &lines, LAYER_DEPTH);
        if (STAGES == 1)
            keep_loads_above(job);
        EACH(s, STAGES) if (s < bricks) multiply_stage(sums, &stages[s]);
    }
    EACH(j, PANELS) EACH(i, ROW_BLOCKS) EACH(c, 4) {
        layer[(8 * i + lane % 4 * 2 + c % 2) * TILE_COLUMNS + own_column(j) + c / 2] =
            sums[j].at[i][c];
    }
}

// Adds up the layers' sums for a chunk of the tile.
INLINE Chunk total_of(local const sum_t *first) {
    Chunk total = {*(local const vector_t *)first};
    EACH(layer, LAYERS - 1) {
        total.whole = total.whole + *(local const vector_t *)(first + (layer + 1) * LAYER_PITCH);
    }
    return total;
}

INLINE void meet_layers(local sum_t *layers) {
    barrier(CLK_LOCAL_MEM_FENCE);
}
