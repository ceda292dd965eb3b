// One level of Strassen's method, around a stack of seven products that any kernel may compute.
//
// It adds rows of `a` to other rows, and columns of `b` to other columns, so all these lines are
// first scaled to like norms. They also have to pass the rule of csrc/core/fullness.h, from which
// the host takes CLIP, RANGE and LEAST_OVERLAP.
//
// An odd size is rounded up: the second half is then one line short, and padded with zeros.

#define SLICES 16 // work-items that share a line; a work-group takes as many lines
#define NEVER_FULL (-1)

// One buffer has these for the rows of `a`, and then for the columns of `b`.
typedef struct {
    real_t in, back; // powers of two, for the operand and for the result
    real_t fullness;
} Line;

typedef struct {
    Layout from;
    int lines, k, along_k, first_line;
} Measure;

typedef struct {
    int m, n;
} Compare;

typedef struct {
    Layout from, to;
    int rows, columns;
    int is_b, first_line;
} Spread;

#if IS_COMPLEX(SUM_TYPE)
#define REALS 2
#define OVER_PARTS(f, value, with) (f((value).x, with) + f((value).y, with))
#define SCALED(value, by) MAKE(sum_t)((value).x * (by), (value).y * (by))
#else
#define REALS 1
#define OVER_PARTS(f, value, with) f(value, with)
#define SCALED(value, by) ((value) * (by))
#endif

// A negative clip asks for the square.
INLINE real_t tallied(real_t value, real_t clip) {
    return clip < 0 ? value * value : fmin(fabs(value), clip);
}

// Finds each line's scale and fullness, in two passes: the second needs the first one's result.
kernel void measure(PARAMETERS Measure job, Source source, global Line *lines) {
    AWAIT_EARLIER_KERNELS;
    LOCAL_ARRAY real_t totals[2][SLICES][SLICES + 1];
    const int fast = get_local_id(0) % SLICES, slow = get_local_id(0) / SLICES;
    const int own = job.along_k ? slow : fast, slice = job.along_k ? fast : slow;
    const int wanted = get_group_id(0) * SLICES + own, line = min(wanted, job.lines - 1);
    real_t clip = -1, root = 0, mean = 0;
    UNROLL for (int pass = 0; pass < 2; pass++) {
        real_t total = 0;
        _Pragma("unroll 8") for (int p = slice; p < job.k; p += SLICES) {
            const sum_t value = load_sum(source, SOURCE_TYPE, index_of(job.from, 0, line, p));
            total += OVER_PARTS(tallied, value, clip);
        }
        totals[pass][own][slice] = total;
        barrier(CLK_LOCAL_MEM_FENCE);
        total = 0;
        for (int i = 0; i < SLICES; i++)
            total += totals[pass][own][i];
        mean = total / job.k / REALS;
        if (!pass) { // squares can vanish, so only the second pass shows that a line is all zeros
            root = sqrt(mean);
            clip = root > 0 ? (real_t)CLIP * root : 1;
        }
    }
    if (slice || wanted >= job.lines)
        return;
    const real_t largest = ldexp((real_t)1, RANGE);
    Line found = {0, 0, (real_t)(root == 0 && mean == 0 ? 1 : NEVER_FULL)};
    if (root >= 1 / largest && root <= largest) {
        found.in = ldexp((real_t)1, -ilogb(root));
        found.back = ldexp((real_t)1, ilogb(root));
        found.fullness = mean / clip;
    }
    lines[job.first_line + line] = found;
}

// Gives the verdict, from the least full line of each operand. It runs as one work-group.
kernel void compare(PARAMETERS Compare job, global const Line *lines, global int *verdict) {
    AWAIT_EARLIER_KERNELS;
    LOCAL_ARRAY real_t least[2][SLICES * SLICES];
    const int id = get_local_id(0);
    real_t of_a = 1, of_b = 1;
    for (int i = id; i < job.m; i += SLICES * SLICES)
        of_a = fmin(of_a, lines[i].fullness);
    for (int j = id; j < job.n; j += SLICES * SLICES)
        of_b = fmin(of_b, lines[job.m + j].fullness);
    least[0][id] = of_a;
    least[1][id] = of_b;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (id)
        return;
    for (int i = 1; i < SLICES * SLICES; i++) {
        of_a = fmin(of_a, least[0][i]);
        of_b = fmin(of_b, least[1][i]);
    }
    if (of_a + of_b - 1 < (real_t)LEAST_OVERLAP)
        *verdict = EXTREME;
}

// Writes the seven sums of an operand's scaled quarters. A work-item takes one of each.
kernel void spread(PARAMETERS Spread job, Source source, global sum_t *target,
                   global const Line *lines, global const int *verdict) {
    AWAIT_EARLIER_KERNELS;
    const uint rows = (job.rows + 1) / 2, columns = (job.columns + 1) / 2, id = get_global_id(0);
    if (id >= rows * columns || *verdict == EXTREME)
        return;
    const bool by_rows = job.to.column == 1;
    const int row = by_rows ? id / columns : id % rows, column = by_rows ? id % columns : id / rows;
    sum_t q[4];
    UNROLL for (int i = 0; i < 4; i++) {
        const int y = row + i / 2 * rows, x = column + i % 2 * columns;
        q[i] = (sum_t)0;
        if (y < job.rows && x < job.columns) {
            const sum_t value = load_sum(source, SOURCE_TYPE, index_of(job.from, 0, y, x));
            q[i] = SCALED(value, lines[job.first_line + (job.is_b ? x : y)].in);
        }
    }
    const sum_t of_a[7] = {q[0] + q[3], q[2] + q[3], q[0],       q[3],
                           q[0] + q[1], q[2] - q[0], q[1] - q[3]};
    const sum_t of_b[7] = {q[0] + q[3], q[0],        q[1] - q[3], q[2] - q[0],
                           q[3],        q[0] + q[1], q[2] + q[3]};
    UNROLL for (int i = 0; i < 7; i++) {
        target[index_of(job.to, i, row, column)] = job.is_b ? of_b[i] : of_a[i];
    }
}

// Adds up the seven products, which `a` holds in padded rows, into the result's four quarters.
// `slots` holds the lines. A work-item takes a chunk of each quarter.
kernel void assemble(JOB_ARGUMENTS) {
    AWAIT_EARLIER_KERNELS;
    const Epilogue e = EPILOGUE;
    const uint rows = (job.m + 1) / 2, columns = (job.n + 1) / 2, id = get_global_id(0);
    const uint chunks = (columns + CHUNK - 1) / CHUNK;
    const int row = id / chunks, column = id % chunks * CHUNK;
    if (row >= rows || is_gated_off(&job, verdict))
        return;
    global const Line *lines = (global const Line *)slots;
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
        const int y = row + i / 2 * rows, x = column + i % 2 * columns;
        const real_t by_row = lines[min(y, job.m - 1)].back;
        Chunk chunk = {sums[i]};
        UNROLL for (int j = 0; j < CHUNK; j++) {
            const real_t by = by_row * lines[job.m + min(x + j, job.n - 1)].back;
            chunk.at[j] = SCALED(chunk.at[j], by);
        }
        apply_epilogue(&within, MAKE(Place){0, y, x}, &chunk);
    }
}
