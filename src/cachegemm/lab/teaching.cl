// The classic steps from one work-item per element towards a fast product, written to be read.
// All compute c = a b on row-major matrices, with work-groups of SIDE x SIDE work-items.

#define PRODUCT                                                                                    \
    const int m, const int n, const int k, __global const float *a, const long lda,                \
        __global const float *b, const long ldb, __global float *c, const long ldc,                \
        const int a_at, const int b_at, const int c_at
#define START (a += a_at, b += b_at, c += c_at) // a matrix may start inside its buffer
#define GROUP __attribute__((reqd_work_group_size(SIDE, SIDE, 1)))

#define PART 4 // a work-item of the register-blocked kernels holds PART x PART elements
#define TILE (SIDE * PART)
#define DEPTH 32 // terms staged at once there: one for each bank of local memory

// Neighbouring work-items read neighbouring elements of b, which one transaction serves.
__kernel GROUP void per_element(PRODUCT) {
    START;
    const int j = get_global_id(0), i = get_global_id(1);
    if (i >= m || j >= n)
        return;
    float sum = 0;
    for (int p = 0; p < k; p++)
        sum += a[i * lda + p] * b[p * ldb + j];
    c[i * ldc + j] = sum;
}

__kernel GROUP void transpose(const int n, const int k, __global const float *b, const long ldb,
                              const int b_at, __global float *result) {
    const int j = get_global_id(0), p = get_global_id(1);
    if (j < n && p < k)
        result[(long)j * k + p] = b[b_at + p * ldb + j];
}

// Takes b transposed. What helps a CPU hurts here: neighbouring work-items now read a row apart.
__kernel GROUP void transposed(PRODUCT) {
    START;
    const int j = get_global_id(0), i = get_global_id(1);
    if (i >= m || j >= n)
        return;
    float sum = 0;
    for (int p = 0; p < k; p++)
        sum += a[i * lda + p] * b[j * ldb + p];
    c[i * ldc + j] = sum;
}

// Each value fetched from global memory serves SIDE work-items.
__kernel GROUP void local_tiles(PRODUCT) {
    __local float a_tile[SIDE][SIDE], b_tile[SIDE][SIDE];
    START;
    const int x = get_local_id(0), y = get_local_id(1);
    const int j = get_global_id(0), i = get_global_id(1);
    float sum = 0;
    for (int first = 0; first < k; first += SIDE) {
        a_tile[y][x] = i < m && first + x < k ? a[i * lda + first + x] : 0;
        b_tile[y][x] = j < n && first + y < k ? b[(first + y) * ldb + j] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int p = 0; p < SIDE; p++)
            sum += a_tile[y][p] * b_tile[p][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (i < m && j < n)
        c[i * ldc + j] = sum;
}

// Each value read from local memory serves PART multiply-adds. The tile of a is stored transposed,
// so neighbouring work-items write TILE + PADDING floats apart: with no padding, to the same bank.
__kernel GROUP void register_blocks(PRODUCT) {
    __local float a_tile[DEPTH][TILE + PADDING], b_tile[DEPTH][TILE];
    START;
    const int x = get_local_id(0), y = get_local_id(1);
    const int left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;
    float sums[PART][PART] = {{0}};
    for (int first = 0; first < k; first += DEPTH) {
        for (int at = y * SIDE + x; at < TILE * DEPTH; at += SIDE * SIDE) {
            const int i = top + at / DEPTH, j = left + at % TILE;
            const int pa = first + at % DEPTH, pb = first + at / TILE;
            a_tile[at % DEPTH][at / DEPTH] = i < m && pa < k ? a[i * lda + pa] : 0;
            b_tile[at / TILE][at % TILE] = j < n && pb < k ? b[pb * ldb + j] : 0;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int p = 0; p < DEPTH; p++)
            for (int row = 0; row < PART; row++)
                for (int column = 0; column < PART; column++)
                    sums[row][column] += a_tile[p][y * PART + row] * b_tile[p][x * PART + column];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int row = 0; row < PART; row++)
        for (int column = 0; column < PART; column++) {
            const int i = top + y * PART + row, j = left + x * PART + column;
            if (i < m && j < n)
                c[i * ldc + j] = sums[row][column];
        }
}
