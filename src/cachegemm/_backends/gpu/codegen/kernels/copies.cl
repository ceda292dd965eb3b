// Fills stages with asynchronous copies, of which every work-item starts its share.
//
// With B_WIDENS, `b` comes as integers, and widening.cl makes halves of them.
// This and tma.cl are the two kinds of Feed, which tensor.cl uses through the same functions. One
// copy moves an operand's unit of X_UNIT_BYTES: 16, or 8 or 4 where it is aligned to no more.

#define AHEAD (STAGES - 1 - STAGES_IN_USE) // stages being filled while one is multiplied
#define LOADERS 0                          // work-items that do nothing else
#define B_UNITS ((STAGE_BYTES - B_START) / B_UNIT_BYTES / (1 + B_WIDENS))
#define OF_CLUSTER
#define FEED_ARGUMENTS
#define FEED_MAPS

// One operand, as this work-item copies it. The first three fields are constants.
typedef struct {
    bool along_k;
    int unit_bytes;
    int growth;     // of a unit after its stage: 2 for bytes that widening.cl makes halves of
    Source next;    // this work-item's first unit of the next step
    long pitch;     // bytes along the slow axis
    int lines_left; // from that unit on
} Stream;

// Where a unit starts in a step's panel.
typedef struct {
    uint line, k;
} Spot;

// Units are numbered along the fast axis. Every size is a power of two, so the spot of a sum of
// numbers that share no bits is the sum of their spots; the same holds for the next two functions.
INLINE Spot spot_of(const Stream *stream, uint unit) {
    const uint offset = unit * stream->unit_bytes * stream->growth;
    const uint row = offset / ROW_BYTES, within = offset % ROW_BYTES / ELEMENT_BYTES;
    if (stream->along_k)
        return MAKE(Spot){row / PARTS * PARTS, (row % PARTS * TILE_DEPTH + within) / PARTS};
    return MAKE(Spot){row / TILE_DEPTH * TILE_DEPTH + within, row % TILE_DEPTH};
}

INLINE long in_source(const Stream *stream, Spot spot) {
    const int size = ELEMENT_BYTES / stream->growth;
    if (stream->along_k)
        return spot.line / PARTS * stream->pitch + spot.k * PARTS * size;
    return spot.k * stream->pitch + spot.line * size;
}

INLINE uint in_stage(const Stream *stream, Spot spot) {
    return swizzled(offset_of(stream->along_k, spot.line, spot.k) / stream->growth);
}

INLINE Stream open_stream(bool along_k, int unit_bytes, int growth, Source data, long corner,
                          long pitch, int lines) {
    const int size = PARTS * ELEMENT_BYTES / growth;
    Stream stream = {along_k, unit_bytes, growth, data, pitch * size, lines * PARTS};
    const Spot own = spot_of(&stream, item_id());
    stream.next += corner * size + in_source(&stream, own);
    stream.lines_left -= own.line;
    return stream;
}

// Starts one copy into a stage. Lines past the edge are left out, since they only feed elements
// that are never stored. In the last step, what lies past the end of k is zeroed.
INLINE void copy_unit(const Stream *stream, uint stage, uint unit, int k_left, bool is_last) {
    const Spot own = spot_of(stream, item_id()), more = spot_of(stream, unit);
    const uint target = stage + displaced(in_stage(stream, own), in_stage(stream, more));
    const int terms = k_left - (int)(own.k + more.k), size = stream->unit_bytes;
    const int term_bytes = PARTS * ELEMENT_BYTES / stream->growth;
    const int bytes = stream->along_k ? clamp(terms * term_bytes, 0, size) : (terms > 0) * size;
#define COPY(cache, sizes)                                                                         \
    __asm__ volatile("{ .reg .pred p; setp.lt.s32 p, %2, %3;"                                      \
                     "  @p cp.async." cache ".shared.global [%0], [%1], " sizes "; }"              \
                     :                                                                             \
                     : "r"(target), "l"(stream->next + in_source(stream, more)), "r"(more.line),   \
                       "r"(stream->lines_left), "r"(is_last ? bytes : 0))
#define COPY_IF(wanted, cache)                                                                     \
    if (size == wanted && is_last)                                                                 \
        COPY(cache, #wanted ", %4");                                                               \
    if (size == wanted && !is_last)                                                                \
    COPY(cache, #wanted)
    COPY_IF(16, "cg"); // the only size that can go past the first cache
    COPY_IF(8, "ca");
    COPY_IF(4, "ca");
}

#if !B_BITS
typedef Stream Weights;
#endif

INLINE void copy_step(Stream *a, Weights *b, uint stage, int k_left, bool is_last) {
    UNROLL for (int unit = 0; unit < B_START / A_UNIT_BYTES; unit += ITEMS) {
        copy_unit(a, stage, unit, k_left, is_last);
    }
    a->next += in_source(a, MAKE(Spot){0, TILE_DEPTH});
#if B_BITS
    copy_weights(b, stage);
#else
    UNROLL for (int unit = 0; unit < B_UNITS; unit += ITEMS) {
        copy_unit(b, stage + B_START, unit, k_left, is_last);
    }
    b->next += in_source(b, MAKE(Spot){0, TILE_DEPTH});
#endif
}

typedef struct {
    Stream a;
    Weights b;
    uint ring, full, empty;
} Feed;

INLINE uint after(uint stage, uint ring) {
    return stage + STAGE_BYTES == ring + RING_BYTES ? ring : stage + STAGE_BYTES;
}

// Starts filling a stage, if any of k is left. Either way this makes one group of copies.
INLINE void fill_stage(Feed *feed, int k_left) {
    if (k_left >= TILE_DEPTH)
        copy_step(&feed->a, &feed->b, feed->empty, k_left, false);
    else if (k_left > 0)
        copy_step(&feed->a, &feed->b, feed->empty, k_left, true);
    __asm__ volatile("cp.async.commit_group;" ::: "memory");
    feed->empty = after(feed->empty, feed->ring);
}

// Turns to `count` terms of a tile, from `start` on.
INLINE void aim_feed(Feed *feed, const Job *job, Source a, Source b, Place corner, int start,
                     int count) {
    feed->a = open_stream(A_ALONG_K, A_UNIT_BYTES, 1, a,
                          index_of(job->a, corner.member, corner.row, start),
                          A_ALONG_K ? job->a.row : job->a.column,
                          min(job->m - corner.row, TILE_ROWS));
#if B_BITS
    feed->b = open_weights(job, b, corner, start);
#else
    feed->b = open_stream(B_ALONG_K, B_UNIT_BYTES, 1 + B_WIDENS, b,
                          index_of(job->b, corner.member, start, corner.column),
                          B_ALONG_K ? job->b.column : job->b.row,
                          min(job->n - corner.column, TILE_COLUMNS));
#endif
    feed->full = feed->empty = feed->ring;
    ROLLED for (int step = 0; step < AHEAD; step++) fill_stage(feed, count - step * TILE_DEPTH);
}

// Returns the next stage once it is full, and every work-item has come this far.
INLINE uint await_stage(Feed *feed) {
    const uint stage = feed->full;
    feed->full = after(stage, feed->ring);
    __asm__ volatile("cp.async.wait_group %0;" ::"n"(AHEAD - 1) : "memory");
    publish_copies();
    barrier(CLK_LOCAL_MEM_FENCE);
    return stage;
}

// Takes the terms that are left from the stage being multiplied on.
INLINE void fill_ahead(Feed *feed, int k_left) {
    fill_stage(feed, k_left - AHEAD * TILE_DEPTH);
}

INLINE void free_stage(Feed *feed, uint stage) {}
INLINE void close_feed(void) {}

INLINE Feed new_feed(uint ring) {
    Feed feed;
    feed.ring = ring;
    return feed;
}

INLINE bool open_feed(Feed *feed, const Job *job) {
    return true;
}

INLINE Piece following(Schedule schedule, Piece piece, int *worker) {
    return next_piece(schedule, piece);
}
