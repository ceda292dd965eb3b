// Fills stages with Hopper's Tensor Memory Accelerator (TMA), driven by work-items that do nothing
// else.
//
// These loaders run ahead of the others, into the next tile while the last one is being stored. So
// a work-group stays on its compute unit, and does the work of one worker after another. The two
// work-groups of a cluster have one operand's panels in common, and each fetches half for both.
// NVIDIA's OpenCL driver forms no clusters and makes no tensor maps, so this is for CUDA alone.
//
// A tensor map (see _tensor_maps.py) gives TMA an operand's address, sizes and strides. TMA
// swizzles as stages.cl says, and fills what lies past an edge with zeros.
//
// A stage has two signals ("mbarriers"), whose phases flip on each turn round the ring: one when
// its bytes have come, and one when every warp of the cluster has finished with them.

#define LOADERS 128 // registers change hands only by four warps; one works on each operand
#define LOADER_REGISTERS 32
#define OTHER_REGISTERS ((REGISTERS * (ITEMS + LOADERS) - LOADER_REGISTERS * LOADERS) / ITEMS & -8)
#define TRADES_REGISTERS (ITEMS > LOADERS && 2 * SUMS + 16 > REGISTERS)
#if CLUSTER > 1
#define OF_CLUSTER __attribute__((cluster_dims(CLUSTER, 1, 1)))
#else
#define OF_CLUSTER
#endif

typedef struct __attribute__((aligned(64))) {
    uchar bytes[128];
} TensorMap;

#define FEED_ARGUMENTS , PARAMETERS TensorMap a_map, PARAMETERS TensorMap b_map
#define FEED_MAPS , &a_map, &b_map

// After the ring come the signals, and then the subtiles of subtiles.cl.
#define FULL(ring, number) ((ring) + RING_BYTES + 16 * (number))
#define EMPTY(ring, number) (FULL(ring, number) + 8)
#define FEED_BYTES 256

typedef struct {
    const TensorMap *a_map, *b_map;
    uint ring, number, phase;
} Feed;

// One operand. The first three fields are constants.
typedef struct {
    bool along_k;
    int lines;     // in a stage
    int receivers; // work-groups that need the same lines; each multicasts a share to all
    const TensorMap *map;
    bool is_stack;
} Side;

INLINE void advance(Feed *feed) {
    if (++feed->number == STAGES)
        feed->number = 0, feed->phase ^= 1;
}

INLINE void await_signal(uint signal, uint phase) {
    __asm__ volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 "
                            "done, [%0], %1; @!done bra again; }" ::"r"(signal),
                     "r"(phase)
                     : "memory");
}

INLINE void meet_cluster(void) {
    if (CLUSTER > 1)
        __asm__ volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// Goes on to the next of this work-group's workers once one has no piece left.
INLINE Piece following(Schedule schedule, Piece piece, int *worker) {
    piece = next_piece(schedule, piece);
    return piece.left > 0 ? piece : first_piece(schedule, *worker += get_num_groups(0) / CLUSTER);
}

#define COPY_BOX(variant, rest)                                                                    \
    __asm__ volatile("cp.async.bulk.tensor.3d.shared::cluster.global"                              \
                     ".mbarrier::complete_tx::bytes" variant                                       \
                     " [%0], [%1, {%3, %4, %5}], [%2]" rest ";" ::"r"(target),                     \
                     "l"(side.map), "r"(signal), "r"(side.along_k ? k : line + i * TILE_DEPTH),    \
                     "r"((side.along_k ? line : k) + skipped), "r"(side.is_stack ? member : 0),    \
                     "h"((ushort)((1 << CLUSTER) - 1))                                             \
                     : "memory")

// Starts this work-group's share of a panel. The signal counts the bytes of all shares. A box is
// one share of the rows of the whole panel, if k is the fast axis, or else of one square.
INLINE void copy_panel(Side side, uint target, uint signal, int member, int line, int k) {
    const int lines = side.along_k ? side.lines : ROOM(side.lines);
    const int box_rows = (side.along_k ? side.lines : TILE_DEPTH) / side.receivers;
    const int skipped = get_group_id(0) % side.receivers * box_rows;
    __asm__ volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(signal),
                     "r"(lines * ROW_BYTES)
                     : "memory");
    target += skipped * ROW_BYTES;
    for (int i = 0; i < (side.along_k ? 1 : lines / TILE_DEPTH); i++) {
        if (side.receivers > 1)
            COPY_BOX(".multicast::cluster", ", %6");
        else
            COPY_BOX("", "");
        target += TILE_DEPTH * ROW_BYTES;
    }
}

// One loader's whole task: all of this work-group's panels of one operand.
INLINE void load_panels(Feed feed, const Job *job, bool is_b, Side side) {
    const Schedule schedule = job->schedule;
    int worker = get_group_id(0) / CLUSTER;
    Piece piece = first_piece(schedule, worker);
    ROLLED for (; piece.left > 0; piece = following(schedule, piece, &worker)) {
        const Place corner = corner_of(schedule, piece.tile);
        const int line = is_b ? corner.column + group_column() : corner.row + group_row();
        ROLLED for (int k = piece.first * TILE_DEPTH; k < end_of(piece, job->k); k += TILE_DEPTH) {
            await_signal(EMPTY(feed.ring, feed.number), feed.phase ^ 1); // true on the first turn
            copy_panel(side, feed.ring + feed.number * STAGE_BYTES + is_b * B_START,
                       FULL(feed.ring, feed.number), corner.member, line, k);
            advance(&feed);
        }
    }
}

// No work-group may end while another can still signal to it.
INLINE void close_feed(void) {
    meet_cluster();
}

// This touches no operand, so it may overlap the kernel before.
INLINE Feed new_feed(uint ring, const TensorMap *a_map, const TensorMap *b_map) {
#define START(signal, arrivals)                                                                    \
    __asm__ volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(signal), "n"(arrivals)        \
                     : "memory")
    if (get_local_id(0) < STAGES) {
        START(FULL(ring, get_local_id(0)), 2);
        START(EMPTY(ring, get_local_id(0)), ITEMS / 32 * CLUSTER);
        __asm__ volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    if (get_local_id(0) == ITEMS)
        __asm__ volatile("prefetch.tensormap [%0]; prefetch.tensormap [%1];" ::"l"(a_map),
                         "l"(b_map));
    barrier(CLK_LOCAL_MEM_FENCE);
    meet_cluster();
    return MAKE(Feed){a_map, b_map, ring, 0, 0};
}

// Tells whether this work-item multiplies. The loaders do all their work in here.
INLINE bool open_feed(Feed *feed, const Job *job) {
    if (get_local_id(0) < ITEMS) {
#if TRADES_REGISTERS
        __asm__ volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(OTHER_REGISTERS));
#endif
        return true;
    }
#if TRADES_REGISTERS
    __asm__ volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(LOADER_REGISTERS));
#endif
    const Side a = {A_ALONG_K, A_LINES, CLUSTER_ACROSS, feed->a_map, job->a.member != 0};
    const Side b = {B_ALONG_K, B_LINES, CLUSTER_DOWN, feed->b_map, job->b.member != 0};
    if (get_local_id(0) == ITEMS)
        load_panels(*feed, job, false, a);
    else if (get_local_id(0) == ITEMS + 32)
        load_panels(*feed, job, true, b);
    meet_warp();
    close_feed();
    return false;
}

// Returns the next stage once it is full.
INLINE uint await_stage(Feed *feed) {
    const uint stage = feed->ring + feed->number * STAGE_BYTES;
    await_signal(FULL(feed->ring, feed->number), feed->phase);
    advance(feed);
    return stage;
}

// Tells the loaders of the whole cluster that this warp has finished with a stage.
INLINE void free_stage(Feed *feed, uint stage) {
    __asm__ volatile("{ .reg .pred tells; .reg .b32 there; setp.lt.u32 tells, %1, %2;"
                            " @tells mapa.shared::cluster.u32 there, %0, %1;"
                            " @tells mbarrier.arrive.shared::cluster.b64 _, [there]; }" ::"r"(
                                EMPTY(feed->ring, (stage - feed->ring) / STAGE_BYTES)),
                     "r"((uint)get_local_id(0) % 32), "n"(CLUSTER)
                     : "memory");
}

INLINE void aim_feed(Feed *feed, const Job *job, Source a, Source b, Place corner, int start,
                     int count) {}
INLINE void fill_ahead(Feed *feed, int k_left) {}
