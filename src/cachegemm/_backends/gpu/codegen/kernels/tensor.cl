// The tensor-core product: a ring of STAGES stages, filled ahead of the multiplication.
//
// Before this file, mma.cl or wgmma.cl supplies the multiplication, copies.cl or tma.cl the
// filling, and subtiles.cl and halves.cl the ways to the epilogue. Both operands have one type, and
// a dense fast axis.
//
// With TF32, a row of a stage holds the high TF32 parts of 16 float32 values and then their low
// parts (see pack.cl), and three products stand in for one.

#define ALIGNMENT 1024 // of a stage, since the swizzle works on address bits

#if LOADERS
#define SUBTILES_START (RING_BYTES + FEED_BYTES)
#else
#define SUBTILES_START 0 // the ring is idle meanwhile
#endif
#define USED_BYTES LARGER(RING_BYTES, SUBTILES_START + ITEMS / 32 * SUBTILE_BYTES)

// Tensor cores truncate each time they add to a sum. Moving split products into ordinary float32
// sums after this many steps bounds that loss, for a pause of the tensor cores each time.
#define TF32_RUN_STEPS 8

// Sums the next `k_left` terms of a feed. Meanwhile it stores some of what is held.
INLINE void sum_piece(Feed *feed, int k_left, part_t *sums, const Epilogue *e, Held *held,
                      local uint4 *subtile, float *squares) {
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = 0;
    do {
        part_t runs[SUMS];
        UNROLL for (int i = 0; i < SUMS; i++) runs[i] = 0;
        const int stop = TF32 ? max(k_left - TF32_RUN_STEPS * TILE_DEPTH, 0) : 0;
        const int k_first = k_left;
        uint previous = 0;
        ROLLED do {
            const uint stage = await_stage(feed);
            // Whichever of the two runs in the background is started first.
            if (STAGES_IN_USE)
                multiply_stage(e->job, runs, stage, k_left);
            fill_ahead(feed, k_left);
            if (!STAGES_IN_USE)
                multiply_stage(e->job, runs, stage, k_left);
#if MEASURES
            add_squares(squares, stage);
#endif
            release_stage();
            if (k_left != k_first)
                free_stage(feed, previous);
            if (LOADERS && held->left && k_left & TILE_DEPTH)
                store_half_subtile(e, held, subtile);
            previous = stage;
            k_left -= TILE_DEPTH;
        }
        while (k_left > stop)
            ;
        await_sums(runs);
        free_stage(feed, previous);
        UNROLL for (int i = 0; i < SUMS; i++) sums[i] = TF32 ? sums[i] + runs[i] : runs[i];
    } while (TF32 && k_left > 0);
}

// With REPRODUCIBLE a worker has one tile, or one run of a tile, and takes each run as a piece.
INLINE Piece next_run(Piece piece) {
    const int steps = RUN / TILE_DEPTH;
    return MAKE(Piece){piece.tile, piece.first + steps, piece.left - steps, piece.slot};
}

kernel OF_CLUSTER GROUP_OF(ITEMS + LOADERS) void product(JOB_ARGUMENTS FEED_ARGUMENTS) {
    LARGE_LOCAL_ARRAY(memory, USED_BYTES + ALIGNMENT);
    const uint gap = -LOCAL_ADDRESS(memory) % ALIGNMENT;
    Feed feed = new_feed(LOCAL_ADDRESS(memory) + gap FEED_MAPS);
    AWAIT_EARLIER_KERNELS;
    if (is_gated_off(&job, verdict) || !open_feed(&feed, &job))
        return;
    Epilogue e = EPILOGUE;
    local uint4 *subtile = memory + (gap + SUBTILES_START + item_id() / 32 * SUBTILE_BYTES) / 16;
    Held held = {0};
    int worker = get_group_id(0) / CLUSTER;
    Piece piece = first_piece(job.schedule, worker);
#if GATHERS_IN_CLUSTER
    if (pieces_in_cluster() > 1) // the slot lies in the idle ring too
        e.slots = (vector_t *)(memory + (gap + ITEMS / 32 * SUBTILE_BYTES) / 16), piece.slot = 0;
#endif
    Totals totals;
    ROLLED for (; piece.left > 0;
                piece = REPRODUCIBLE ? next_run(piece) : following(job.schedule, piece, &worker)) {
        const Place corner = corner_of(job.schedule, piece.tile);
        const int start = piece.first * TILE_DEPTH, terms = end_of(piece, job.k) - start;
        const int count = REPRODUCIBLE ? min(terms, RUN) : terms;
        part_t sums[SUMS];
        float squares[ITEM_LINES] = {0};
        aim_feed(&feed, &job, a, b, corner, start, count);
        sum_piece(&feed, count, sums, &e, &held, subtile, squares);
        if (LOADERS)
            store_halves(&e, &held, subtile, false);
        else
            barrier(CLK_LOCAL_MEM_FENCE);
#if MAXIMA
        store_maxima(&e, corner, sums, squares, (local float *)memory + (gap + SUBTILES_START) / 4);
#else
        if (REPRODUCIBLE && piece.slot == NO_SLOT)
            fold_subtiles(&e, corner, sums, (local part_t *)subtile, totals, !start, terms <= RUN);
        else if (goes_in_halves(&e) && piece.slot == NO_SLOT)
            hold_halves(&e, corner, sums, &held, subtile);
        else
            deliver(&e, corner, piece.slot, sums, (local part_t *)subtile);
#endif
        if (!LOADERS) {
            store_halves(&e, &held, subtile, true);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    }
    if (LOADERS)
        store_halves(&e, &held, subtile, false);
#if GATHERS_IN_CLUSTER
    if (pieces_in_cluster() > 1)
        gather_in_cluster(&e);
#endif
    close_feed();
}
