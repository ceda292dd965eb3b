// The product without local memory: each work-item sums a small tile straight from the operands.
//
// It serves devices whose local memory is only their cache, and stacks of tiny matrices. The
// operands have any strides, and the types A_TYPE and B_TYPE.

// Sums terms `start` to `end` of a tile. Rows and columns past the edge repeat the last one.
INLINE void sum_run(const Job *job, Source a, Source b, Place corner, int start, int end,
                    Chunk sums[TILE_ROWS][ROW_CHUNKS]) {
    long rows[TILE_ROWS], columns[TILE_COLUMNS];
    run_t runs[TILE_ROWS][TILE_COLUMNS];
    UNROLL for (int i = 0; i < TILE_ROWS; i++) {
        rows[i] = index_of(job->a, corner.member, min(corner.row + i, job->m - 1), 0);
        UNROLL for (int j = 0; j < TILE_COLUMNS; j++) runs[i][j] = empty_run();
    }
    UNROLL for (int j = 0; j < TILE_COLUMNS; j++) {
        columns[j] = index_of(job->b, corner.member, 0, min(corner.column + j, job->n - 1));
    }
    for (int p = start; p < end; p++) {
        const long a_column = p * job->a.column, b_row = p * job->b.row;
        UNROLL for (int i = 0; i < TILE_ROWS; i++) {
            const sum_t x = conjugate_if(job->conjugate_a, load_sum(a, A_TYPE, a_column + rows[i]));
            UNROLL for (int j = 0; j < TILE_COLUMNS; j++) {
                const sum_t y =
                    conjugate_if(job->conjugate_b, load_sum(b, B_TYPE, b_row + columns[j]));
                runs[i][j] = extend(runs[i][j], x, y);
            }
        }
    }
    UNROLL for (int i = 0; i < TILE_ROWS; i++) {
        UNROLL for (int j = 0; j < TILE_COLUMNS; j++) {
            sums[i][j / CHUNK].at[j % CHUNK] = value_of(runs[i][j]);
        }
    }
}

#define EACH_CHUNK(i, j)                                                                           \
    EPILOGUE_LOOP for (int i = 0; i < TILE_ROWS; i++)                                              \
        EPILOGUE_LOOP for (int j = 0; j < ROW_CHUNKS; j++)

kernel void product(JOB_ARGUMENTS) {
    AWAIT_EARLIER_KERNELS;
    if (is_gated_off(&job, verdict))
        return;
    const Epilogue e = EPILOGUE;
    Piece piece = first_piece(job.schedule, get_global_id(0));
    for (; piece.left > 0; piece = next_piece(job.schedule, piece)) {
        const Place corner = corner_of(job.schedule, piece.tile);
        const bool is_split = piece.slot != NO_SLOT;
        const int end = end_of(piece, job.k), run = REPRODUCIBLE ? RUN : end;
        Chunk totals[TILE_ROWS][ROW_CHUNKS], sums[TILE_ROWS][ROW_CHUNKS];
        if (!is_split)
            EACH_CHUNK(i, j) open_totals(&e, moved(corner, i, j * CHUNK), &totals[i][j]);
        for (int start = piece.first * TILE_DEPTH; start < end; start += run) {
            sum_run(&job, a, b, corner, start, min(start + run, end), sums);
            EACH_CHUNK(i, j) {
                if (is_split)
                    fill_slot(&e, piece.slot, i, j * CHUNK, &sums[i][j]);
                else
                    fold_runs(&e, moved(corner, i, j * CHUNK), &totals[i][j], &sums[i][j]);
            }
        }
        if (!is_split)
            EACH_CHUNK(i, j) close_totals(&e, moved(corner, i, j * CHUNK), &totals[i][j]);
    }
}
