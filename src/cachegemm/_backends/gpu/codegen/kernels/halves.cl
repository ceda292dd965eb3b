// Takes results of a half type to memory, by a shorter way than subtiles.cl has.
//
// They are finished and rounded in the tensor cores' layout, which halves their size. A work-group
// that has another tile to do then holds them in registers, and stores a subtile now and then while
// it multiplies. Otherwise every compute unit would wait for memory at the same moment.

#if SUM_TYPE == FLOAT32 && SCALE_TYPE == FLOAT32
#define HALF_SUBTILE (WARP_COLUMNS < 64 ? WARP_COLUMNS : 64) // columns; the last may have fewer
#define HALF_CHUNKS (HALF_SUBTILE / 8)
#define HALF_SUBTILES_ACROSS ((WARP_COLUMNS + HALF_SUBTILE - 1) / HALF_SUBTILE)
#define HALF_SUBTILES (WARP_ROWS / 16 * HALF_SUBTILES_ACROSS)

// A warp's finished results. `left` has a bit for each subtile that is yet to be stored. The first
// of those is in local memory already, which spares its registers.
typedef struct {
    uint left;
    Place first;
    uint pairs[SUMS / 2];
} Held;

INLINE bool goes_in_halves(const Epilogue *e) {
    const Form form = form_of(e);
    return UNROLLS_EPILOGUE && (form.result_type == FLOAT16 || form.result_type == BFLOAT16) &&
           !form.suspends;
}

INLINE float half_result(const Epilogue *e, Place place, sum_t run) {
    return result_at(e, inside(e, place), fold(e, place, open_total(e, place), run));
}

// Every card with these tensor cores rounds a pair in one instruction.
INLINE uint rounded_pair(int type, float low, float high) {
    uint pair;
    if (type == FLOAT16)
        __asm__("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else
        __asm__("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

// Counts in chunks of eight halves, which are permuted to keep rows on different banks.
INLINE uint in_half_subtile(uint row, uint chunk) {
    return row * HALF_CHUNKS + (chunk ^ row / (8 / HALF_CHUNKS) % HALF_CHUNKS);
}

// Tests bits for the same reason as `fill_subtile`.
INLINE void fill_half_subtile(local uint4 *subtile, const Held *held, uint bit) {
    const uint lane = item_id() % 32;
    const uint own = in_half_subtile(lane / 4, 0) * 16 + lane % 4 * 4;
    UNROLL for (int i = 0; i < SUMS / 2; i++) {
        const int top = i / 2 / (WARP_COLUMNS / 8), chunk = i / 2 % (WARP_COLUMNS / 8);
        const uint offset = (own ^ chunk % HALF_CHUNKS * 16) + i % 2 * 8 * HALF_SUBTILE * 2;
        if (bit >> (top * HALF_SUBTILES_ACROSS + chunk / HALF_CHUNKS) & 1)
            __asm__ volatile("st.shared.u32 [%0], %1;" ::"r"(LOCAL_ADDRESS(subtile) + offset),
                             "r"(held->pairs[i])
                             : "memory");
    }
}

INLINE void hold_halves(const Epilogue *e, Place corner, const part_t *sums, Held *held,
                        local uint4 *subtile) {
    const Place within = subtile_place(0), first = moved(corner, within.row, within.column);
    const uint lane = item_id() % 32, across = WARP_COLUMNS / 8;
    held->first = first;
    held->left = first.row < e->job->m ? (1 << HALF_SUBTILES) - 1 : 0;
    UNROLL for (int i = 0; i < SUMS; i += 2) {
        const Place place = moved(first, i / 4 / across * 16 + i % 4 * 4 + lane / 4,
                                  i / 4 % across * 8 + lane % 4 * 2);
        held->pairs[i / 2] = rounded_pair(form_of(e).result_type, half_result(e, place, sums[i]),
                                          half_result(e, moved(place, 0, 1), sums[i + 1]));
    }
    fill_half_subtile(subtile, held, 1);
}

INLINE void store_half_chunks(const Epilogue *e, Place corner, int rows, int columns,
                              local const uint4 *subtile) {
    const int row = item_id() % 32 / HALF_CHUNKS, chunk = item_id() % HALF_CHUNKS;
    const int apart = 32 / HALF_CHUNKS;
    global ushort *first = (global ushort *)e->out + corner.column + chunk * 8;
    first += index_of(e->job->out, corner.member, corner.row + row, 0);
    UNROLL for (int i = 0; i < 16; i += apart, first += apart * e->job->out.row) {
        if (row + i < rows && chunk * 8 < columns)
            *(global uint4 *)first = subtile[in_half_subtile(row + i, chunk)];
    }
}

// Neighbouring work-items take neighbouring elements.
INLINE void store_half_elements(const Epilogue *e, Place corner, int rows, int columns,
                                local const uint4 *subtile) {
    ROLLED for (int column = item_id() % 32; column < columns; column += 32) {
        global ushort *first = (global ushort *)e->out;
        first += index_at(e->job->out, moved(corner, 0, column));
        _Pragma("unroll 4") for (int row = 0; row < rows; row++, first += e->job->out.row) {
            *first =
                ((local const ushort *)(subtile + in_half_subtile(row, column / 8)))[column % 8];
        }
    }
}

// Stores the first subtile that is held. There must be one.
INLINE void store_half_subtile(const Epilogue *e, Held *held, local uint4 *subtile) {
    const Job *job = e->job;
    const uint bit = held->left & -held->left, number = 31 - clz(bit);
    const int left = number % HALF_SUBTILES_ACROSS * HALF_SUBTILE;
    const Place corner = moved(held->first, number / HALF_SUBTILES_ACROSS * 16, left);
    const int rows = min(job->m - corner.row, 16);
    const int columns = min(job->n - corner.column, min(WARP_COLUMNS - left, HALF_SUBTILE));
    meet_warp();
    if (job->out_in_chunks == 2 && columns % 8 == 0)
        store_half_chunks(e, corner, rows, columns, subtile);
    else
        store_half_elements(e, corner, rows, columns, subtile);
    meet_warp();
    held->left -= bit;
    fill_half_subtile(subtile, held, bit * 2);
}

// Stores all that is held. With `is_whole`, that is everything or nothing.
INLINE void store_halves(const Epilogue *e, Held *held, local uint4 *subtile, bool is_whole) {
    if (is_whole && held->left) {
        held->left = (1 << HALF_SUBTILES) - 1; // a constant, so that the tests of its bits vanish
        UNROLL for (int i = 0; i < HALF_SUBTILES; i++) store_half_subtile(e, held, subtile);
    }
    ROLLED while (held->left) store_half_subtile(e, held, subtile);
}
#else
typedef struct {
    uint left;
} Held;

INLINE bool goes_in_halves(const Epilogue *e) {
    return false;
}
INLINE void hold_halves(const Epilogue *e, Place corner, const part_t *sums, Held *held,
                        local uint4 *subtile) {}
INLINE void store_half_subtile(const Epilogue *e, Held *held, local uint4 *subtile) {}
INLINE void store_halves(const Epilogue *e, Held *held, local uint4 *subtile, bool is_whole) {}
#endif
