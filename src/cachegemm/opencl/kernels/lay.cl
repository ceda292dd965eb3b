// Copies a stack of matrices into rows that a product kernel reads at full speed.
//
// The source has SOURCE_TYPE and any strides; the target's columns are adjacent. What is written
// is the same bits (with RAW, an unsigned type of their size), the two parts of a split float32
// (with SPLIT), or else the value in the sum's type.
//
// A work-group of SIDE x LINES work-items takes SIDE x SIDE elements. With TRANSPOSES, where the
// source's rows are its fast axis, they pass through local memory.

#ifdef RAW
typedef RAW value_t;
#define LOAD(index) ((global const RAW *)source)[index]
#else
typedef sum_t value_t;
#define LOAD(index) load_sum(source, SOURCE_TYPE, index)
#endif

#if SPLIT
#define GROUP 16 // values whose high parts, and then low parts, fill a row of a stage

INLINE float nearest_tf32(float value) {
    return as_float((as_uint(value) + 0x1000) & ~0x1fff);
}

// Whether the high part stays finite and the low part clear of the denormals.
INLINE bool can_split(float value) {
    return value == 0 || (fabs(value) >= 0x1p-100f && fabs(value) <= 0x1p126f);
}

// `value` is 0 past the last column, up to which the last group is filled.
INLINE void put(global value_t *row, int column, int columns, float value, global int *verdict) {
    if (column / GROUP * GROUP >= columns)
        return;
    global float *high = row + column + column / GROUP * GROUP;
    const float rounded = nearest_tf32(value);
    high[0] = rounded;
    high[GROUP] = nearest_tf32(value - rounded);
    if (!can_split(value))
        *verdict = EXTREME;
}
#else
INLINE void put(global value_t *row, int column, int columns, value_t value, global int *verdict) {
    if (column < columns)
        row[column] = value;
}
#endif

typedef struct {
    Layout from, to;
    int rows, columns;
} Move;

kernel __attribute__((reqd_work_group_size(SIDE * LINES, 1, 1))) void
lay(const Move move, Source source, global value_t *target, global int *verdict) {
    const uint across = (move.columns + SIDE - 1) / SIDE, down = (move.rows + SIDE - 1) / SIDE;
    const uint group = get_group_id(0), member = group / across / down;
    const int top = group / across % down * SIDE, left = group % across * SIDE;
    const int lane = get_local_id(0) % SIDE, line = get_local_id(0) / SIDE;

    // All loads come before the first store, so that they are in flight together.
    value_t values[SIDE / LINES];
    const int row = top + (TRANSPOSES ? lane : line), column = left + (TRANSPOSES ? line : lane);
    const long first = index_of(move.from, member, row, column);
    const long step = LINES * (TRANSPOSES ? move.from.column : move.from.row);
    UNROLL for (int i = 0; i < SIDE / LINES; i++) {
        const bool exists = TRANSPOSES ? row < move.rows && column + i * LINES < move.columns
                                       : row + i * LINES < move.rows && column < move.columns;
        values[i] = exists ? LOAD(first + i * step) : (value_t)0;
    }
#if TRANSPOSES
    local value_t square[SIDE][SIDE + (sizeof(value_t) < 4 ? 4 / sizeof(value_t) : 1)];
    UNROLL for (int i = 0; i < SIDE / LINES; i++) square[lane][line + i * LINES] = values[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 0; i < SIDE / LINES; i++) values[i] = square[line + i * LINES][lane];
#endif
    target += index_of(move.to, member, top + line, 0);
    UNROLL for (int i = 0; i < SIDE / LINES; i++) {
        if (top + line + i * LINES < move.rows)
            put(target + i * LINES * move.to.row, left + lane, move.columns, values[i], verdict);
    }
}
