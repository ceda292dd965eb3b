/* Memory that a kernel fetches for later, while it multiplies. */
#ifndef CG_KERNELS_LOOKAHEAD_H
#define CG_KERNELS_LOOKAHEAD_H

#include "core/base.h"

/* Memory that will be needed soon: `rows` rows of `lines` cache lines, `stride` bytes apart. Memory
 * delivers more to several streams than to one, so that is only the first of CG_STREAMS such parts,
 * which lie `apart` bytes from each other and are fetched side by side. */
enum { CG_STREAMS = 4 };
typedef struct {
    const char *start;
    ptrdiff_t lines, stride, rows, apart;
} cg_region;

/* A kernel fetches `rate` lines of each part every `tick` steps along k. Spread so thinly, the
 * misses hide behind the arithmetic; in one burst they would fill the miss queue and stall. */
enum { CG_SHORTEST_TICK = 8, CG_TICK = 64 }; /* a tick is a power of two between these */
typedef struct {
    ptrdiff_t left; /* lines of the row in hand, from `next` on; 0 when all is fetched */
    const char *next;
    ptrdiff_t apart, rate, tick;
    int region_count; /* they are fetched last first */
    cg_region regions[2];
} cg_lookahead;

CG_INLINE void cg_take_next_row(cg_lookahead *ahead) {
    if (!ahead->region_count)
        return;
    cg_region *region = &ahead->regions[ahead->region_count - 1];
    ahead->next = region->start;
    ahead->left = region->lines;
    ahead->apart = region->apart;
    if (--region->rows)
        region->start += region->stride;
    else
        ahead->region_count--;
}

CG_INLINE void cg_look_ahead(cg_lookahead *ahead) {
    const ptrdiff_t lines = cg_min(ahead->rate, ahead->left);
    const char *next = ahead->next, *end = next + lines * CG_LINE;
    const ptrdiff_t apart = ahead->apart;
    do {
#pragma GCC unroll 4
        for (int part = 0; part < CG_STREAMS; part++)
            __builtin_prefetch(next + part * apart, 0, 2);
    } while ((next += CG_LINE) != end);
    ahead->next = end;
    ahead->left -= lines;
    if (!ahead->left)
        cg_take_next_row(ahead);
}

#endif
