// Describes an operand to Hopper's copy engine, and asks that engine for boxes of it.
//
// A map is 128 bytes of global memory that give the operand's address, sizes and strides. Each
// work-group writes its own, so that the host can repeat a launch with nothing but new addresses.
// The engine swizzles as stages.cl says, and fills what lies past an edge with zeros.

#define MAP_BYTES 128

// One operand. The first three fields are constants.
typedef struct {
    bool along_k;
    int lines;   // in a stage
    int sharers; // work-groups that need the same lines; each fetches a share for all of them
    Source first;
    int size; // its lines in all
    long pitch, member;
} Side;

// A box is one share of the rows of a whole panel, if k is the fast axis, or else of one square.
INLINE int box_rows(Side side) {
    return (side.along_k ? side.lines : TILE_DEPTH) / side.sharers;
}

#define SET(field, rest, value)                                                                    \
    __asm__ volatile("tensormap.replace.tile." field " [%0], " rest ";" ::"r"(draft), value \
                     : "memory")
#define SET_WORD(field, rest, value) SET(field ".shared::cta.b1024.b32", rest, value)
#define SET_LONG(field, rest, value) SET(field ".shared::cta.b1024.b64", rest, "l"(value))
#define SET_AXIS(axis, size, box)                                                                  \
    SET_WORD("global_dim", #axis ", %1", "r"(size));                                               \
    SET_WORD("box_dim", #axis ", %1", "r"(box));                                                   \
    SET_WORD("element_stride", #axis ", %1", "r"(1))

// A whole warp writes a map, by way of a draft in local memory. Its axes are the operand's fast
// one, its slow one, and the stack. Fields that stay zero ask for no interleaving, and fill with 0.
INLINE void write_map(ulong map, uint draft, Side side, int k, int members) {
    const uint lane = get_local_id(0) % 32;
    __asm__ volatile("st.shared.u32 [%0], 0;" ::"r"(draft + 4 * lane) : "memory");
    meet_warp();
    if (lane == 0) {
        SET_LONG("global_address", "%1", side.first);
        SET_WORD("rank", "%1", "n"(2)); // one less than the axes
        SET_AXIS(0, side.along_k ? k : side.size, TILE_DEPTH);
        SET_AXIS(1, side.along_k ? side.size : k, box_rows(side));
        SET_AXIS(2, side.member ? members : 1, 1);
        SET_LONG("global_stride", "0, %1", side.pitch * ELEMENT_BYTES);
        const long member = side.member ? side.member : side.pitch; // unused, but it must be valid
        SET_LONG("global_stride", "1, %1", member * ELEMENT_BYTES);
        SET_WORD("elemtype", "%1", "n"(ELEMENT_BYTES / 2)); // unsigned, of 1, 2 or 4 bytes
        SET_WORD("swizzle_mode", "%1", "n"(3));             // by 128 bytes
    }
    meet_warp();
    __asm__ volatile("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release"
                            ".gpu.sync.aligned [%0], [%1], 128;" ::"l"(map),
                     "r"(draft)
                     : "memory");
    __asm__ volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(map)
                     : "memory");
}

#define COPY_BOX(variant, rest)                                                                    \
    __asm__ volatile("cp.async.bulk.tensor.3d.shared::cluster.global"                       \
                            ".mbarrier::complete_tx::bytes" variant                                \
                            " [%0], [%1, {%3, %4, %5}], [%2]" rest ";" ::"r"(target),              \
                     "l"(map), "r"(signal), "r"(side.along_k ? k : line + i * TILE_DEPTH),         \
                     "r"((side.along_k ? line : k) + skipped), "r"(side.member ? member : 0),      \
                     "h"((ushort)((1 << CLUSTER) - 1))                                             \
                     : "memory")

// Starts this work-group's share of a panel. The signal counts the bytes of all shares.
INLINE void copy_panel(Side side, ulong map, uint target, uint signal, int member, int line,
                       int k) {
    const int lines = side.along_k ? side.lines : ROOM(side.lines);
    const int skipped = get_group_id(0) % side.sharers * box_rows(side);
    __asm__ volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(signal),
                     "r"(lines * ROW_BYTES)
                     : "memory");
    target += skipped * ROW_BYTES;
    for (int i = 0; i < (side.along_k ? 1 : lines / TILE_DEPTH); i++) {
        if (side.sharers > 1)
            COPY_BOX(".multicast::cluster", ", %6");
        else
            COPY_BOX("", "");
        target += TILE_DEPTH * ROW_BYTES;
    }
}
