/* The choice among the search's loops. They need no more than the vectors' width tells. */
#include "search/loops.h"

extern const cg_search_loops cg_portable_search_loops, cg_avx2_search_loops, cg_avx512_search_loops;

const cg_search_loops *cg_find_search_loops(const cg_isa *isa) {
#if defined(__x86_64__)
    if (isa->vector_bytes >= 32)
        return isa->vector_bytes == 64 ? &cg_avx512_search_loops : &cg_avx2_search_loops;
#else
    (void)isa;
#endif
    return &cg_portable_search_loops;
}
