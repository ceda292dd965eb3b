/* The choice among the search's loops. They need no more than the vectors' width tells. */
#include "kernels/sieve.h"

extern const cg_sieve cg_portable_sieves[2], cg_avx2_sieves[2], cg_avx512_sieves[2];

const cg_sieve *cg_find_sieve(const cg_isa *isa, cg_type type) {
    const cg_sieve *sieves = cg_portable_sieves;
#if defined(__x86_64__)
    if (isa->vector_bytes >= 32)
        sieves = isa->vector_bytes == 64 ? cg_avx512_sieves : cg_avx2_sieves;
#else
    (void)isa;
#endif
    return &sieves[type == CG_F64];
}
