// Takes the three real products of _complex.py to the epilogue. `a` holds them in padded rows.

// A work-item takes one chunk.
kernel void assemble(JOB_ARGUMENTS) {
    AWAIT_EARLIER_KERNELS;
    const Epilogue e = EPILOGUE;
    const int row = own_chunk(&job).row, column = own_chunk(&job).column;
    if (row >= job.m || is_gated_off(&job, verdict))
        return;
    float2 p[3]; // of the real parts, of the imaginary ones, and of their sums
    UNROLL for (int i = 0; i < 3; i++) {
        p[i] = ((global const float2 *)a)[index_of(job.a, i, row, column) / CHUNK];
    }
    const float2 real = p[0] - p[1], imaginary = p[2] - p[0] - p[1];
    const Chunk sums = {MAKE(vector_t)(real.x, imaginary.x, real.y, imaginary.y)};
    apply_epilogue(&e, MAKE(Place){0, row, column}, &sums);
}
