// Split-k within one launch: the work-groups of a cluster each sum a piece of the same tile.
//
// Each leaves its sums in a slot in its own local memory, and then adds up a share of all the
// slots, in the order of k. That takes the place of `gather`, and of its launch. Whether there are
// clusters is up to the launch, so the same build also serves without. This is for CUDA alone.

#if GATHERS_IN_CLUSTER
#define MOST_PIECES 8 // the largest cluster that every card takes

INLINE uint pieces_in_cluster(void) {
    uint count;
    __asm__("mov.u32 %0, %%cluster_nctarank;" : "=r"(count));
    return count;
}

INLINE vector_t read_from(uint piece, const vector_t *own) {
    const vector_t *there;
    __asm__("mapa.u64 %0, %1, %2;" : "=l"(there) : "l"(own), "r"(piece));
    return *there;
}

INLINE void gather_in_cluster(const Epilogue *e) {
    const Job *job = e->job;
    const uint pieces = pieces_in_cluster(), group = get_group_id(0);
    const Place corner = corner_of(job->schedule, group / pieces);
    const uint chunks = min(job->m - corner.row, TILE_ROWS) * ROW_CHUNKS;
    __asm__ volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
    // Several chunks at once gain nothing, and their registers make the loop over k a tenth slower.
    ROLLED for (uint chunk = group % pieces * ITEMS + item_id(); chunk < chunks;
                chunk += pieces * ITEMS) {
        const Place place = moved(corner, chunk / ROW_CHUNKS, chunk % ROW_CHUNKS * CHUNK);
        Chunk totals, runs[MOST_PIECES];
        UNROLL for (uint i = 0; i < MOST_PIECES; i++) {
            if (i < pieces)
                runs[i].whole = swapped(read_from(i, e->slots + chunk));
        }
        open_totals(e, place, &totals);
        UNROLL for (uint i = 0; i < MOST_PIECES; i++) {
            if (i < pieces)
                fold_runs(e, place, &totals, &runs[i]);
        }
        close_totals(e, place, &totals);
    }
    // No work-group may end while another reads its slot.
    __asm__ volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}
#endif
