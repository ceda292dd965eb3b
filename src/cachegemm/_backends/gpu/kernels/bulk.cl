// Fills stages with Hopper's copy engine, driven by work-items that do nothing else.
//
// These loaders run ahead of the others, into the next tile while the last one is being stored. So
// a work-group stays on its compute unit, and does the work of one worker after another. The two
// work-groups of a cluster have one operand's panels in common, and each fetches half for both.
// NVIDIA's OpenCL driver forms no clusters, so this is for CUDA alone.
//
// A stage has two signals ("mbarriers"), whose phases flip on each turn round the ring: one when
// its bytes have come, and one when every warp of the cluster has finished with them.

#define LOADERS 128 // registers change hands only by four warps; one works on each operand
#define LOADER_REGISTERS 32
#define OTHER_REGISTERS ((REGISTERS * (ITEMS + LOADERS) - LOADER_REGISTERS * LOADERS) / ITEMS & -8)
#define OF_CLUSTER __attribute__((cluster_dims(CLUSTER, 1, 1)))

// After the ring come the signals, the drafts of the maps, and then the slabs of slabs.cl.
#define FULL(ring, number) ((ring) + RING_BYTES + 16 * (number))
#define EMPTY(ring, number) (FULL(ring, number) + 8)
#define DRAFT(ring, is_b) ((ring) + RING_BYTES + 256 + (is_b) * MAP_BYTES)
#define FEED_BYTES 512

typedef struct {
    uint ring, number, phase;
} Feed;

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

INLINE void reach_cluster(void) {
    __asm__ volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

INLINE void await_cluster(void) {
    __asm__ volatile("barrier.cluster.wait;" ::: "memory");
}

// Goes on to the next of this work-group's workers once one has no piece left.
INLINE Piece following(Schedule schedule, Piece piece, int *worker) {
    piece = next_piece(schedule, piece);
    return piece.left > 0 ? piece : first_piece(schedule, *worker += get_num_groups(0) / CLUSTER);
}

// One warp's whole task: all of this work-group's panels of one operand.
INLINE void load_panels(Feed feed, const Job *job, Source maps, bool is_b, Side side) {
    const Schedule schedule = job->schedule;
    const ulong aligned = ((ulong)maps + MAP_BYTES - 1) & -(ulong)MAP_BYTES;
    const ulong map = aligned + (2 * get_group_id(0) + is_b) * MAP_BYTES;
    const int per_member = schedule.tiles_down * schedule.tiles_across;
    const int members = (schedule.whole + schedule.shared) / per_member;
    side.member = members > 1 ? side.member : 0;
    write_map(map, DRAFT(feed.ring, is_b), side, job->k, members);
    await_cluster();
    if (get_local_id(0) % 32)
        return;
    int worker = get_group_id(0) / CLUSTER;
    Piece piece = first_piece(schedule, worker);
    ROLLED for (; piece.left > 0; piece = following(schedule, piece, &worker)) {
        const Place corner = corner_of(schedule, piece.tile);
        const int line = is_b ? corner.column + group_column() : corner.row + group_row();
        ROLLED for (int k = piece.first * TILE_DEPTH; k < end_of(piece, job->k); k += TILE_DEPTH) {
            await_signal(EMPTY(feed.ring, feed.number), feed.phase ^ 1); // true on the first turn
            copy_panel(side, map, feed.ring + feed.number * STAGE_BYTES + is_b * B_START,
                       FULL(feed.ring, feed.number), corner.member, line, k);
            advance(&feed);
        }
    }
}

// No work-group may end while another can still signal to it.
INLINE void close_feed(void) {
    reach_cluster();
    await_cluster();
}

INLINE void start_signals(uint ring) {
#define START(signal, arrivals)                                                                    \
    __asm__ volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(signal), "n"(arrivals) \
                     : "memory")
    if (get_local_id(0) < STAGES) {
        START(FULL(ring, get_local_id(0)), 2);
        START(EMPTY(ring, get_local_id(0)), ITEMS / 32 * CLUSTER);
        __asm__ volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    reach_cluster();
}

// Tells whether this work-item multiplies. The loaders do all their work in here.
INLINE bool open_feed(Feed *feed, const Job *job, Source a, Source b, Source maps, uint ring) {
    *feed = MAKE(Feed){ring, 0, 0};
    start_signals(ring);
    if (get_local_id(0) < ITEMS) {
        __asm__ volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(OTHER_REGISTERS));
        await_cluster();
        return true;
    }
    __asm__ volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(LOADER_REGISTERS));
    const uint warp = (get_local_id(0) - ITEMS) / 32;
    a += job->a.offset * ELEMENT_BYTES, b += job->b.offset * ELEMENT_BYTES;
    if (warp == 0)
        load_panels(*feed, job, maps, false,
                    MAKE(Side){A_ALONG_K, A_LINES, CLUSTER_ACROSS, a, job->m,
                               A_ALONG_K ? job->a.row : job->a.column, job->a.member});
    else if (warp == 1)
        load_panels(*feed, job, maps, true,
                    MAKE(Side){B_ALONG_K, B_LINES, CLUSTER_DOWN, b, job->n,
                               B_ALONG_K ? job->b.column : job->b.row, job->b.member});
    else
        await_cluster();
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
