// What one launch computes, and which part of it falls to each worker.
//
// A worker is a work-group, or in direct.cl a work-item. The result is cut into tiles, and k into
// steps of TILE_DEPTH. The first workers take one whole tile each. The steps of the other tiles
// are laid end to end and dealt out in equal shares, so that the last wave fills the device. This
// is Stream-K; where no share straddles two tiles, it is plain split-k.
//
//     tiles    | 0 | 1 | 2 | 3 |     4     |     5     |     6     |
//     workers  | 0 | 1 | 2 | 3 |   4    |   5    |   6    |   7    |
//     slots                    |   0    |1 |  2  |  3  |4 |   5    |
//
// Each piece of such a split tile goes to a slot of its own, which `gather` adds up in order.
// The structs that come from the host match _job.py.

// The parts of the epilogue that apply. Fixed at build time where FIXED_FORM is defined.
typedef struct {
    int result_type, bias_type, alphas_type; // NO_TYPE without a bias, and for a scalar alpha
    int reads_out, activation;
    int resumes, suspends; // whether an earlier or a later launch has other blocks of k
} Form;

typedef struct {
    int tiles_down, tiles_across;
    int whole, split;             // tiles of each kind
    int tile_steps, worker_steps; // allotted to a split tile, and to a Stream-K worker
} Schedule;

typedef union {
    scale_t value;
    ulong room[2];
} Factor;

typedef struct {
    Factor alpha, beta, shift; // the last is a bias of type IN_JOB
    Layout a, b, out, alphas, bias, carried;
    int m, n, k;
    int conjugate_a, conjugate_b;
    int out_in_chunks; // 1 or 2 if that many times CHUNK elements of `out` can be stored at once
    int gate;          // UNGATED, or the bit that `verdict` must have for this launch to run
    Form form;
    Schedule schedule;
} Job;

#define JOB_ARGUMENTS                                                                              \
    PARAMETERS Job job, Source a, Source b, Target out, Source alphas, Source bias,                \
        global sum_t *carried, global vector_t *slots, global const int *verdict

// NVIDIA's assembler ignores the limit on registers if a kernel states its work-group's size.
#if LIMITS_REGISTERS
#define GROUP_OF(items)
#else
#define GROUP_OF(items) __attribute__((reqd_work_group_size(items, 1, 1)))
#endif

#define ROW_CHUNKS (TILE_COLUMNS / CHUNK)
#define SLOT_CHUNKS (TILE_ROWS * ROW_CHUNKS)
#define NO_SLOT (-1)

// An element of the result.
typedef struct {
    int member, row, column;
} Place;

// A worker's current piece: a tile from step `first` on, with `left` steps of its share to go.
typedef struct {
    int tile, first, left, slot;
} Piece;

INLINE bool is_gated_off(const Job *job, global const int *verdict) {
    return job->gate != UNGATED && !(*verdict & job->gate);
}

INLINE Piece first_piece(Schedule schedule, int worker) {
    if (worker < schedule.whole)
        return MAKE(Piece){worker, 0, schedule.tile_steps, NO_SLOT};
    const int nth = worker - schedule.whole, start = nth * schedule.worker_steps;
    const int tile = start / schedule.tile_steps;
    const int left = min(schedule.worker_steps, schedule.split * schedule.tile_steps - start);
    return MAKE(Piece){schedule.whole + tile, start - tile * schedule.tile_steps, left, nth + tile};
}

// Returns this work-group's first piece. That is empty if the launch is gated off.
INLINE Piece opening_piece(const Job *job, global const int *verdict) {
    Piece piece = first_piece(job->schedule, get_group_id(0));
    if (is_gated_off(job, verdict))
        piece.left = 0;
    return piece;
}

INLINE Piece next_piece(Schedule schedule, Piece piece) {
    const int left = piece.left - (schedule.tile_steps - piece.first);
    return MAKE(Piece){piece.tile + 1, 0, left, piece.slot + 1};
}

// Returns the index along k at which a piece ends.
INLINE int end_of(Piece piece, int k) {
    return min((piece.first + piece.left) * TILE_DEPTH, k);
}

// Tiles go column by column through bands of BAND tile rows, so that those which run together
// form a squarish patch, and find each other's operands in the cache.
INLINE Place corner_of(Schedule schedule, int tile) {
    const int per_member = schedule.tiles_down * schedule.tiles_across;
    const int member = tile / per_member, in_member = tile - member * per_member;
    const int top = in_member / (BAND * schedule.tiles_across) * BAND;
    const int in_band = in_member - top * schedule.tiles_across;
    const int height = min(BAND, schedule.tiles_down - top);
    return MAKE(Place){member, (top + in_band % height) * TILE_ROWS,
                       in_band / height * TILE_COLUMNS};
}

INLINE Place moved(Place place, int rows, int columns) {
    return MAKE(Place){place.member, place.row + rows, place.column + columns};
}
