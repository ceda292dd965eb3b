/* The choice among the search's loops. They need no more than the vectors' width tells. */
#include "search/loops.h"

extern const cg_search_loops cg_portable_search_loops[2], cg_avx2_search_loops[2],
    cg_avx512_search_loops[2];

const cg_search_loops *cg_find_search_loops(const cg_isa *isa, cg_type type) {
    const cg_search_loops *loops = cg_portable_search_loops;
#if defined(__x86_64__)
    if (isa->vector_bytes >= 32)
        loops = isa->vector_bytes == 64 ? cg_avx512_search_loops : cg_avx2_search_loops;
#else
    (void)isa;
#endif
    return &loops[type == CG_F64];
}
