/* Where each buffer lies in a product's one workspace. */
#ifndef CG_PLAN_LAYOUT_H
#define CG_PLAN_LAYOUT_H

#include "plan/blocks.h"

/* Offsets into workspaces, which nest: the whole holds one for each member thread, each of those
 * one for each slice thread, and each of those the scratch of each thread. A buffer that is not
 * needed has the offset 0. */
typedef struct {
    struct {
        ptrdiff_t a, b, c, carry, bytes;
    } thread;
    struct {
        ptrdiff_t macro_tiles, stamps, a, c, threads, bytes;
    } product;
    struct {
        ptrdiff_t total, partials, products, bytes;
    } member;
    ptrdiff_t bytes;
} cg_layout;

cg_layout cg_lay_out(const cg_problem *p, const cg_route *route, const cg_division *division,
                     const cg_blocks *blocks);

#endif
