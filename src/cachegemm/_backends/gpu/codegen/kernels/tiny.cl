// The product of a long stack of tiny matrices, which takes as long as moving them does.
//
// A work-group copies MEMBERS members of both operands to local memory, in the order in which they
// lie, so that its loads are dense whatever their size. Each work-item then sums a block of one
// member. The sums leave through local memory too, in the order of the result.
//
// The members' sizes ROWS, COLUMNS and TERMS are constants. X_BY_ROWS says how an operand's members
// lie, and X_IS_DENSE that they have no gaps, neither within nor between them. The schedule's
// `whole` counts them. A work-item moves X_UNIT neighbouring elements at once: 1, or 2 halves.
//
// With IS_TALL, `a` and the result have many rows, and are cut into slices of ROWS rows. Those take
// the place of the members. A work-group's slices all belong to one product, and share its `b`.

#define A_SIZE (ROWS * TERMS)
#define B_SIZE (TERMS * COLUMNS)
#define OUT_SIZE (ROWS * COLUMNS)
#define DOWN ((ROWS + ITEM_ROWS - 1) / ITEM_ROWS) // blocks in a member
#define ACROSS ((COLUMNS + ITEM_COLUMNS - 1) / ITEM_COLUMNS)
#define GROUP_ROWS (IS_TALL ? MEMBERS * ROWS : ROWS)
#define B_MEMBERS (IS_TALL ? 1 : MEMBERS)
#define B_START (IS_TALL ? MEMBERS * PITCH : A_SIZE)
#define TURNS(elements, unit) (((elements) / (unit) + ITEMS - 1) / ITEMS)
#define A_TURNS TURNS(MEMBERS * A_SIZE, A_UNIT)
#define B_TURNS TURNS(B_MEMBERS * B_SIZE, B_UNIT)
#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)

// What a work-group takes of an operand, or of the result: so many rows of so many members.
typedef struct {
    int first, count, top, rows;
} Share;

// One operand. The first six fields are constants, and `rows` is the most that a share has.
typedef struct {
    int type, rows, columns, unit;
    bool by_rows, is_dense;
    bool conjugate;
    Source data;
    Layout layout;
} Side;

typedef struct {
    sum_t value;
    uint halves;
} Unit;

INLINE uint nth_element(int turn, int unit) {
    return (turn * ITEMS + get_local_id(0) % ITEMS) * unit;
}

INLINE Share own_share(const Job *job) {
    const uint group = get_group_id(0), groups = (job->m + GROUP_ROWS - 1) / GROUP_ROWS;
    const int first = group * MEMBERS, top = group % groups * GROUP_ROWS;
    if (IS_TALL)
        return MAKE(Share){(int)(group / groups), 1, top, min(job->m - top, GROUP_ROWS)};
    return MAKE(Share){first, min(job->schedule.whole - first, MEMBERS), 0, ROWS};
}

// Elements past the end of the share repeat one within it.
INLINE Unit fetch(Side side, Share share, int turn) {
    const uint size = side.rows * side.columns;
    const uint end = share.count * (side.is_dense ? share.rows * side.columns : size);
    const uint element = min(nth_element(turn, side.unit), end - side.unit);
    const long start = index_of(side.layout, share.first, share.top, 0);
    const uint within = element % size;
    const int row = side.by_rows ? within / side.columns : within % side.rows;
    const int column = side.by_rows ? within % side.columns : within / side.rows;
    const long index = index_of(side.layout, share.first + (IS_TALL ? 0 : element / size),
                                share.top + min(row, share.rows - 1), column);
    Unit unit;
    if (side.unit == 2)
        unit.halves = ((global const uint *)(side.data + 2 * start))[element / 2];
    else
        unit.value = load_sum(side.data, side.type, side.is_dense ? start + element : index);
    return unit;
}

INLINE sum_t nth_half(int type, uint halves, int nth) {
#if SUM_TYPE == FLOAT32
    const ushort bits = halves >> 16 * nth;
    return type == FLOAT16 ? vload_half(0, (const half *)&bits) : as_float((uint)bits << 16);
#else
    return 0;
#endif
}

// Returns where the nth of a unit's elements lies among the staged ones.
INLINE uint staged_at(uint size, uint element, int nth) {
    const uint from = element + nth * (size % 2); // only in members of odd size can a unit straddle
    return from / size * PITCH + from % size + nth * (1 - size % 2);
}

// Stages so many members or slices of `size` elements. Slices are always staged by rows.
INLINE void stage(Side side, uint count, uint size, local sum_t *staged, int turn, Unit unit) {
    uint element = nth_element(turn, side.unit);
    if (element >= count * size)
        return;
    if (IS_TALL && count > 1 && !side.by_rows)
        element = element % side.rows * side.columns + element / side.rows;
    EACH(i, 2) {
        const sum_t value = side.unit == 2 ? nth_half(side.type, unit.halves, i) : unit.value;
        if (i < side.unit)
            staged[staged_at(size, element, i)] = conjugate_if(side.conjugate, value);
    }
}

// NVIDIA's compilers lose the division where a loop finds the row of `element + 1` by dividing.
INLINE Place next_place(Place place) {
    place.column++;
    if (COLUMNS % 2 && place.column == COLUMNS)
        place.column = 0, place.row++;
    if (OUT_SIZE % 2 && !IS_TALL && place.row == ROWS)
        place.row = 0, place.member++;
    return place;
}

INLINE void deliver(const Epilogue *e, Share share, local const sum_t *staged, uint element) {
    const Layout layout = e->job->out;
    const int type = form_of(e).result_type;
    scale_t values[CHUNK];
    const uint size = GROUP_ROWS * COLUMNS, within = IS_TALL ? element : element % size;
    Place place = {(int)(share.first + (IS_TALL ? 0 : element / size)),
                   (int)(share.top + within / COLUMNS), (int)(within % COLUMNS)};
    EACH(i, OUT_UNIT) {
        if (i)
            place = next_place(place);
        const sum_t run = staged[staged_at(OUT_SIZE, element, i)];
        values[i] = result_at(e, place, fold(e, place, open_total(e, place), run));
    }
    const long start = index_of(layout, share.first, share.top, 0);
#if OUT_UNIT == 2
    const uint low = type == FLOAT16 ? half_bits(values[0]) : bfloat16_bits(values[0]);
    const uint high = type == FLOAT16 ? half_bits(values[1]) : bfloat16_bits(values[1]);
    ((global uint *)(e->out + 2 * start))[element / 2] = low | high << 16;
#else
    store(e->out, type, OUT_IS_DENSE ? start + element : index_at(layout, place), 0, values, 1,
          false);
#endif
}

// A block's lines lie DOWN, or ACROSS, apart. Those past the edge repeat the last one.
INLINE void sum_block(local const sum_t *a, local const sum_t *b, int top, int left,
                      run_t runs[ITEM_ROWS][ITEM_COLUMNS]) {
    EACH(i, ITEM_ROWS) EACH(j, ITEM_COLUMNS) runs[i][j] = empty_run();
    _Pragma("unroll 4") for (int p = 0; p < TERMS; p++) {
        sum_t of_b[ITEM_COLUMNS];
        EACH(j, ITEM_COLUMNS) {
            const int column = min(left + j * ACROSS, COLUMNS - 1);
            of_b[j] = b[B_BY_ROWS ? p * COLUMNS + column : column * TERMS + p];
        }
        EACH(i, ITEM_ROWS) {
            const int row = min(top + i * DOWN, ROWS - 1);
            const sum_t of_a = a[A_BY_ROWS || IS_TALL ? row * TERMS + p : p * ROWS + row];
            EACH(j, ITEM_COLUMNS) runs[i][j] = extend(runs[i][j], of_a, of_b[j]);
        }
    }
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void product(JOB_ARGUMENTS) {
    AWAIT_EARLIER_KERNELS;
    LOCAL_ARRAY sum_t staged[MEMBERS * PITCH + IS_TALL * B_SIZE];
    const Share share = own_share(&job), b_share = {share.first, share.count, 0, TERMS};
    // clang-format off
    const Side left = {A_TYPE, GROUP_ROWS, TERMS, A_UNIT, A_BY_ROWS, A_IS_DENSE,
                       job.conjugate_a != 0, a, job.a};
    const Side right = {B_TYPE, TERMS, COLUMNS, B_UNIT, B_BY_ROWS, B_IS_DENSE, job.conjugate_b != 0,
                        b, job.b};
    // clang-format on

    // All loads come before the first store, so that they are in flight together.
    Unit of_a[A_TURNS], of_b[B_TURNS];
    EACH(i, A_TURNS) of_a[i] = fetch(left, share, i);
    EACH(i, B_TURNS) of_b[i] = fetch(right, b_share, i);
    EACH(i, A_TURNS) stage(left, MEMBERS, A_SIZE, staged, i, of_a[i]);
    EACH(i, B_TURNS) stage(right, B_MEMBERS, B_SIZE, staged + B_START, i, of_b[i]);
    barrier(CLK_LOCAL_MEM_FENCE);

    // Neighbours take different members, which PITCH keeps on different banks.
    const uint id = get_local_id(0) % ITEMS, block = id / MEMBERS;
    const int top = block / ACROSS, start = block % ACROSS;
    local sum_t *member = staged + id % MEMBERS * PITCH;
    run_t runs[ITEM_ROWS][ITEM_COLUMNS];
    if (top < DOWN)
        sum_block(member, (IS_TALL ? staged : member) + B_START, top, start, runs);
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(i, ITEM_ROWS) EACH(j, ITEM_COLUMNS) {
        const int row = top + i * DOWN, column = start + j * ACROSS;
        if (top < DOWN && row < ROWS && column < COLUMNS)
            member[row * COLUMNS + column] = value_of(runs[i][j]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    Epilogue e = EPILOGUE;
    e.is_inside = true;
    _Pragma("unroll 4") for (int turn = 0; turn < TURNS(MEMBERS * OUT_SIZE, OUT_UNIT); turn++) {
        if (nth_element(turn, OUT_UNIT) < share.count * share.rows * COLUMNS)
            deliver(&e, share, staged, nth_element(turn, OUT_UNIT));
    }
}
