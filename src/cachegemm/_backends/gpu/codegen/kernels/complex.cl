// Joins the three real products of _complex.py, for assemble.cl. `a` holds them in padded rows.

INLINE Chunk assembled(const Job *job, Source a, Source b, Source slots, Place place) {
    float2 p[3]; // of the real parts, of the imaginary ones, and of their sums
    UNROLL for (int i = 0; i < 3; i++) {
        p[i] = ((global const float2 *)a)[index_of(job->a, i, place.row, place.column) / CHUNK];
    }
    const float2 real = p[0] - p[1], imaginary = p[2] - p[0] - p[1];
    const Chunk sums = {MAKE(vector_t)(real.x, imaginary.x, real.y, imaginary.y)};
    return sums;
}
