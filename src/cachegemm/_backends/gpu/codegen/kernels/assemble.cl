// The last pass of a scheme over a single result. complex.cl or residues.cl supplies `assembled`,
// which makes a chunk's sums from the products of the parts. A work-item takes one chunk.

kernel void assemble(JOB_ARGUMENTS) {
    AWAIT_EARLIER_KERNELS;
    const Epilogue e = EPILOGUE;
    const uint chunks = (job.n + CHUNK - 1) / CHUNK, id = get_global_id(0);
    const Place place = {0, (int)(id / chunks), (int)(id % chunks * CHUNK)};
    if (place.row >= job.m || is_gated_off(&job, verdict))
        return;
    const Chunk sums = assembled(&job, a, b, (Source)slots, place);
    apply_epilogue(&e, place, &sums);
}
