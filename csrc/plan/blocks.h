/* The sizes of the blocks in which a product passes through the caches. */
#ifndef CG_PLAN_BLOCKS_H
#define CG_PLAN_BLOCKS_H

#include "plan/division.h"

/* kc sets the order of the sums, so it must not depend on the thread count. The others may. */
typedef struct {
    ptrdiff_t mr;
    ptrdiff_t kc;    /* a run: terms in one chain of multiply-adds */
    ptrdiff_t depth; /* whole runs that are packed together */
    int k_shift;     /* the kernel counts k in units of 2^k_shift elements */

    ptrdiff_t nc;    /* columns of b that stay in L2 together */
    ptrdiff_t chunk; /* rows that a thread claims at once; members or slabs packed at once */
    ptrdiff_t mc, block_cols; /* the part of the result that is in progress at one time */
    int threads;              /* as many of the division's as get a part */
    ptrdiff_t row_groups;     /* blocked: threads that can work on one block of b */
    ptrdiff_t chunks_to_help; /* blocked: a thread joins another's task if so many are left */

    ptrdiff_t a_stride, b_stride, c_stride; /* bytes between packed rows, panels, scratch rows */
    bool shares_a;   /* a is packed once, by the first thread that needs it; else by each */
    bool keeps_sums; /* scratch holds all sums in progress, through several steps along k */
    bool look_ahead; /* the operands are too large to be in L2 already */
    bool prefetch_c; /* each tile fetches its part of the result */
    bool interleave; /* a strip or slab takes its rows from far apart, so each is a long stream */
} cg_blocks;

cg_blocks cg_choose_blocks(const cg_problem *p, const cg_route *route, const cg_division *division,
                           const cg_machine *machine);

#endif
