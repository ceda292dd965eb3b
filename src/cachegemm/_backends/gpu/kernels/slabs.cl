// Takes a warp's sums from the tensor cores' layout to the epilogue, which wants them in rows.
//
// They pass through the warp's own piece of local memory, a slab at a time: 16 lines of `a` by SLAB
// lines of `b`. The tensor cores stand idle meanwhile.

#define SLAB (WARP_COLUMNS % 32 ? 16 : 32)
#define SLAB_BYTES (16 * 32 * sizeof(part_t))
#define SLAB_SUMS (SLAB / 2) // of one work-item
#define SLAB_CHUNKS (SLAB / PARTS / CHUNK) // in a row

// Permuting a row's blocks of eight keeps the rows of a block on different banks.
INLINE uint in_slab(uint row, uint column) {
    return row * SLAB + (column ^ row % 4 * 8 % SLAB);
}

// Registers cannot be indexed, so this tests for each slab in turn. Each has a bit, since from a
// test of equality the compiler would make an index again.
INLINE void fill_slab(local part_t *slab, const part_t *sums, uint bit) {
    const uint lane = item_id() % 32;
    UNROLL for (int first = 0; first < SUMS; first += SLAB_SUMS) {
        if (!(bit >> first / SLAB_SUMS & 1))
            continue;
        UNROLL for (int i = 0; i < SLAB_SUMS; i += 2) {
            local part_t *own = slab + in_slab(lane / 4, i / 4 * 8 + lane % 4 * 2);
            own += i % 4 * 4 * SLAB;
            __asm__ volatile("st.shared.v2." SUM_NAME " [%0], {%1, %2};" ::"r"(LOCAL_ADDRESS(own)),
                             SUM_INPUT(sums[first + i]), SUM_INPUT(sums[first + i + 1])
                             : "memory");
        }
    }
}

INLINE Chunk read_sums(const Job *job, local const part_t *slab, uint row, uint column) {
    local const part_t *first = slab + in_slab(row * PARTS, column * PARTS);
#if PARTS == 2
    local const part_t *second = slab + in_slab(row * PARTS + 1, column * PARTS);
    const sum_t by_real = conjugate_if(job->conjugate_b, vload2(0, first));
    sum_t by_imaginary = conjugate_if(job->conjugate_b, vload2(0, second));
    by_imaginary = job->conjugate_a ? -by_imaginary : by_imaginary;
    return MAKE(Chunk){value_of(MAKE(run_t){by_real.x, by_imaginary.y, by_real.y, by_imaginary.x})};
#else
    return MAKE(Chunk){*(local const vector_t *)first};
#endif
}

// Sends on a slab that lies at `within` in its tile. The flags are constants, so that the usual
// cases get code without branches.
INLINE void empty_slab(Epilogue e, Place corner, Place within, int slot, local const part_t *slab,
                       bool is_shared, bool is_inside, bool is_aligned) {
    const uint lane = item_id() % 32, column = lane % SLAB_CHUNKS * CHUNK;
    e.is_inside = is_inside, e.is_aligned = is_aligned;
    Chunk chunks[SLAB_CHUNKS / 2 / PARTS];
    meet_warp();
    UNROLL for (int i = 0; i < SLAB_CHUNKS / 2 / PARTS; i++) {
        chunks[i] = read_sums(e.job, slab, i * (32 / SLAB_CHUNKS) + lane / SLAB_CHUNKS, column);
    }
    meet_warp();
    UNROLL for (int i = 0; i < SLAB_CHUNKS / 2 / PARTS; i++) {
        const Place own = moved(within, i * (32 / SLAB_CHUNKS) + lane / SLAB_CHUNKS, column);
        if (is_shared)
            fill_slot(&e, slot, own.row, own.column, &chunks[i]);
        else
            finish(&e, moved(corner, own.row, own.column), &chunks[i]);
    }
}

// Tells whether the sums go to dense rows of `out` that do not start on a chunk.
INLINE bool is_ragged(const Epilogue *e) {
    const Job *job = e->job;
    return PARTS == 1 && !job->out_in_chunks && job->out.column == 1 && !form_of(e).suspends;
}

// Sends a slab to such rows. Neighbouring work-items take neighbouring elements.
INLINE void empty_slab_by_elements(const Epilogue *e, Place first, local const part_t *slab) {
#if PARTS == 1
    const uint lane = item_id() % 32, column = lane % SLAB;
    meet_warp();
    EPILOGUE_LOOP for (uint top = 0; top < 16; top += 32 / SLAB) {
        const uint row = top + lane / SLAB;
        finish_element(e, moved(first, row, column), slab[in_slab(row, column)]);
    }
    meet_warp();
#endif
}

// Returns where one of this warp's slabs lies in the tile.
INLINE Place slab_place(uint number) {
    const uint across = WARP_COLUMNS / SLAB;
    return MAKE(Place){0, (group_row() + warp_row() + number / across * 16) / PARTS,
                       (group_column() + warp_column() + number % across * SLAB) / PARTS};
}

#define EACH_SLAB(number, bit)                                                                     \
    for (uint number = 0, bit = 1; number < SUMS / SLAB_SUMS; number++, bit *= 2)

// Only the short code for slots, and for a part that is stored in whole chunks, is unrolled.
INLINE void deliver(const Epilogue *e, Place corner, int slot, const part_t *sums,
                    local part_t *slab) {
    const int rows = e->job->m - corner.row, columns = e->job->n - corner.column;
    const Place first = slab_place(0);
    if (first.row >= rows)
        return;
    if (slot != NO_SLOT) {
        UNROLL EACH_SLAB(number, bit) {
            fill_slab(slab, sums, bit);
            empty_slab(*e, corner, slab_place(number), slot, slab, true, false, false);
        }
    } else if (UNROLLS_EPILOGUE && e->job->out_in_chunks && first.row + WARP_ROWS / PARTS <= rows &&
               first.column + WARP_COLUMNS / PARTS <= columns) {
        UNROLL EACH_SLAB(number, bit) {
            fill_slab(slab, sums, bit);
            empty_slab(*e, corner, slab_place(number), slot, slab, false, true, true);
        }
    } else {
        ROLLED EACH_SLAB(number, bit) {
            const Place own = slab_place(number);
            if (own.row >= rows || own.column >= columns)
                continue;
            fill_slab(slab, sums, bit);
            if (is_ragged(e))
                empty_slab_by_elements(e, moved(corner, own.row, own.column), slab);
            else if (own.row + 16 / PARTS <= rows && own.column + SLAB / PARTS <= columns)
                empty_slab(*e, corner, own, slot, slab, false, true, false);
            else
                empty_slab(*e, corner, own, slot, slab, false, false, false);
        }
    }
}
