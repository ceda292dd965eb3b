// The layout of the tensor-core kernels' local memory, and the asynchronous copies that fill it.
//
// A stage holds one step of k for both operands, in rows of 128 bytes (TILE_DEPTH elements).
// Where k is the operand's fast axis, a row is one line of the operand (a's row, b's column).
// Otherwise it is TILE_DEPTH lines at one k, and a square of such rows follows the one before.
// Within a row the 16-byte chunks are permuted by the row's number, so that reading down a column
// touches every bank once. This is the "128-byte swizzle" that `wgmma` expects.
//
// A complex operand counts as a real one with twice the lines (PARTS is 2), which is how it lies in
// memory when k is its slow axis. Each 2 x 2 block of that product holds an element's four chains.
//
// Local addresses are plain integers here, as PTX takes them.

#if PARTS == 2
typedef real_t part_t;
#else
typedef sum_t part_t;
#endif

#define A_LINES (TILE_ROWS * PARTS)
#define B_LINES (TILE_COLUMNS * PARTS)
#define ROW_BYTES 128
#define ELEMENT_BYTES (ROW_BYTES / TILE_DEPTH)
#define WARPS_ACROSS (B_LINES / WARP_COLUMNS)
#define ITEMS (32 * A_LINES / WARP_ROWS * WARPS_ACROSS)
#define B_START (A_LINES * ROW_BYTES)
#define STAGE_BYTES ((A_LINES + B_LINES) * ROW_BYTES)
#define SUMS (WARP_ROWS * WARP_COLUMNS / 32) // per work-item, four to each 16 x 8 block

INLINE uint item_id(void) {
    return get_local_id(0) % ITEMS;
}
INLINE uint warp_row(void) {
    return item_id() / 32 / WARPS_ACROSS * WARP_ROWS;
}
INLINE uint warp_column(void) {
    return item_id() / 32 % WARPS_ACROSS * WARP_COLUMNS;
}

// float64 is read 32 bytes to a row, and the other types 16.
INLINE uint swizzled(uint offset) {
    const uint row = offset / ROW_BYTES;
    return offset ^ (ELEMENT_BYTES == 8 ? row % 4 * 32 : row % 8 * 16);
}

// An element's offset in its operand's part of a stage, before the swizzle.
INLINE uint offset_of(bool along_k, uint line, uint k) {
    if (along_k)
        return line * ROW_BYTES + k * ELEMENT_BYTES;
    return (line / TILE_DEPTH * TILE_DEPTH + k) * ROW_BYTES + line % TILE_DEPTH * ELEMENT_BYTES;
}

// One operand, as this work-item copies it. The first field is a constant.
typedef struct {
    bool along_k;
    Source next;    // this work-item's first chunk of the next step
    long pitch;     // bytes along the slow axis
    int lines_left; // from that chunk on
} Stream;

// How far a chunk lies from the corner of a step's panel, in elements along each axis in memory.
typedef struct {
    int slow, fast;
} Distance;

INLINE Distance distance_of(bool along_k, uint chunk) {
    const uint row = chunk / 8, fast = chunk % 8 * (16 / ELEMENT_BYTES);
    if (along_k)
        return MAKE(Distance){row, fast};
    return MAKE(Distance){row % TILE_DEPTH, row / TILE_DEPTH * TILE_DEPTH + fast};
}

INLINE Stream open_stream(bool along_k, Source data, long corner, long pitch, int lines_left) {
    const Distance own = distance_of(along_k, item_id());
    Source first = data + ((corner + own.slow * pitch) * PARTS + own.fast) * ELEMENT_BYTES;
    lines_left = lines_left * PARTS - (along_k ? own.slow : own.fast);
    return MAKE(Stream){along_k, first, pitch * PARTS * ELEMENT_BYTES, lines_left};
}

// Starts one copy into a stage. Lines past the edge are left out, since they only feed elements
// that are never stored. In the last step, what lies past the end of k is zeroed.
INLINE void copy_chunk(const Stream *stream, uint stage, int chunk, int k_left, bool is_last) {
    const bool along_k = stream->along_k;
    const Distance own = distance_of(along_k, item_id()), more = distance_of(along_k, chunk);
    const uint target = stage + swizzled(item_id() * 16) + chunk * 16;
    Source source = stream->next + more.slow * stream->pitch + more.fast * ELEMENT_BYTES;
    const int bytes = along_k ? clamp((k_left - own.fast) * ELEMENT_BYTES, 0, 16)
                              : (own.slow + more.slow < k_left) * 16;
#define COPY(sizes)                                                                                \
    __asm__ volatile("{ .reg .pred p; setp.lt.s32 p, %2, %3;"                                      \
                     "  @p cp.async.cg.shared.global [%0], [%1], " sizes "; }" ::"r"(target),      \
                     "l"(source), "r"(along_k ? more.slow : more.fast), "r"(stream->lines_left),   \
                     "r"(is_last ? bytes : 0))
    if (is_last)
        COPY("16, %4");
    else
        COPY("16");
}

INLINE void copy_step(Stream *a, Stream *b, uint stage, int k_left, bool is_last) {
    UNROLL for (int chunk = 0; chunk < A_LINES * 8; chunk += ITEMS) {
        copy_chunk(a, stage, chunk, k_left, is_last);
    }
    UNROLL for (int chunk = 0; chunk < B_LINES * 8; chunk += ITEMS) {
        copy_chunk(b, stage + B_START, chunk, k_left, is_last);
    }
    a->next += A_ALONG_K ? ROW_BYTES : TILE_DEPTH * a->pitch;
    b->next += B_ALONG_K ? ROW_BYTES : TILE_DEPTH * b->pitch;
}

// Starts filling a stage, if any of k is left. Either way this makes one group of copies.
INLINE void fill_stage(Stream *a, Stream *b, uint stage, int k_left) {
    if (k_left >= TILE_DEPTH)
        copy_step(a, b, stage, k_left, false);
    else if (k_left > 0)
        copy_step(a, b, stage, k_left, true);
    __asm__ volatile("cp.async.commit_group;" ::: "memory");
}

#define AWAIT_COPIES(pending) __asm__ volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")
