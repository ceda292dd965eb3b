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

// Makes this work-item's finished copies visible to the tensor cores.
INLINE void publish_copies(void) {
    __asm__ volatile(HIDDEN "fence.proxy.async.shared::cta;" ::: "memory");
}

// Waits for the products of the stage before this one.
INLINE void release_stage(void) {
    __asm__ volatile(HIDDEN "wgmma.wait_group.sync.aligned 1;" ::: "memory");
}

INLINE void await_sums(part_t *sums) {
    __asm__ volatile(HIDDEN "wgmma.wait_group.sync.aligned 0;" : WGMMA_SUMS(sums)::"memory");
}
