// The product of a long stack of tiny matrices, which takes as long as moving them does.
//
// A work-group copies MEMBERS members of both operands to local memory, in the order in which they
// lie, so that its loads are dense whatever their size. Each work-item then sums a block of one
// member. The sums leave through local memory too, in the order of the result.
//
// The members' sizes ROWS, COLUMNS and TERMS are constants. X_BY_ROWS says how an operand's members
// lie, and X_IS_DENSE that they have no gaps, neither within nor between them. The schedule's
// `whole` counts them. A work-item moves X_UNIT neighbouring elements at once: 1, or 2 halves.

#define A_SIZE (ROWS * TERMS)
#define B_SIZE (TERMS * COLUMNS)
#define OUT_SIZE (ROWS * COLUMNS)
#define DOWN ((ROWS + ITEM_ROWS - 1) / ITEM_ROWS) // blocks in a member
#define ACROSS ((COLUMNS + ITEM_COLUMNS - 1) / ITEM_COLUMNS)
#define TURNS(size, unit) ((MEMBERS * (size) / (unit) + ITEMS - 1) / ITEMS)
#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)

// One operand. The first six fields are constants.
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

// Loads from the `count` members from `first` on. Elements past their end repeat the last one.
INLINE Unit fetch(Side side, int first, int count, int turn) {
    const uint size = side.rows * side.columns;
    const uint element = min(nth_element(turn, side.unit), count * size - side.unit);
    const long start = side.layout.offset + (long)first * size;
    const uint within = element % size;
    const int row = side.by_rows ? within / side.columns : within % side.rows;
    const int column = side.by_rows ? within % side.columns : within / side.rows;
    const long index = index_of(side.layout, first + element / size, row, column);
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

INLINE void stage(Side side, local sum_t *staged, int turn, Unit unit) {
    const uint size = side.rows * side.columns, element = nth_element(turn, side.unit);
    if (element >= MEMBERS * size)
        return;
    EACH(i, 2) {
        const sum_t value = side.unit == 2 ? nth_half(side.type, unit.halves, i) : unit.value;
        if (i < side.unit)
            staged[staged_at(size, element, i)] = conjugate_if(side.conjugate, value);
    }
}

INLINE void deliver(const Epilogue *e, int first, local const sum_t *staged, uint element) {
    const Layout layout = e->job->out;
    const int type = form_of(e).result_type;
    scale_t values[CHUNK];
    Place place;
    EACH(i, OUT_UNIT) {
        const uint within = (element + i) % OUT_SIZE;
        place = MAKE(Place){(int)(first + (element + i) / OUT_SIZE), (int)(within / COLUMNS),
                            (int)(within % COLUMNS)};
        const sum_t run = staged[staged_at(OUT_SIZE, element, i)];
        values[i] = result_at(e, place, fold(e, place, open_total(e, place), run));
    }
    const long start = layout.offset + (long)first * OUT_SIZE;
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
    // clang-format off
    const Side left = {A_TYPE, ROWS, TERMS, A_UNIT, A_BY_ROWS, A_IS_DENSE, job.conjugate_a != 0, a,
                       job.a};
    const Side right = {B_TYPE, TERMS, COLUMNS, B_UNIT, B_BY_ROWS, B_IS_DENSE, job.conjugate_b != 0,
                        b, job.b};
    // clang-format on

    // All loads come before the first store, so that they are in flight together.
    Unit of_a[TURNS(A_SIZE, A_UNIT)], of_b[TURNS(B_SIZE, B_UNIT)];
    EACH(i, TURNS(A_SIZE, A_UNIT)) of_a[i] = fetch(left, first, count, i);
    EACH(i, TURNS(B_SIZE, B_UNIT)) of_b[i] = fetch(right, first, count, i);
    EACH(i, TURNS(A_SIZE, A_UNIT)) stage(left, staged, i, of_a[i]);
    EACH(i, TURNS(B_SIZE, B_UNIT)) stage(right, staged + A_SIZE, i, of_b[i]);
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

    Epilogue e = EPILOGUE;
    e.is_inside = true;
    _Pragma("unroll 4") for (int turn = 0; turn < TURNS(OUT_SIZE, OUT_UNIT); turn++) {
        if (nth_element(turn, OUT_UNIT) < count * OUT_SIZE)
            deliver(&e, first, staged, nth_element(turn, OUT_UNIT));
    }
}
