// Adds up the int32 sums of byte products that stand for one wider sum. They are the DIAGONALS of
// _digits.py, each of which counts 256 times the one before, or else the slices of _long_bytes.py.
// The verdict has a bit for each diagonal that was computed.

#ifdef DIAGONALS
#define EACH_SUM(d) UNROLL for (int d = 0; d < DIAGONALS; d++)
#define SUMS DIAGONALS
#define SHIFT 8
#define EXISTS(d) (*verdict >> (d) & 1)
#else
#define EACH_SUM(d) for (int d = 0; d < SUMS; d++)
#define SUMS job.schedule.split
#define SHIFT 0
#define EXISTS(d) 1
#endif

// `a` holds them in padded rows, each member's one after another. The schedule's `whole` counts
// the members. A work-item takes one chunk.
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
        EACH_SUM(d) {
            // With a branch in place of this, each load would wait for the one before.
            const long index = index_of(job.a, member * SUMS + d * EXISTS(d), row, column + i);
            sums.at[i] += (load_sum(a, INT32, index) & -(sum_t)EXISTS(d)) << SHIFT * d;
        }
    }
    apply_epilogue(&e, MAKE(Place){member, row, column}, &sums);
}
