// The portable product: a work-group stages panels of both operands in local memory, and each
// work-item sums ITEM_ROWS x ITEM_COLUMNS elements of the tile in registers.
//
//                         +-----------------+  TILE_DEPTH   While one pair of panels is multiplied,
//                         |   b's panel     |               the next is on its way from global
//                         +-----------------+               memory into the other pair.
//                +-----+  +-----------------+
//                | a's |  | ##      ##      |               A work-item's elements (##) are squares
//      TILE_ROWS |panel|  |                 |               of CHUNK x CHUNK, spread over the tile
//                |     |  | ##      ##      |               so that neighbours read neighbouring
//                +-----+  +-----------------+               chunks of a panel.
//                            TILE_COLUMNS
//
// A panel is stored as [k][outer], where "outer" is a's row or b's column. Every size is a power
// of two. For each operand, X_TYPE is its type, X_ALONG_K says that k is its fast axis, and
// X_IN_CHUNKS that it has the sum's type and can be read in aligned chunks along that axis.

#define ITEMS_DOWN (TILE_ROWS / ITEM_ROWS)
#define ITEMS_ACROSS (TILE_COLUMNS / ITEM_COLUMNS)
#define ITEMS (ITEMS_DOWN * ITEMS_ACROSS)
#define ROW_CHUNKS (ITEM_COLUMNS / CHUNK)
#define PITCH(outer) ((outer) + CHUNK) // spreads a transposing store over the banks
#define PANEL_CHUNKS(outer) (TILE_DEPTH * PITCH(outer) / CHUNK)
#define LOADS(outer) (((outer) * TILE_DEPTH / CHUNK + ITEMS - 1) / ITEMS)

// One operand, as this work-group sees it. The first five fields are constants.
typedef struct {
    int type, along_k, in_chunks, outer, item_outer;
    bool conjugate;
    Source data;
    long origin, outer_stride, k_stride; // `origin` is the panel's first line, at k = 0
    int last;                            // the last line that exists, counted from there
    int position;                        // this work-item's first chunk in a row of the panel
} Side;

typedef struct {
    int outer, k;
} Spot;

INLINE Spot spot_of(const Side *side, uint chunk) {
    if (side->along_k) // two neighbours share 32 bytes of a line, the unit that memory moves
        return (Spot){chunk / 2 % side->outer, (chunk % 2 + chunk / (2 * side->outer) * 2) * CHUNK};
    const uint per_row = side->outer / CHUNK;
    return (Spot){chunk % per_row * CHUNK, chunk / per_row};
}

// Where in the panel this work-item's nth load starts. The sum lets the compiler see that loads
// lie a constant distance apart.
INLINE Spot nth_spot(const Side *side, int nth) {
    const Spot own = spot_of(side, get_local_id(0) % ITEMS), offset = spot_of(side, nth * ITEMS);
    return (Spot){own.outer + offset.outer, own.k + offset.k};
}

INLINE bool has_load(const Side *side, int nth) {
    return get_local_id(0) % ITEMS + nth * ITEMS < side->outer * TILE_DEPTH / CHUNK;
}

// Lines past the edge repeat the last one; they only feed elements that are never stored.
INLINE sum_t element(const Side *side, int outer, int k) {
    const long line = side->origin + min(outer, side->last) * side->outer_stride;
    return load_sum(side->data, side->type, line + k * side->k_stride);
}

// A chunk on its way from global to local memory, and where the next one comes from.
typedef struct {
    Chunk held;
    global const sum_t *next;
} Load;

INLINE void aim(const Side *side, int nth, int start, Load *load) {
    const Spot spot = nth_spot(side, nth);
    const int outer = min(spot.outer, side->along_k ? side->last : side->last & -CHUNK);
    load->next = (global const sum_t *)side->data + side->origin + outer * side->outer_stride +
                 (start + spot.k) * side->k_stride;
}

INLINE void fetch(const Side *side, int nth, int start, Load *load) {
    if (!has_load(side, nth))
        return;
    if (side->in_chunks) {
        load->held.whole = *(global const vector_t *)load->next;
        load->next += TILE_DEPTH * (side->along_k ? 1 : side->k_stride);
        return;
    }
    const Spot spot = nth_spot(side, nth);
    UNROLL for (int i = 0; i < CHUNK; i++) {
        load->held.at[i] = element(side, spot.outer + (side->along_k ? 0 : i),
                                   start + spot.k + (side->along_k ? i : 0));
    }
}

INLINE void stash(const Side *side, int nth, const Load *load, local vector_t *panel) {
    if (!has_load(side, nth))
        return;
    const Spot spot = nth_spot(side, nth);
    local sum_t *first = (local sum_t *)panel + spot.k * PITCH(side->outer) + spot.outer;
    Chunk chunk;
    UNROLL for (int i = 0; i < CHUNK; i++) {
        chunk.at[i] = conjugate_if(side->conjugate, load->held.at[i]);
        if (side->along_k)
            first[i * PITCH(side->outer)] = chunk.at[i];
    }
    if (!side->along_k)
        *(local vector_t *)first = chunk.whole;
}

// Stages the last, short step of k, element by element.
INLINE void stage_remainder(const Side *side, int start, int depth, local vector_t *panel) {
    for (int i = get_local_id(0); i < depth * side->outer; i += ITEMS) {
        const int outer = i % side->outer, k = i / side->outer;
        ((local sum_t *)panel)[k * PITCH(side->outer) + outer] =
            conjugate_if(side->conjugate, element(side, outer, start + k));
    }
}

// A work-item's nth row or column, counted from the tile's corner.
INLINE int line_of(const Side *side, int nth) {
    return (nth / CHUNK * (side->outer / side->item_outer) + side->position) * CHUNK + nth % CHUNK;
}

// The values of both panels, at one k, that a work-item multiplies.
typedef struct {
    Chunk a[ITEM_ROWS / CHUNK], b[ROW_CHUNKS];
} Fragments;

INLINE vector_t nth_chunk(const Side *side, local const vector_t *panel, int k, int nth) {
    return panel[k * (PITCH(side->outer) / CHUNK) + nth * (side->outer / side->item_outer) +
                 side->position];
}

#define B_PANEL PANEL_CHUNKS(TILE_ROWS)
#define PAIR_CHUNKS (B_PANEL + PANEL_CHUNKS(TILE_COLUMNS))

// All that a work-item holds while it sums one piece.
typedef struct {
    Side a, b;
    Place corner;
    Load a_loads[LOADS(TILE_ROWS)], b_loads[LOADS(TILE_COLUMNS)];
    run_t runs[ITEM_ROWS][ITEM_COLUMNS];
    Chunk totals[ITEM_ROWS][ROW_CHUNKS]; // in use with REPRODUCIBLE only
} Item;

#define EACH_LOAD(nth, outer) UNROLL for (int nth = 0; nth < LOADS(outer); nth++)
#define EACH_CHUNK(i, j)                                                                           \
    UNROLL for (int i = 0; i < ITEM_ROWS; i++) UNROLL for (int j = 0; j < ROW_CHUNKS; j++)

INLINE void read_fragments(const Item *item, local const vector_t *pair, int k, Fragments *into) {
    UNROLL for (int i = 0; i < ITEM_ROWS / CHUNK; i++) {
        into->a[i].whole = nth_chunk(&item->a, pair, k, i);
    }
    UNROLL for (int j = 0; j < ROW_CHUNKS; j++) {
        into->b[j].whole = nth_chunk(&item->b, pair + B_PANEL, k, j);
    }
}

INLINE void fetch_pair(Item *item, int start) {
    EACH_LOAD(nth, TILE_ROWS) fetch(&item->a, nth, start, &item->a_loads[nth]);
    EACH_LOAD(nth, TILE_COLUMNS) fetch(&item->b, nth, start, &item->b_loads[nth]);
}

INLINE void stash_pair(const Item *item, local vector_t *pair) {
    EACH_LOAD(nth, TILE_ROWS) stash(&item->a, nth, &item->a_loads[nth], pair);
    EACH_LOAD(nth, TILE_COLUMNS) stash(&item->b, nth, &item->b_loads[nth], pair + B_PANEL);
}

INLINE void multiply(Item *item, const Fragments *from) {
    UNROLL for (int i = 0; i < ITEM_ROWS; i++) {
        UNROLL for (int turn = 0; turn < ITEM_COLUMNS; turn++) {
            // To and fro, so that each FMA shares a register with the one before.
            const int j = i % 2 ? ITEM_COLUMNS - 1 - turn : turn;
            item->runs[i][j] = extend(item->runs[i][j], from->a[i / CHUNK].at[i % CHUNK],
                                      from->b[j / CHUNK].at[j % CHUNK]);
        }
    }
}

INLINE Place place_of(const Item *item, int i, int j) {
    return moved(item->corner, line_of(&item->a, i), line_of(&item->b, j * CHUNK));
}

// Returns the sums of a chunk's runs, and starts new ones.
INLINE Chunk take_runs(Item *item, int i, int j) {
    Chunk sums;
    UNROLL for (int c = 0; c < CHUNK; c++) {
        sums.at[c] = value_of(item->runs[i][j * CHUNK + c]);
        item->runs[i][j * CHUNK + c] = empty_run();
    }
    return sums;
}

INLINE void end_run(const Epilogue *e, Item *item) {
    EACH_CHUNK(i, j) {
        const Chunk sums = take_runs(item, i, j);
        fold_runs(e, place_of(item, i, j), &item->totals[i][j], &sums);
    }
}

// Sums the full steps from `start` on, and returns where they end.
INLINE int sum_steps(const Epilogue *e, Item *item, int start, int end, local vector_t *pair,
                     local vector_t *other) {
    Fragments fragments[2];
    EACH_LOAD(nth, TILE_ROWS) aim(&item->a, nth, start, &item->a_loads[nth]);
    EACH_LOAD(nth, TILE_COLUMNS) aim(&item->b, nth, start, &item->b_loads[nth]);
    if (start + TILE_DEPTH <= end) {
        fetch_pair(item, start);
        stash_pair(item, pair);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    read_fragments(item, pair, 0, &fragments[0]);
    ROLLED while (start + TILE_DEPTH <= end) {
        start += TILE_DEPTH;
        if (start + TILE_DEPTH <= end)
            fetch_pair(item, start);
        // Fragments are read one k ahead, so the last k's FMAs cover the change of panels.
        UNROLL for (int k = 1; k < TILE_DEPTH; k++) {
            read_fragments(item, pair, k, &fragments[k % 2]);
            multiply(item, &fragments[(k - 1) % 2]);
        }
        stash_pair(item, other);
        barrier(CLK_LOCAL_MEM_FENCE);
        local vector_t *const used = pair;
        pair = other, other = used;
        read_fragments(item, pair, 0, &fragments[0]);
        multiply(item, &fragments[1]);
        if (REPRODUCIBLE && start % RUN == 0 && start < end)
            end_run(e, item);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return start;
}

INLINE void sum_remainder(Item *item, int start, int depth, local vector_t *pair) {
    stage_remainder(&item->a, start, depth, pair);
    stage_remainder(&item->b, start, depth, pair + B_PANEL);
    barrier(CLK_LOCAL_MEM_FENCE);
    ROLLED for (int k = 0; k < depth; k++) {
        Fragments fragments;
        read_fragments(item, pair, k, &fragments);
        multiply(item, &fragments);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void start_item(Item *item, const Job *job, Source a, Source b, Place corner) {
    // Consecutive work-items zigzag through strips eight wide: the order in which a warp's reads
    // of both panels take the fewest cycles.
    const uint id = get_local_id(0) % ITEMS, width = ITEMS_ACROSS < 8 ? ITEMS_ACROSS : 8;
    const int down = id % 2 + id / (2 * width) % (ITEMS_DOWN / 2) * 2;
    const int across = id / 2 % width + id / (width * ITEMS_DOWN) * width;
    item->a = (Side){A_TYPE,
                     A_ALONG_K,
                     A_IN_CHUNKS,
                     TILE_ROWS,
                     ITEM_ROWS,
                     job->conjugate_a,
                     a,
                     index_of(job->a, corner.member, corner.row, 0),
                     job->a.row,
                     job->a.column,
                     job->m - 1 - corner.row,
                     down};
    item->b = (Side){B_TYPE,
                     B_ALONG_K,
                     B_IN_CHUNKS,
                     TILE_COLUMNS,
                     ITEM_COLUMNS,
                     job->conjugate_b,
                     b,
                     index_of(job->b, corner.member, 0, corner.column),
                     job->b.column,
                     job->b.row,
                     job->n - 1 - corner.column,
                     across};
    item->corner = corner;
    UNROLL for (int i = 0; i < ITEM_ROWS; i++) {
        UNROLL for (int j = 0; j < ITEM_COLUMNS; j++) item->runs[i][j] = empty_run();
    }
}

// The epilogue is too long to unroll, so it works on a copy of the sums that may lie in memory.
INLINE void deliver(const Epilogue *e, Item *item, int slot) {
    if (slot != NO_SLOT) {
        EACH_CHUNK(i, j) {
            const Chunk sums = take_runs(item, i, j);
            fill_slot(e, slot, line_of(&item->a, i), line_of(&item->b, j * CHUNK), &sums);
        }
        return;
    }
    Chunk copy[ITEM_ROWS][ROW_CHUNKS];
    if (REPRODUCIBLE)
        end_run(e, item);
    EACH_CHUNK(i, j) copy[i][j] = REPRODUCIBLE ? item->totals[i][j] : take_runs(item, i, j);
    ROLLED for (int i = 0; i < ITEM_ROWS; i++) {
        UNROLL for (int j = 0; j < ROW_CHUNKS; j++) {
            if (REPRODUCIBLE)
                close_totals(e, place_of(item, i, j), &copy[i][j]);
            else
                finish(e, place_of(item, i, j), &copy[i][j]);
        }
    }
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void product(JOB_ARGUMENTS) {
    local vector_t pairs[2 * PAIR_CHUNKS];
    const Epilogue e = EPILOGUE;
    Piece piece = first_piece(job.schedule, get_group_id(0));
    if (is_gated_off(&job, verdict))
        piece.left = 0;
    ROLLED for (; piece.left > 0; piece = next_piece(job.schedule, piece)) {
        Item item;
        start_item(&item, &job, a, b, corner_of(job.schedule, piece.tile));
        if (REPRODUCIBLE)
            EACH_CHUNK(i, j) open_totals(&e, place_of(&item, i, j), &item.totals[i][j]);
        const int end = end_of(piece, job.k);
        const int reached =
            sum_steps(&e, &item, piece.first * TILE_DEPTH, end, pairs, pairs + PAIR_CHUNKS);
        sum_remainder(&item, reached, end - reached, pairs);
        deliver(&e, &item, piece.slot);
    }
}
