// The layout of the tensor-core kernels' local memory.
//
// A stage holds one step of k for both operands, in rows of 128 bytes (TILE_DEPTH elements).
// Where k is the operand's fast axis, a row is one line of the operand (a's row, b's column).
// Otherwise it is TILE_DEPTH lines at one k, and a square of such rows follows the one before.
// Within a row the 16-byte chunks are permuted by the row's number, so that reading down a column
// touches every bank once. This is the "128-byte swizzle" that `wgmma` expects.
//
// A complex operand counts as a real one with twice the lines (PARTS is 2). Each 2 x 2 block of
// that product holds an element's four chains. Along k, the two lines are interleaved in two rows.
//
// Local addresses are plain integers here, as PTX takes them.

#if PARTS == 2
typedef real_t part_t;
#else
typedef sum_t part_t;
#endif

#define CLUSTER (CLUSTER_DOWN * CLUSTER_ACROSS) // work-groups, each with a part of the tile
#define A_LINES (TILE_ROWS / CLUSTER_DOWN * PARTS)
#define B_LINES (TILE_COLUMNS / CLUSTER_ACROSS * PARTS)
#define ROW_BYTES 128
#define ELEMENT_BYTES (ROW_BYTES / TILE_DEPTH)
#define WARPS_ACROSS (B_LINES / WARP_COLUMNS)
#define ITEMS (32 * A_LINES / WARP_ROWS * WARPS_ACROSS)
#define GRAIN (TILE_DEPTH < 64 ? TILE_DEPTH : 64) // an operand has room for whole squares
#define ROOM(lines) (((lines) + GRAIN - 1) / GRAIN * GRAIN)
#define B_START (ROOM(A_LINES) * ROW_BYTES)
#define STAGE_BYTES (B_START + ROOM(B_LINES) * ROW_BYTES)
#define RING_BYTES (STAGES * STAGE_BYTES)
#define SUMS (WARP_ROWS * WARP_COLUMNS / 32) // per work-item, four to each 16 x 8 block
#define ITEM_LINES ((B_LINES + ITEMS - 1) / ITEMS) // of `b`, where those are dealt out

INLINE uint item_id(void) {
    return get_local_id(0) % ITEMS;
}
INLINE uint warp_row(void) {
    return item_id() / 32 / WARPS_ACROSS * WARP_ROWS;
}
INLINE uint warp_column(void) {
    return item_id() / 32 % WARPS_ACROSS * WARP_COLUMNS;
}

// Where this work-group's part lies in the tile.
INLINE uint group_row(void) {
    return get_group_id(0) % CLUSTER_DOWN * A_LINES;
}
INLINE uint group_column(void) {
    return get_group_id(0) % CLUSTER_ACROSS * B_LINES;
}

INLINE void meet_warp(void) {
    __asm__ volatile("bar.warp.sync 0xffffffff;" ::: "memory");
}

// float64 is read 32 bytes to a row, and the other types 16.
INLINE uint swizzled(uint offset) {
    const uint row = offset / ROW_BYTES;
    return offset ^ (ELEMENT_BYTES == 8 ? row % 4 * 32 : row % 8 * 16);
}

// Adds two swizzled offsets, which had no bits in common before the swizzle.
INLINE uint displaced(uint offset, uint constant_offset) {
    return (offset ^ constant_offset % ROW_BYTES) + constant_offset / ROW_BYTES * ROW_BYTES;
}

// An element's offset in its operand's part of a stage, before the swizzle.
INLINE uint offset_of(bool along_k, uint line, uint k) {
    if (along_k)
        return line / PARTS * PARTS * ROW_BYTES + (k * PARTS + line % PARTS) * ELEMENT_BYTES;
    return (line / TILE_DEPTH * TILE_DEPTH + k) * ROW_BYTES + line % TILE_DEPTH * ELEMENT_BYTES;
}
