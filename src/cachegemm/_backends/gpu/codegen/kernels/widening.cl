// Brings integers into the stages of copies.cl, which multiply them as halves.
//
// A work-item copies them to where its own share of the stage will be. Once they have come it reads
// them back, and writes the halves over them. So this needs no more room, and no more barriers.
// Bytes are exact. Quantised weights are rounded, which only mode "fast" allows.

INLINE void read_stage(uint *words, int count, uint address) {
    LOAD_WORDS("ld.shared", words, count, "r"(address));
}

INLINE void write_stage(uint address, uint4 halves) {
    __asm__ volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(halves.x),
                     "r"(halves.y), "r"(halves.z), "r"(halves.w));
}

#if B_BITS
// A work-item takes a lane's share of a brick, and fills four chunks: two blocks of two columns.
// The left column's chunks receive the integers, and the right one's the sides.
#define SHARES (2 * B_LINES)
#define TURNS ((SHARES + ITEMS - 1) / ITEMS)
#define SETS (BRICK_SHARES_SIDES ? 1 : 2)
#define EACH_SHARE(turn)                                                                           \
    EACH(turn, TURNS) if ((turn + 1) * ITEMS <= SHARES || turn * ITEMS + item_id() < SHARES)

typedef struct {
    Column columns[TURNS]; // from the next step on
} Weights;

// Eight neighbours take columns that lie four apart, so that their chunks cover all banks.
INLINE uint share_column(void) {
    const uint id = item_id();
    return id / 16 * 8 + id / 4 % 2 * 4 + id / 8 % 2 * 2;
}

INLINE uint chunk_of(int turn, int block, int column) {
    const uint own = swizzled(offset_of(true, share_column() + column, item_id() % 4 * 8));
    return B_START + displaced(own, offset_of(true, turn * ITEMS / 2, 32 * block));
}

// Sides are narrower than a chunk. Each eight work-items put them in another part of it.
INLINE uint place_of_sides(int turn, int set) {
    return chunk_of(turn, set, 1) + item_id() / 8 * (2 * SIDES_BYTES) % 16;
}

INLINE Weights open_weights(const Job *job, Source b, Place corner, int start) {
    Weights weights;
    EACH(turn, TURNS) {
        const int column = corner.column + share_column() + turn * ITEMS / 2;
        weights.columns[turn] = open_column(b, job->b, min(column, (job->n - 1) & -2));
        skip_terms(&weights.columns[turn], start, false);
        weights.columns[turn].octets += item_id() % 4 * 16;
    }
    return weights;
}

// The last brick is whole too. Its spare weights are finite, and meet zeros in `a`.
INLINE void copy_weights(Weights *weights, uint stage) {
    EACH_SHARE(turn) {
        Column *column = &weights->columns[turn];
        EACH(i, OCTET_WORDS) {
            __asm__ volatile(
                "cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(stage + chunk_of(turn, i, 0)),
                "l"(column->octets + i * (BRICK_BYTES / 2)));
        }
        EACH(set, SETS) {
            __asm__ volatile(
                "cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(stage +
                                                                  place_of_sides(turn, set)),
                "l"(sides_at(*column, 32 * set + (BLOCK_SHARES_SIDES ? 0 : item_id() % 4 * 8))),
                "n"(2 * SIDES_BYTES));
        }
        skip_terms(column, TILE_DEPTH, true);
    }
}

INLINE void widen_stage(uint stage) {
    uint octets[TURNS][4 * OCTET_WORDS], sides[TURNS][SETS][2 * SIDES_BYTES / 4];
    EACH_SHARE(turn) {
        EACH(i, OCTET_WORDS) read_stage(octets[turn] + 4 * i, 4, stage + chunk_of(turn, i, 0));
        EACH(set, SETS) {
            read_stage(sides[turn][set], 2 * SIDES_BYTES / 4, stage + place_of_sides(turn, set));
        }
    }
    EACH_SHARE(turn) EACH(block, 2) EACH(j, 2) {
        const uint *octet = octets[turn] + (2 * block + j) * OCTET_WORDS;
        const Sides own = sides_in(sides[turn][block % SETS], j);
        write_stage(stage + chunk_of(turn, block, j), rounded_octet(octet, own));
    }
}
#else
// copies.cl puts each 16 bytes into the first of the two chunks that they will fill.
#define TURNS ((STAGE_BYTES - B_START) / 32 / ITEMS)

INLINE uint chunk_of(int turn, int nth) {
    return B_START + displaced(swizzled(item_id() * 32), swizzled(turn * ITEMS * 32 + nth * 16));
}

INLINE void widen_stage(uint stage) {
    uint bytes[TURNS][4];
    EACH(turn, TURNS) read_stage(bytes[turn], 4, stage + chunk_of(turn, 0));
    EACH(turn, TURNS) EACH(i, 2) {
        write_stage(stage + chunk_of(turn, i), integer_octet(bytes[turn] + 2 * i));
    }
}
#endif
