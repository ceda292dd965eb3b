// The tensor-core product: a ring of STAGES stages, filled ahead of the multiplication.
//
// Either mma.cl or wgmma.cl comes before this file and supplies the multiplication. Both operands
// have one type, and are aligned to 16 bytes along their fast axis.
//
// With SPLIT, a row of a stage holds the high TF32 parts of 16 float32 values and then their low
// parts (see lay.cl), and three products stand in for one.

#define AHEAD (STAGES - 1 - STAGES_IN_USE) // stages being filled while one is multiplied
#define SUMS_PITCH (B_LINES + 8)           // keeps the rows of a block on different banks
#define RING_BYTES (STAGES * STAGE_BYTES)
#define SUMS_BYTES (A_LINES * SUMS_PITCH * sizeof(part_t))
#define ALIGNMENT 1024 // of a stage, since the swizzle works on address bits

// Tensor cores truncate each time they add to a sum. Moving split products into ordinary float32
// sums after this many steps bounds that loss, for a pause of the tensor cores each time.
#define SPLIT_RUN_STEPS 8

INLINE uint after(uint stage, uint ring) {
    return stage + STAGE_BYTES == ring + RING_BYTES ? ring : stage + STAGE_BYTES;
}

// Sums terms `start` to `end` of a tile.
INLINE void sum_piece(const Job *job, Source a, Source b, Place corner, int start, int end,
                      uint ring, part_t *sums) {
    Stream from_a = open_stream(A_ALONG_K, a, index_of(job->a, corner.member, corner.row, start),
                                A_ALONG_K ? job->a.row : job->a.column, job->m - corner.row);
    Stream from_b = open_stream(B_ALONG_K, b, index_of(job->b, corner.member, start, corner.column),
                                B_ALONG_K ? job->b.column : job->b.row, job->n - corner.column);
    uint full = ring, empty = ring;
    int k_left = end - start;
    ROLLED for (int step = 0; step < AHEAD; step++, empty += STAGE_BYTES) {
        fill_stage(&from_a, &from_b, empty, k_left - step * TILE_DEPTH);
    }
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = 0;
    do {
        part_t runs[SUMS];
        UNROLL for (int i = 0; i < SUMS; i++) runs[i] = 0;
        const int stop = SPLIT ? max(k_left - SPLIT_RUN_STEPS * TILE_DEPTH, 0) : 0;
        ROLLED do {
            AWAIT_COPIES(AHEAD - 1);
            publish_copies();
            barrier(CLK_LOCAL_MEM_FENCE);
            // Whichever of the two runs in the background is started first.
            if (STAGES_IN_USE)
                multiply_stage(runs, full);
            fill_stage(&from_a, &from_b, empty, k_left - AHEAD * TILE_DEPTH);
            if (!STAGES_IN_USE)
                multiply_stage(runs, full);
            release_stage();
            full = after(full, ring), empty = after(empty, ring);
            k_left -= TILE_DEPTH;
        }
        while (k_left > stop)
            ;
        await_sums(runs);
        UNROLL for (int i = 0; i < SUMS; i++) sums[i] = SPLIT ? sums[i] + runs[i] : runs[i];
    } while (SPLIT && k_left > 0);
}

INLINE Chunk read_sums(const Job *job, local const part_t *first) {
#if PARTS == 2
    const sum_t by_real = conjugate_if(job->conjugate_b, vload2(0, first));
    sum_t by_imaginary = conjugate_if(job->conjugate_b, vload2(0, first + SUMS_PITCH));
    by_imaginary = job->conjugate_a ? -by_imaginary : by_imaginary;
    return MAKE(Chunk){value_of(MAKE(run_t){by_real.x, by_imaginary.y, by_real.y, by_imaginary.x})};
#else
    return MAKE(Chunk){*(local const vector_t *)first};
#endif
}

#define STRIP_CHUNKS (ROW_CHUNKS & -ROW_CHUNKS) // a power of two, so that it divides ITEMS

// Sends a tile's sums on from local memory. The flags are constants, so that the usual cases get
// loops without branches: the tensor cores stand idle meanwhile.
INLINE void empty_tile(Epilogue e, Place corner, int slot, local const part_t *tile, bool is_shared,
                       bool is_inside, bool is_aligned) {
    const int first = item_id() / STRIP_CHUNKS;
    e.is_inside = is_inside, e.is_aligned = is_aligned;
    tile += first * SUMS_PITCH * PARTS;
    ROLLED for (int strip = 0; strip < ROW_CHUNKS; strip += STRIP_CHUNKS) {
        const int column = (strip + item_id() % STRIP_CHUNKS) * CHUNK;
        _Pragma("unroll 8") for (int row = 0; row < TILE_ROWS; row += ITEMS / STRIP_CHUNKS) {
            const Chunk chunk = read_sums(e.job, tile + (row * SUMS_PITCH + column) * PARTS);
            if (is_shared)
                fill_slot(&e, slot, first + row, column, &chunk);
            else
                finish(&e, moved(corner, first + row, column), &chunk);
        }
    }
}

// Passes the sums through local memory, so that the epilogue sees whole rows.
INLINE void deliver(const Epilogue *e, Place corner, int slot, const part_t *sums,
                    local part_t *tile) {
    const uint lane = item_id() % 32;
    local part_t *own = tile + (warp_row() + lane / 4) * SUMS_PITCH + warp_column() + lane % 4 * 2;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 0; i < SUMS; i += 2) {
        const int block = i / 4, across = WARP_COLUMNS / 8;
        const int row = block / across * 16 + i % 4 * 4, column = block % across * 8;
        *(local SUM_PAIR *)(own + row * SUMS_PITCH + column) =
            MAKE(SUM_PAIR)(sums[i], sums[i + 1]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const bool is_inside =
        corner.row + TILE_ROWS <= e->job->m && corner.column + TILE_COLUMNS <= e->job->n;
    if (slot != NO_SLOT)
        empty_tile(*e, corner, slot, tile, true, false, false);
    else if (is_inside && e->job->out_in_chunks)
        empty_tile(*e, corner, slot, tile, false, true, true);
    else if (is_inside)
        empty_tile(*e, corner, slot, tile, false, true, false);
    else
        empty_tile(*e, corner, slot, tile, false, false, false);
    barrier(CLK_LOCAL_MEM_FENCE);
}

kernel GROUP_OF(ITEMS) void product(JOB_ARGUMENTS) {
    LARGE_LOCAL_ARRAY(memory, LARGER(RING_BYTES, SUMS_BYTES) + ALIGNMENT);
    if (is_gated_off(&job, verdict))
        return;
    const Epilogue e = EPILOGUE;
    const uint ring = (LOCAL_ADDRESS(memory) + ALIGNMENT - 1) & -ALIGNMENT;
    Piece piece = first_piece(job.schedule, get_group_id(0));
    ROLLED for (; piece.left > 0; piece = next_piece(job.schedule, piece)) {
        const Place corner = corner_of(job.schedule, piece.tile);
        part_t sums[SUMS];
        sum_piece(&job, a, b, corner, piece.first * TILE_DEPTH, end_of(piece, job.k), ring, sums);
        deliver(&e, corner, piece.slot, sums, (local part_t *)memory);
    }
}
