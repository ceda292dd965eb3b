// Makes halves of `b`'s integers, on their way from a stage to the tensor cores' registers.
//
// Bytes are exact. Quantised weights are rounded, which only mode "fast" allows. The integers fill
// the start of `b`'s room in a stage. Gaps between them would slow the copies down eightfold.

#define SLICES (TILE_DEPTH / 16)

// A work-item's share of 16 columns of a slice: of two columns, two terms of each octet.
typedef struct {
    uint words[2][2], sides[2][2];
} Integers;

INLINE void read_stage(uint *words, int bytes, uint address) {
    if (bytes == 1)
        __asm__ volatile("ld.shared.u8 %0, [%1];" : "=r"(words[0]) : "r"(address));
    else if (bytes == 2)
        __asm__ volatile("ld.shared.u16 %0, [%1];" : "=r"(words[0]) : "r"(address));
    else
        LOAD_WORDS("ld.shared", words, bytes / 4, "r"(address));
}

// Returns where a chunk of integers lies, given the work-item's own offset and a constant one.
INLINE uint chunk_at(uint own, uint constant_offset) {
    return B_START + displaced(swizzled(own), swizzled(constant_offset));
}

#if B_BITS
// A work-item copies a lane's share of a brick (see weights.cl), which belongs to two columns. The
// shares keep their order, and with 8 bits one block follows the other. Then come the sides.
#define SHARES (2 * B_LINES)
#define TURNS ((SHARES + ITEMS - 1) / ITEMS)
#define EACH_SHARE(turn)                                                                           \
    EACH(turn, TURNS) if ((turn + 1) * ITEMS <= SHARES || turn * ITEMS + item_id() < SHARES)
#define SETS (BRICK_SHARES_SIDES ? 1 : BLOCK_SHARES_SIDES ? 2 : SLICES) // of sides, in a step

typedef struct {
    Column columns[TURNS]; // from the next step on
} Weights;

INLINE uint place_of_sides(uint line, uint set) {
    return B_START + SHARES * 16 * OCTET_WORDS + (set * B_LINES + line) * SIDES_BYTES;
}

INLINE Weights open_weights(const Job *job, Source b, Place corner, int start) {
    Weights weights;
    EACH(turn, TURNS) {
        const int column = corner.column + (turn * ITEMS + item_id()) / 4 * 2;
        weights.columns[turn] = open_column(b, job->b, min(column, (job->n - 1) & -2));
        skip_terms(&weights.columns[turn], start, false);
        weights.columns[turn].octets += item_id() % 4 * 16;
    }
    return weights;
}

// The last brick is whole too. Its spare weights are finite, and meet zeros in `a`.
INLINE void copy_weights(Weights *weights, uint stage) {
    const uint set = item_id() % SETS;
    EACH_SHARE(turn) {
        Column *column = &weights->columns[turn];
        EACH(i, OCTET_WORDS) {
            const uint target = stage + chunk_at(item_id() * 16, (i * SHARES + turn * ITEMS) * 16);
            __asm__ volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target),
                             "l"(column->octets + i * (BRICK_BYTES / 2)));
        }
        const uint target = stage + place_of_sides((turn * ITEMS + item_id()) / 4 * 2, set);
        if (item_id() % 4 < SETS)
            __asm__ volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(target),
                             "l"(sides_at(*column, set * TILE_DEPTH / SETS)), "n"(2 * SIDES_BYTES));
        skip_terms(column, TILE_DEPTH, true);
    }
}

// Reads a slice of the warp's columns from `line` on.
INLINE Integers read_integers(uint stage, int line, int slice) {
    const uint lane = item_id() % 32, column = warp_column() + lane / 4;
    const uint within = column % 2 * B_BITS + (B_BITS == 8 ? lane % 4 * 2 : 0);
    Integers own;
    EACH(j, 2) {
        const uint sides = place_of_sides(column + line + 8 * j, slice * SETS / SLICES);
        read_stage(own.sides[j], SIDES_BYTES, stage + sides);
        EACH(i, 2) {
            const uint share = (line + 8 * j) * 2 + slice % 2 * 2 + i;
            const uint block = slice / 2 * (B_BITS == 4 ? 8 : SHARES * 16);
            const uint address = stage + chunk_at(column / 2 * 64, share * 16) + block + within;
            read_stage(&own.words[j][i], 16 / B_BITS, address);
        }
    }
    return own;
}

// Four bits times a float16 scale need no float32 on the way, which halves the work. For bfloat16
// the scale is cut in two, and the lower part is so short that its product is exact.
INLINE uint scaled_pair(uint integers, float scale) {
    const uint high = pair_of(scale, scale), zeros = 0x80008000u;
    if (A_TYPE == FLOAT16)
        return pair_fma(integers, high, zeros);
    const float low = scale - as_float(high << 16);
    return pair_fma(integers, high, pair_fma(integers, pair_of(low, low), zeros));
}

INLINE uint widened_pair(const Integers *integers, int column, int octet) {
    const uint word = integers->words[column][octet] >> (B_BITS == 4) * (item_id() % 4 * 4);
    const Sides sides = sides_in(integers->sides[column], 0);
    if (B_BITS == 8)
        return rounded_weights(word, 0, 1, sides);
    if (B_SIDE_TYPE == FLOAT16 && !B_HAS_OFFSETS)
        return scaled_pair(integer_pair(&word, 0, pair_bias(B_ZERO), false), sides.scale);
    return rounded_weights(word & 0x000f000f, 0, 2, sides);
}
#else
// A byte lies at half the offset that stages.cl gives to a half.
INLINE uint bytes_at(uint own_line, uint own_k, int line, int k) {
    return chunk_at(offset_of(B_ALONG_K, own_line, own_k) / 2, offset_of(B_ALONG_K, line, k) / 2);
}

INLINE Integers read_integers(uint stage, int line, int slice) {
    const uint lane = item_id() % 32, column = warp_column() + lane / 4, k = lane % 4 * 2;
    Integers own;
    EACH(i, 2) EACH(j, 2) {
        if (B_ALONG_K) {
            const uint chunk = bytes_at(column, 0, line + 8 * j, 16 * slice);
            read_stage(&own.words[j][i], 2, stage + chunk + 8 * i + k);
        } else {
            uint bytes[2];
            EACH(p, 2) {
                const uint chunk = bytes_at(warp_column(), k, line, 16 * slice + 8 * i + p);
                read_stage(bytes + p, 1, stage + chunk + 8 * j + lane / 4);
            }
            own.words[j][i] = chosen_bytes(bytes[0], bytes[1], 0x40);
        }
    }
    return own;
}

INLINE uint widened_pair(const Integers *integers, int column, int octet) {
    const uint *word = &integers->words[column][octet];
    return integer_pair(word, 0, pair_bias(INTEGER_ZERO), INTEGER_ZERO == 128);
}
#endif
