// The product of a long stack of tiny matrices, which takes as long as moving them does.
//
// A work-group copies MEMBERS members of both operands to local memory, in the order in which they
// lie, so that its loads are dense whatever their size. Each work-item then sums a block of one
// member. The sums leave through local memory too, in the order of the result.
//
// The members' sizes ROWS, COLUMNS and TERMS are constants. X_BY_ROWS says how an operand's members
// lie, and X_IS_DENSE that they have no gaps, neither within nor between them. The schedule's
// `whole` counts them.

#define A_SIZE (ROWS * TERMS)
#define B_SIZE (TERMS * COLUMNS)
#define OUT_SIZE (ROWS * COLUMNS)
#define DOWN ((ROWS + ITEM_ROWS - 1) / ITEM_ROWS) // blocks in a member
#define ACROSS ((COLUMNS + ITEM_COLUMNS - 1) / ITEM_COLUMNS)
#define TURNS(size) ((MEMBERS * (size) + ITEMS - 1) / ITEMS)
#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)

// One operand. The first five fields are constants.
typedef struct {
    int type, rows, columns;
    bool by_rows, is_dense;
    bool conjugate;
    Source data;
    Layout layout;
} Side;

INLINE uint nth_element(int turn) {
    return turn * ITEMS + get_local_id(0) % ITEMS;
}

// Loads an element of the `count` members from `first` on.
INLINE sum_t fetch(Side side, int first, int count, uint element) {
    const uint size = side.rows * side.columns, within = element % size;
    if (element >= count * size)
        return 0;
    if (side.is_dense)
        return load_sum(side.data, side.type, side.layout.offset + (long)first * size + element);
    const int row = side.by_rows ? within / side.columns : within % side.rows;
    const int column = side.by_rows ? within % side.columns : within / side.rows;
    return load_sum(side.data, side.type,
                    index_of(side.layout, first + element / size, row, column));
}

INLINE void stage(Side side, local sum_t *staged, uint element, sum_t value) {
    const uint size = side.rows * side.columns;
    if (element < MEMBERS * size)
        staged[element / size * PITCH + element % size] = conjugate_if(side.conjugate, value);
}

// A block's lines lie DOWN, or ACROSS, apart. Those past the edge repeat the last one.
INLINE void sum_block(local const sum_t *member, int top, int left,
                      run_t runs[ITEM_ROWS][ITEM_COLUMNS]) {
    EACH(i, ITEM_ROWS) EACH(j, ITEM_COLUMNS) runs[i][j] = empty_run();
    _Pragma("unroll 4") for (int p = 0; p < TERMS; p++) {
        sum_t of_b[ITEM_COLUMNS];
        EACH(j, ITEM_COLUMNS) {
            const int column = min(left + j * ACROSS, COLUMNS - 1);
            of_b[j] = member[A_SIZE + (B_BY_ROWS ? p * COLUMNS + column : column * TERMS + p)];
        }
        EACH(i, ITEM_ROWS) {
            const int row = min(top + i * DOWN, ROWS - 1);
            const sum_t of_a = member[A_BY_ROWS ? row * TERMS + p : p * ROWS + row];
            EACH(j, ITEM_COLUMNS) runs[i][j] = extend(runs[i][j], of_a, of_b[j]);
        }
    }
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void product(JOB_ARGUMENTS) {
    AWAIT_EARLIER_KERNELS;
    LOCAL_ARRAY sum_t staged[MEMBERS * PITCH];
    const int first = get_group_id(0) * MEMBERS, count = min(job.schedule.whole - first, MEMBERS);
    const Side left = {A_TYPE, ROWS, TERMS, A_BY_ROWS, A_IS_DENSE, job.conjugate_a != 0, a, job.a};
    const Side right = {B_TYPE,     TERMS, COLUMNS, B_BY_ROWS, B_IS_DENSE, job.conjugate_b != 0,
                        b,          job.b};

    // All loads come before the first store, so that they are in flight together.
    sum_t of_a[TURNS(A_SIZE)], of_b[TURNS(B_SIZE)];
    EACH(i, TURNS(A_SIZE)) of_a[i] = fetch(left, first, count, nth_element(i));
    EACH(i, TURNS(B_SIZE)) of_b[i] = fetch(right, first, count, nth_element(i));
    EACH(i, TURNS(A_SIZE)) stage(left, staged, nth_element(i), of_a[i]);
    EACH(i, TURNS(B_SIZE)) stage(right, staged + A_SIZE, nth_element(i), of_b[i]);
    barrier(CLK_LOCAL_MEM_FENCE);

    // Neighbours take different members, which PITCH keeps on different banks.
    const uint id = get_local_id(0) % ITEMS, block = id / MEMBERS;
    const int top = block / ACROSS, start = block % ACROSS;
    local sum_t *member = staged + id % MEMBERS * PITCH;
    run_t runs[ITEM_ROWS][ITEM_COLUMNS];
    if (top < DOWN)
        sum_block(member, top, start, runs);
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(i, ITEM_ROWS) EACH(j, ITEM_COLUMNS) {
        const int row = top + i * DOWN, column = start + j * ACROSS;
        if (top < DOWN && row < ROWS && column < COLUMNS)
            member[row * COLUMNS + column] = value_of(runs[i][j]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    const Epilogue e = EPILOGUE;
    _Pragma("unroll 4") for (int turn = 0; turn < TURNS(OUT_SIZE); turn++) {
        const uint element = nth_element(turn), own = element / OUT_SIZE, at = element % OUT_SIZE;
        const Place place = {(int)(first + own), (int)(at / COLUMNS), (int)(at % COLUMNS)};
        if (own < count)
            apply_epilogue_to_element(&e, place, staged[own * PITCH + at]);
    }
}
