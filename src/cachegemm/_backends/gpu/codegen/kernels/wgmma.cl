// Multiplies one stage with `wgmma`, four warps at a time and asynchronously: Hopper only.
//
// The OpenCL compiler refuses these instructions, so there HIDDEN makes comments of them, which
// that runtime uncovers in the compiled PTX. The host spells out WGMMA, the instruction with its
// SUMS accumulators, and WGMMA_SUMS, their operands.

#define STAGES_IN_USE 1 // by products still running after `release_stage`

// Describes to the tensor cores the lines from `start` on, at one 32-byte slice of k.
INLINE ulong descriptor(bool along_k, uint start, int slice) {
    const ulong swizzle_128 = 1, eight_rows = 8 * ROW_BYTES, square = TILE_DEPTH * ROW_BYTES;
    const uint step = offset_of(along_k, 0, slice * 32 / ELEMENT_BYTES);
    const uint low = (start % (1 << 18) / 16 + step / 16) | (along_k ? 1 : square / 16) << 16;
    return swizzle_128 << 62 | eight_rows / 16 << 32 | low;
}

// Waits for the products of the stage before this one. With B_WIDENS, two slices may still run.
INLINE void release_stage(void) {
    __asm__ volatile(HIDDEN "wgmma.wait_group.sync.aligned %0;" ::"n"(1 + B_WIDENS) : "memory");
}

#if B_WIDENS
// Only the first operand can come from registers, so these kernels compute the tile's transpose.
// Each slice is a group of its own, whose registers must stay as they are until it has ended.
INLINE void multiply_stage(const Job *job, part_t *sums, uint stage, int k_left) {
    Integers integers[SLICES];
    EACH(slice, SLICES) integers[slice] = read_integers(stage, 0, slice);
    EACH(slice, SLICES) {
        uint pairs[4];
        EACH(i, 4) {
            // These two keep the widening between the wait and the fence.
            __asm__ volatile("" : "+r"(integers[slice].words[i % 2][i / 2]));
            pairs[i] = widened_pair(&integers[slice], i % 2, i / 2);
            __asm__ volatile("" : "+r"(pairs[i]));
        }
        __asm__ volatile(HIDDEN "wgmma.fence.sync.aligned;" : WGMMA_SUMS(sums)::"memory");
        __asm__ volatile(HIDDEN WGMMA
                         : WGMMA_SUMS(sums)
                         : "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3]),
                           "l"(descriptor(A_ALONG_K, stage, slice))
                         : "memory");
        __asm__ volatile(HIDDEN "wgmma.commit_group.sync.aligned;" ::: "memory");
        if (slice < SLICES - 1)
            release_stage();
    }
}

// Transposes a warp's 8 x 8 sums. The instruction moves 16 bits of each.
INLINE float2 transposed_pair(const part_t *pair) {
    uint parts[2];
    EACH(i, 2) {
        parts[i] = chosen_bytes(as_uint(pair[0]), as_uint(pair[1]), i ? 0x7632 : 0x5410);
        __asm__ volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(parts[i]));
    }
    return MAKE(float2)(as_float(chosen_bytes(parts[0], parts[1], 0x5410)),
                        as_float(chosen_bytes(parts[0], parts[1], 0x7632)));
}

INLINE void transpose_sums(part_t *sums) {
    UNROLL for (int first = 0; first < SUMS; first += 8) {
        float2 pairs[4];
        EACH(i, 4) pairs[i] = transposed_pair(sums + first + i % 2 * 4 + i / 2 * 2);
        EACH(i, 4) sums[first + 2 * i] = pairs[i].x, sums[first + 2 * i + 1] = pairs[i].y;
    }
}
#else
INLINE void multiply_slices(part_t *sums, uint stage, int a_slice, int b_slice) {
    const uint a_start = stage + offset_of(A_ALONG_K, item_id() / 128 * 64, 0);
    __asm__ volatile(HIDDEN WGMMA
                     : WGMMA_SUMS(sums)
                     : "l"(descriptor(A_ALONG_K, a_start, a_slice)),
                       "l"(descriptor(B_ALONG_K, stage + B_START, b_slice))
                     : "memory");
}

INLINE void multiply_stage(const Job *job, part_t *sums, uint stage, int k_left) {
    __asm__ volatile(HIDDEN "wgmma.fence.sync.aligned;" : WGMMA_SUMS(sums)::"memory");
    UNROLL for (int slice = 0; slice < 2 * TF32; slice++) {
        multiply_slices(sums, stage, slice + 2, slice);
        multiply_slices(sums, stage, slice, slice + 2);
    }
    UNROLL for (int slice = 0; slice < 4 - 2 * TF32; slice++) {
        multiply_slices(sums, stage, slice, slice);
    }
    __asm__ volatile(HIDDEN "wgmma.commit_group.sync.aligned;" ::: "memory");
}
#endif

// Makes this work-item's finished copies visible to the tensor cores.
INLINE void publish_copies(void) {
    __asm__ volatile(HIDDEN "fence.proxy.async.shared::cta;" ::: "memory");
}

INLINE void await_sums(part_t *sums) {
    __asm__ volatile(HIDDEN "wgmma.wait_group.sync.aligned 0;" : WGMMA_SUMS(sums)::"memory");
#if B_WIDENS
    transpose_sums(sums);
#endif
}
