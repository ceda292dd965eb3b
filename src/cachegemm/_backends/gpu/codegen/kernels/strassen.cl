// One level of Strassen's method, around a stack of seven products that any kernel may compute.
//
// An odd size is rounded up: the second half is then one line short, and padded with zeros.

// Below this, no sum of a launch's 2^22 terms can overflow.
#if IN_DOUBLE
#define LARGEST 0x1p498
#else
#define LARGEST 0x1p50f
#endif

typedef struct {
    Layout from, to;
    int rows, columns;
    int type, is_b;
} Spread;

INLINE bool is_ordinary(sum_t value) {
#if IS_COMPLEX(SUM_TYPE)
    return fabs(value.x) <= LARGEST && fabs(value.y) <= LARGEST;
#else
    return fabs(value) <= LARGEST;
#endif
}

// Writes the seven sums of an operand's quarters, and scans it. A work-item takes one of each.
kernel void spread(PARAMETERS Spread job, Source source, global sum_t *target,
                   global int *verdict) {
    AWAIT_EARLIER_KERNELS;
    const uint rows = (job.rows + 1) / 2, columns = (job.columns + 1) / 2, id = get_global_id(0);
    if (id >= rows * columns)
        return;
    const bool by_rows = job.to.column == 1;
    const int row = by_rows ? id / columns : id % rows, column = by_rows ? id % columns : id / rows;
    sum_t q[4];
    UNROLL for (int i = 0; i < 4; i++) {
        const int y = row + i / 2 * rows, x = column + i % 2 * columns;
        const bool exists = y < job.rows && x < job.columns;
        q[i] = exists ? load_sum(source, job.type, index_of(job.from, 0, y, x)) : (sum_t)0;
    }
    if (!(is_ordinary(q[0]) && is_ordinary(q[1]) && is_ordinary(q[2]) && is_ordinary(q[3])))
        *verdict = EXTREME;
    const sum_t of_a[7] = {q[0] + q[3], q[2] + q[3], q[0],       q[3],
                           q[0] + q[1], q[2] - q[0], q[1] - q[3]};
    const sum_t of_b[7] = {q[0] + q[3], q[0],        q[1] - q[3], q[2] - q[0],
                           q[3],        q[0] + q[1], q[2] + q[3]};
    UNROLL for (int i = 0; i < 7; i++) {
        target[index_of(job.to, i, row, column)] = job.is_b ? of_b[i] : of_a[i];
    }
}

// Adds up the seven products, which `a` holds in padded rows, into the result's four quarters.
// A work-item takes a chunk of each.
kernel void assemble(JOB_ARGUMENTS) {
    AWAIT_EARLIER_KERNELS;
    const Epilogue e = EPILOGUE;
    const uint rows = (job.m + 1) / 2, columns = (job.n + 1) / 2, id = get_global_id(0);
    const uint chunks = (columns + CHUNK - 1) / CHUNK;
    const int row = id / chunks, column = id % chunks * CHUNK;
    if (row >= rows || is_gated_off(&job, verdict))
        return;
    vector_t p[7];
    UNROLL for (int i = 0; i < 7; i++) {
        p[i] = ((global const vector_t *)a)[index_of(job.a, i, row, column) / CHUNK];
    }
    const vector_t sums[4] = {p[0] + p[3] - p[4] + p[6], p[2] + p[4], p[1] + p[3],
                              p[0] - p[1] + p[2] + p[5]};
    UNROLL for (int i = 0; i < 4; i++) {
        Job quarter = job; // ends where this half of the columns does
        quarter.n = i % 2 ? job.n : columns;
        quarter.out_in_chunks &= i % 2 * columns % CHUNK == 0;
        Epilogue within = e;
        within.job = &quarter;
        const Chunk chunk = {sums[i]};
        apply_epilogue(&within, MAKE(Place){0, row + i / 2 * rows, column + i % 2 * columns},
                       &chunk);
    }
}
