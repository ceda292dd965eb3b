// Adds up the DIAGONALS sums of byte products that stand for one of wide integers (see _digits.py).

// `a` holds them as int32 in padded rows, each member's one after another. The schedule's `whole`
// counts the members. A work-item takes one chunk.
kernel void assemble(JOB_ARGUMENTS) {
    AWAIT_EARLIER_KERNELS;
    const Epilogue e = EPILOGUE;
    const uint chunks = (job.n + CHUNK - 1) / CHUNK, id = get_global_id(0);
    const int member = id / chunks / job.m, row = id / chunks % job.m, column = id % chunks * CHUNK;
    if (member >= job.schedule.whole)
        return;
    Chunk sums;
    UNROLL for (int i = 0; i < CHUNK; i++) {
        sums.at[i] = 0;
        UNROLL for (int d = 0; d < DIAGONALS; d++) {
            const long index = index_of(job.a, member * DIAGONALS + d, row, column + i);
            sums.at[i] += load_sum(a, INT32, index) << 8 * d;
        }
    }
    finish(&e, MAKE(Place){member, row, column}, &sums);
}
