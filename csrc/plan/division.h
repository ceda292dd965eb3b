/* How a product is divided among threads: by members of the stack, by slices of k, and within. */
#ifndef CG_PLAN_DIVISION_H
#define CG_PLAN_DIVISION_H

#include "plan/route.h"

/* Split-k changes the order of the sums, so a slice's length does not depend on the thread count.
 * Mode "reproducible" is the exception: its slices are its runs, so splitting changes no bit. */
typedef struct {
    ptrdiff_t members, grain; /* in the stack, and as many as a thread claims at once */
    int member_threads, slice_threads, threads; /* across the stack, across slices, within one */
    bool brief;                                 /* too short to wake a sleeping thread for */

    /* Split-k: if not 0, k is cut in slices that are summed apart, `slice_batch` at a time. */
    ptrdiff_t slice, slice_batch;

    /* The product that `threads` threads compute together: a member, or one slice of a part of it.
     * Without split-k, a k shorter than the member's means slices that are added to out in turn. */
    ptrdiff_t m, n, k;
    bool direct;   /* the kernel updates that product's result itself */
    bool triangle; /* only a triangle is computed, as the route has it */
} cg_division;

cg_division cg_divide(const cg_problem *p, const cg_route *route, const cg_machine *machine);

/* The room for one slice's sums. */
CG_INLINE ptrdiff_t cg_partial_bytes(const cg_division *division, const cg_kernel *kernel) {
    return cg_round_up(division->m * division->n * kernel->word, CG_LINE);
}

#endif
