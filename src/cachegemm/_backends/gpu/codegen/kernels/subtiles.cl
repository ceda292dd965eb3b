// Takes a warp's sums from the tensor cores' layout to the epilogue, which wants them in rows.
//
// They pass through the warp's own piece of local memory, a subtile at a time: 16 lines of `a` by
// SUBTILE lines of `b`. The tensor cores stand idle meanwhile.

#define SUBTILE (WARP_COLUMNS % 32 ? 16 : 32)
#define SUBTILE_BYTES (16 * 32 * sizeof(part_t))
#define SUBTILE_SUMS (SUBTILE / 2) // of one work-item
#define SUBTILE_CHUNKS (SUBTILE / PARTS / CHUNK) // in a row
#define LANE_CHUNKS (SUBTILE_CHUNKS / 2 / PARTS)

// Permuting a row's blocks of eight keeps the rows of a block on different banks.
INLINE uint in_subtile(uint row, uint column) {
    return row * SUBTILE + (column ^ row % 4 * 8 % SUBTILE);
}

// Registers cannot be indexed, so this tests for each subtile in turn. Each has a bit, since from a
// test of equality the compiler would make an index again.
INLINE void fill_subtile(local part_t *subtile, const part_t *sums, uint bit) {
    const uint lane = item_id() % 32;
    UNROLL for (int first = 0; first < SUMS; first += SUBTILE_SUMS) {
        if (!(bit >> first / SUBTILE_SUMS & 1))
            continue;
        UNROLL for (int i = 0; i < SUBTILE_SUMS; i += 2) {
            local part_t *own = subtile + in_subtile(lane / 4, i / 4 * 8 + lane % 4 * 2);
            own += i % 4 * 4 * SUBTILE;
            __asm__ volatile("st.shared.v2." SUM_NAME " [%0], {%1, %2};" ::"r"(LOCAL_ADDRESS(own)),
                             SUM_INPUT(sums[first + i]), SUM_INPUT(sums[first + i + 1])
                             : "memory");
        }
    }
}

// Returns where this work-item's nth chunk lies in a subtile.
INLINE Place lane_chunk(int nth) {
    const uint lane = item_id() % 32;
    return MAKE(Place){0, (int)(nth * (32 / SUBTILE_CHUNKS) + lane / SUBTILE_CHUNKS),
                       (int)(lane % SUBTILE_CHUNKS * CHUNK)};
}

INLINE Chunk read_sums(const Job *job, local const part_t *subtile, int nth) {
    const uint row = lane_chunk(nth).row, column = lane_chunk(nth).column;
    local const part_t *first = subtile + in_subtile(row * PARTS, column * PARTS);
#if PARTS == 2
    local const part_t *second = subtile + in_subtile(row * PARTS + 1, column * PARTS);
    const sum_t by_real = conjugate_if(!REPRODUCIBLE && job->conjugate_b, vload2(0, first));
    sum_t by_imaginary = conjugate_if(!REPRODUCIBLE && job->conjugate_b, vload2(0, second));
    by_imaginary = !REPRODUCIBLE && job->conjugate_a ? -by_imaginary : by_imaginary;
    return MAKE(Chunk){value_of(MAKE(run_t){by_real.x, by_imaginary.y, by_real.y, by_imaginary.x})};
#else
    return MAKE(Chunk){*(local const vector_t *)first};
#endif
}

// Sends on a subtile that lies at `within` in its tile. The flags are constants, so that the usual
// cases get code without branches.
INLINE void empty_subtile(Epilogue e, Place corner, Place within, int slot,
                          local const part_t *subtile, bool is_split, bool is_inside,
                          bool is_aligned) {
    e.is_inside = is_inside, e.is_aligned = is_aligned;
    Chunk chunks[LANE_CHUNKS];
    meet_warp();
    UNROLL for (int i = 0; i < LANE_CHUNKS; i++) chunks[i] = read_sums(e.job, subtile, i);
    meet_warp();
    UNROLL for (int i = 0; i < LANE_CHUNKS; i++) {
        const Place own = moved(within, lane_chunk(i).row, lane_chunk(i).column);
        if (is_split)
            fill_slot(&e, slot, own.row, own.column, &chunks[i]);
        else
            apply_epilogue(&e, moved(corner, own.row, own.column), &chunks[i]);
    }
}

// Tells whether the sums go to dense rows of `out` that do not start on a chunk.
INLINE bool is_ragged(const Epilogue *e) {
    const Job *job = e->job;
    return PARTS == 1 && !job->out_in_chunks && job->out.column == 1 && !form_of(e).suspends;
}

// Sends a subtile to such rows. Neighbouring work-items take neighbouring elements.
INLINE void empty_subtile_by_elements(const Epilogue *e, Place first, local const part_t *subtile) {
#if PARTS == 1
    const uint lane = item_id() % 32, column = lane % SUBTILE;
    meet_warp();
    EPILOGUE_LOOP for (uint top = 0; top < 16; top += 32 / SUBTILE) {
        const uint row = top + lane / SUBTILE;
        apply_epilogue_to_element(e, moved(first, row, column), subtile[in_subtile(row, column)]);
    }
    meet_warp();
#endif
}

// Returns where one of this warp's subtiles lies in the tile.
INLINE Place subtile_place(uint number) {
    const uint across = WARP_COLUMNS / SUBTILE;
    return MAKE(Place){0, (group_row() + warp_row() + number / across * 16) / PARTS,
                       (group_column() + warp_column() + number % across * SUBTILE) / PARTS};
}

#define EACH_SUBTILE(number, bit)                                                                  \
    for (uint number = 0, bit = 1; number < SUMS / SUBTILE_SUMS; number++, bit *= 2)

// A work-item's totals, which with REPRODUCIBLE last from run to run. As in tiled.cl, they are
// kept out of the registers.
typedef volatile vector_t Totals[SUMS / SUBTILE_SUMS][LANE_CHUNKS];

// Folds one run of a whole tile into its totals. The first opens them, and the last closes them.
INLINE void fold_subtiles(const Epilogue *e, Place corner, const part_t *sums,
                          local part_t *subtile, Totals totals, bool is_first, bool is_last) {
    ROLLED EACH_SUBTILE(number, bit) {
        const Place first = moved(corner, subtile_place(number).row, subtile_place(number).column);
#define PLACE(i) moved(first, lane_chunk(i).row, lane_chunk(i).column)
        Chunk own[LANE_CHUNKS];
        ROLLED for (int i = 0; is_first && i < LANE_CHUNKS; i++) {
            Chunk opened;
            open_totals(e, PLACE(i), &opened);
            totals[number][i] = swapped(opened.whole);
        }
        UNROLL for (int i = 0; i < LANE_CHUNKS; i++) own[i].whole = swapped(totals[number][i]);
        fill_subtile(subtile, sums, bit);
        meet_warp();
        UNROLL for (int i = 0; i < LANE_CHUNKS; i++) {
            const Chunk runs = read_sums(e->job, subtile, i);
            fold_runs(e, PLACE(i), &own[i], &runs);
            totals[number][i] = swapped(own[i].whole);
        }
        meet_warp();
        ROLLED for (int i = 0; is_last && i < LANE_CHUNKS; i++) {
            const Chunk closed = {swapped(totals[number][i])};
            close_totals(e, PLACE(i), &closed);
        }
    }
}

// Only the short code for slots, and for a part that is stored in whole chunks, is unrolled.
INLINE void deliver(const Epilogue *e, Place corner, int slot, const part_t *sums,
                    local part_t *subtile) {
    const int rows = e->job->m - corner.row, columns = e->job->n - corner.column;
    const Place first = subtile_place(0);
    if (first.row >= rows)
        return;
    if (slot != NO_SLOT) {
        UNROLL EACH_SUBTILE(number, bit) {
            fill_subtile(subtile, sums, bit);
            empty_subtile(*e, corner, subtile_place(number), slot, subtile, true, false, false);
        }
    } else if (UNROLLS_EPILOGUE && e->job->out_in_chunks && first.row + WARP_ROWS / PARTS <= rows &&
               first.column + WARP_COLUMNS / PARTS <= columns) {
        UNROLL EACH_SUBTILE(number, bit) {
            fill_subtile(subtile, sums, bit);
            empty_subtile(*e, corner, subtile_place(number), slot, subtile, false, true, true);
        }
    } else if (!REPRODUCIBLE) {
        ROLLED EACH_SUBTILE(number, bit) {
            const Place own = subtile_place(number);
            if (own.row >= rows || own.column >= columns)
                continue;
            fill_subtile(subtile, sums, bit);
            if (is_ragged(e))
                empty_subtile_by_elements(e, moved(corner, own.row, own.column), subtile);
            else if (own.row + 16 / PARTS <= rows && own.column + SUBTILE / PARTS <= columns)
                empty_subtile(*e, corner, own, slot, subtile, false, true, false);
            else
                empty_subtile(*e, corner, own, slot, subtile, false, false, false);
        }
    }
}
