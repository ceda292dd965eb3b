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
#define ITEM_CHUNKS (ITEM_COLUMNS / CHUNK)
#define PITCH(outer) ((outer) + CHUNK)          // spreads a transposing store over the banks
#define B_PANEL (TILE_DEPTH * PITCH(TILE_ROWS)) // where it starts in a pair
#define PAIR (B_PANEL + TILE_DEPTH * PITCH(TILE_COLUMNS))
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
        return MAKE(Spot){chunk / 2 % side->outer,
                          (chunk % 2 + chunk / (2 * side->outer) * 2) * CHUNK};
    const uint per_row = side->outer / CHUNK;
    return MAKE(Spot){chunk % per_row * CHUNK, chunk / per_row};
}

// Where in the panel this work-item's nth load starts. The sum lets the compiler see that loads
// lie a constant distance apart.
INLINE Spot nth_spot(const Side *side, int nth) {
    const Spot own = spot_of(side, get_local_id(0) % ITEMS), offset = spot_of(side, nth * ITEMS);
    return MAKE(Spot){own.outer + offset.outer, own.k + offset.k};
}

INLINE int offset_of(const Side *side, Spot spot) {
    return spot.k * PITCH(side->outer) + spot.outer;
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

INLINE void stash(const Side *side, int nth, const Load *load, local sum_t *own) {
    if (!has_load(side, nth))
        return;
    local sum_t *first = own + offset_of(side, spot_of(side, nth * ITEMS));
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
INLINE void stage_remainder(const Side *side, int start, int depth, local sum_t *panel) {
    for (int i = get_local_id(0); i < depth * side->outer; i += ITEMS) {
        const int outer = i % side->outer, k = i / side->outer;
        panel[offset_of(side, MAKE(Spot){outer, k})] =
            conjugate_if(side->conjugate, element(side, outer, start + k));
    }
}

// A work-item's nth row or column, counted from the tile's corner.
INLINE int line_of(const Side *side, int nth) {
    return (nth / CHUNK * (side->outer / side->item_outer) + side->position) * CHUNK + nth % CHUNK;
}

// The values of both panels, at one k, that a work-item multiplies.
typedef struct {
    Chunk a[ITEM_ROWS / CHUNK], b[ITEM_CHUNKS];
} Fragments;

INLINE vector_t nth_chunk(const Side *side, local const sum_t *own, int k, int nth) {
    const Spot spot = {nth * (side->outer / side->item_outer) * CHUNK, k};
    return *(local const vector_t *)(own + offset_of(side, spot));
}

// A work-item's own first element in each panel of a pair. All its others lie at constant offsets.
typedef struct {
    local sum_t *a, *b;
} Cursor;

INLINE Cursor shifted(Cursor cursor, int by) {
    return MAKE(Cursor){cursor.a + by, cursor.b + by};
}

// All that a work-item holds while it sums one piece.
typedef struct {
    Side a, b;
    Place corner;
    Cursor reads, writes; // in one pair and the other, which change roles after each step
    int to_other;
    Load a_loads[LOADS(TILE_ROWS)], b_loads[LOADS(TILE_COLUMNS)];
    run_t runs[ITEM_ROWS][ITEM_COLUMNS];
} Item;

// A work-item's totals. With REPRODUCIBLE they last from run to run. One visit to memory in a run
// costs less than the registers that a compiler would otherwise try to find for them.
#if REPRODUCIBLE
typedef volatile vector_t Totals[ITEM_ROWS][ITEM_CHUNKS];
#else
typedef vector_t Totals[ITEM_ROWS][ITEM_CHUNKS];
#endif

#define EACH_LOAD(nth, outer) UNROLL for (int nth = 0; nth < LOADS(outer); nth++)
#define EACH_CHUNK(i, j)                                                                           \
    UNROLL for (int i = 0; i < ITEM_ROWS; i++) UNROLL for (int j = 0; j < ITEM_CHUNKS; j++)

INLINE void read_fragments(const Item *item, int k, Fragments *into) {
    UNROLL for (int i = 0; i < ITEM_ROWS / CHUNK; i++) {
        into->a[i].whole = nth_chunk(&item->a, item->reads.a, k, i);
    }
    UNROLL for (int j = 0; j < ITEM_CHUNKS; j++) {
        into->b[j].whole = nth_chunk(&item->b, item->reads.b, k, j);
    }
}

INLINE void fetch_pair(Item *item, int start) {
    EACH_LOAD(nth, TILE_ROWS) fetch(&item->a, nth, start, &item->a_loads[nth]);
    EACH_LOAD(nth, TILE_COLUMNS) fetch(&item->b, nth, start, &item->b_loads[nth]);
}

// Stores the step that was fetched, goes on to read from that pair, and fetches the step at `next`.
// Compilers would put a fetch off until its values are needed, but not past a barrier.
INLINE void turn_pairs(Item *item, int next, int end) {
    EACH_LOAD(nth, TILE_ROWS) stash(&item->a, nth, &item->a_loads[nth], item->writes.a);
    EACH_LOAD(nth, TILE_COLUMNS) stash(&item->b, nth, &item->b_loads[nth], item->writes.b);
    if (next < end)
        fetch_pair(item, next);
    barrier(CLK_LOCAL_MEM_FENCE);
    item->reads = shifted(item->reads, item->to_other);
    item->writes = shifted(item->writes, -item->to_other);
    item->to_other = -item->to_other;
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

INLINE void start_totals(const Epilogue *e, const Item *item, Totals totals) {
    ROLLED for (int i = 0; i < ITEM_ROWS; i++) {
        UNROLL for (int j = 0; j < ITEM_CHUNKS; j++) {
            Chunk opened;
            open_totals(e, place_of(item, i, j), &opened);
            totals[i][j] = swapped(opened.whole);
        }
    }
}

INLINE void end_run(const Epilogue *e, Item *item, Totals totals) {
    EACH_CHUNK(i, j) {
        const Chunk sums = take_runs(item, i, j);
        Chunk total = {swapped(totals[i][j])};
        fold_runs(e, place_of(item, i, j), &total, &sums);
        totals[i][j] = swapped(total.whole);
    }
}

// Sums the steps from `start` to `stop`, and fetches up to `end`. The first is already staged.
INLINE void sum_steps(Item *item, int start, int stop, int end) {
    // Fragments are read one k ahead, so that each step's last FMAs fall after the barrier, and
    // cover the wait for the next step's first fragments. Zeros stand in before the first step.
    Fragments fragments[2] = {0};
    ROLLED while (start < stop) {
        start += TILE_DEPTH;
        UNROLL for (int k = 0; k < TILE_DEPTH; k++) {
            read_fragments(item, k, &fragments[k % 2]);
            multiply(item, &fragments[(k + 1) % 2]);
        }
        turn_pairs(item, start + TILE_DEPTH, end);
    }
    multiply(item, &fragments[1]);
}

INLINE void sum_remainder(Item *item, int start, int depth, local sum_t *pairs) {
    local sum_t *pair = item->to_other > 0 ? pairs : pairs + PAIR;
    stage_remainder(&item->a, start, depth, pair);
    stage_remainder(&item->b, start, depth, pair + B_PANEL);
    barrier(CLK_LOCAL_MEM_FENCE);
    ROLLED for (int k = 0; k < depth; k++) {
        Fragments fragments;
        read_fragments(item, k, &fragments);
        multiply(item, &fragments);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

// Sums terms `start` to `end`, and leaves the last run unfolded.
INLINE void sum_piece(const Epilogue *e, Item *item, Totals totals, int start, int end,
                      local sum_t *pairs) {
    const int full = end & -TILE_DEPTH;
    EACH_LOAD(nth, TILE_ROWS) aim(&item->a, nth, start, &item->a_loads[nth]);
    EACH_LOAD(nth, TILE_COLUMNS) aim(&item->b, nth, start, &item->b_loads[nth]);
    if (start < full)
        fetch_pair(item, start);
    turn_pairs(item, start + TILE_DEPTH, full);
#if REPRODUCIBLE
    ROLLED for (; start + RUN < end; start += RUN) {
        sum_steps(item, start, start + RUN, full);
        end_run(e, item, totals);
    }
#endif
    sum_steps(item, start, full, full);
    sum_remainder(item, full, end - full, pairs);
}

INLINE void start_item(Item *item, const Job *job, Source a, Source b, Place corner,
                       local sum_t *pairs) {
    // Consecutive work-items zigzag through strips eight wide: the order in which a warp's reads
    // of both panels take the fewest cycles.
    const uint id = get_local_id(0) % ITEMS, width = ITEMS_ACROSS < 8 ? ITEMS_ACROSS : 8;
    const int down = id % 2 + id / (2 * width) % (ITEMS_DOWN / 2) * 2;
    const int across = id / 2 % width + id / (width * ITEMS_DOWN) * width;
    // clang-format off
    item->a = MAKE(Side){A_TYPE, A_ALONG_K, A_IN_CHUNKS, TILE_ROWS, ITEM_ROWS, job->conjugate_a, a,
                         index_of(job->a, corner.member, corner.row, 0), job->a.row, job->a.column,
                         job->m - 1 - corner.row, down};
    item->b = MAKE(Side){B_TYPE, B_ALONG_K, B_IN_CHUNKS, TILE_COLUMNS, ITEM_COLUMNS,
                         job->conjugate_b, b, index_of(job->b, corner.member, 0, corner.column),
                         job->b.column, job->b.row, job->n - 1 - corner.column, across};
    // clang-format on
    item->corner = corner;
    item->reads = MAKE(Cursor){pairs + down * CHUNK, pairs + B_PANEL + across * CHUNK};
    item->writes = MAKE(Cursor){
        pairs + PAIR + offset_of(&item->a, nth_spot(&item->a, 0)),
        pairs + PAIR + B_PANEL + offset_of(&item->b, nth_spot(&item->b, 0))};
    item->to_other = PAIR;
    UNROLL for (int i = 0; i < ITEM_ROWS; i++) {
        UNROLL for (int j = 0; j < ITEM_COLUMNS; j++) item->runs[i][j] = empty_run();
    }
}

// Where `out` cannot take chunks, every store would touch a part of many sectors. So the sums pass
// through the two pairs in turn, a row of each work-item at a time, and are stored in their order.
INLINE void deliver_by_elements(const Epilogue *e, Item *item, local sum_t *pairs) {
    const uint id = get_local_id(0) % ITEMS;
    UNROLL for (int i = 0; i < ITEM_ROWS; i++) {
        local sum_t *rows = pairs + i % 2 * PAIR, *own = rows + item->a.position * TILE_COLUMNS;
        UNROLL for (int j = 0; j < ITEM_CHUNKS; j++) {
            *(local vector_t *)(own + line_of(&item->b, j * CHUNK)) =
                swapped(take_runs(item, i, j).whole);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (uint turn = 0; turn < ITEM_COLUMNS * ITEMS; turn += ITEMS) {
            const uint down = turn / TILE_COLUMNS + id / TILE_COLUMNS;
            const int row = (i / CHUNK * ITEMS_DOWN + down) * CHUNK + i % CHUNK;
            const int column = turn % TILE_COLUMNS + id % TILE_COLUMNS;
            apply_epilogue_to_element(e, moved(item->corner, row, column),
                                      rows[turn + (id ^ (CHUNK == 4))]);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void deliver(const Epilogue *e, Item *item, Totals totals, int slot) {
    if (slot != NO_SLOT) {
        EACH_CHUNK(i, j) {
            const Chunk sums = take_runs(item, i, j);
            fill_slot(e, slot, line_of(&item->a, i), line_of(&item->b, j * CHUNK), &sums);
        }
        return;
    }
    if (REPRODUCIBLE)
        end_run(e, item, totals);
    else
        EACH_CHUNK(i, j) totals[i][j] = swapped(take_runs(item, i, j).whole);
    EPILOGUE_LOOP for (int i = 0; i < ITEM_ROWS; i++) {
        UNROLL for (int j = 0; j < ITEM_CHUNKS; j++) {
            const Chunk sums = {swapped(totals[i][j])};
            if (REPRODUCIBLE)
                close_totals(e, place_of(item, i, j), &sums);
            else
                apply_epilogue(e, place_of(item, i, j), &sums);
        }
    }
}

kernel GROUP_OF(ITEMS) void product(JOB_ARGUMENTS) {
    AWAIT_EARLIER_KERNELS;
    LOCAL_ARRAY vector_t memory[2 * PAIR / CHUNK];
    local sum_t *pairs = (local sum_t *)memory;
    const Epilogue e = EPILOGUE;
    Piece piece = opening_piece(&job, verdict);
    ROLLED for (; piece.left > 0; piece = next_piece(job.schedule, piece)) {
        Item item;
        Totals totals;
        start_item(&item, &job, a, b, corner_of(job.schedule, piece.tile), pairs);
        if (REPRODUCIBLE)
            start_totals(&e, &item, totals);
        sum_piece(&e, &item, totals, piece.first * TILE_DEPTH, end_of(piece, job.k), pairs);
        if (STORES_ELEMENTS && piece.slot == NO_SLOT)
            deliver_by_elements(&e, &item, pairs);
        else
            deliver(&e, &item, totals, piece.slot);
    }
}
