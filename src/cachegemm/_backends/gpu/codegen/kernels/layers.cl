// The kernel of a thin product. thin.cl or decode.cl sums its layers, and adds them up.

// These products are so short that the divisions of `corner_of` count.
INLINE Place thin_corner(Schedule schedule, int tile) {
    if (schedule.tiles_down == 1 && tile < schedule.tiles_across)
        return MAKE(Place){0, 0, tile * TILE_COLUMNS};
    return corner_of(schedule, tile);
}

kernel GROUP_OF(ITEMS) void product(JOB_ARGUMENTS) {
    AWAIT_EARLIER_KERNELS;
    DECLARE_LAYERS(memory);
    local sum_t *layers = (local sum_t *)memory;
    const Epilogue e = EPILOGUE;
    Piece piece = opening_piece(&job, verdict);
    ROLLED for (; piece.left > 0; piece = next_piece(job.schedule, piece)) {
        const Place corner = thin_corner(job.schedule, piece.tile);
        const int start = piece.first * TILE_DEPTH, end = end_of(piece, job.k);
        sum_piece(&job, a, b, corner, start, end, layers + own_layer() * LAYER_PITCH);
        meet_layers(layers);
        ROLLED for (uint i = get_local_id(0) * CHUNK; i < TILE_ROWS * TILE_COLUMNS;
                    i += ITEMS * CHUNK) {
            const Place place = moved(corner, i / TILE_COLUMNS, i % TILE_COLUMNS);
            Chunk sums = total_of(layers + i);
#if MENDS_SUMS
            EACH(c, CHUNK) {
                sums.at[c] = mended(sums.at[c], &job, a, b, moved(place, 0, c), start, end);
            }
#endif
            if (piece.slot == NO_SLOT)
                apply_epilogue(&e, place, &sums);
            else
                fill_slot(&e, piece.slot, i / TILE_COLUMNS, i % TILE_COLUMNS, &sums);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
