/* A product's route: its kernel, its path, and how its operands reach the kernel. */
#ifndef CG_PLAN_ROUTE_H
#define CG_PLAN_ROUTE_H

#include "plan/choice.h"

typedef enum {
    CG_SCALE,   /* nothing to multiply: only the epilogue */
    CG_SMALL,   /* all three matrices fit in L1 */
    CG_THIN,    /* few rows: b streams past once, and packing it would not pay */
    CG_BLOCKED, /* everything else */
} cg_path;

/* How an operand reaches the kernel. */
typedef enum {
    CG_IN_PLACE,
    CG_PACKED,    /* block by block, during the product */
    CG_PREPACKED, /* came in the kernel's panels */
} cg_packing;

/* Nothing here depends on the thread count. */
typedef struct {
    const cg_kernel *kernel;
    bool transposed; /* computed as out' = b' a', which the other fields then describe */
    cg_path path;
    cg_form form;
    cg_packing a, b;
    bool direct; /* the kernel updates out itself; else sums go through scratch to the epilogue */
    bool gram;   /* only a triangle is computed: the problem's, or else one that is mirrored */
    ptrdiff_t most_terms; /* if not 0, the kernel's sums could overflow over a longer slice of k */
    double cycles;        /* for one member of the stack, on one thread */
} cg_route;

cg_route cg_choose_route(const cg_problem *p, cg_bounds bounds, const cg_machine *machine);

/* The scan of the operands that is worth making before that choice. */
cg_scan_request cg_scan_before_route(const cg_problem *p, const cg_machine *machine);

/* Columns of b that lie together where the form reads them: the dot form takes them one by one. */
CG_INLINE ptrdiff_t cg_panel_cols(const cg_route *route) {
    return route->form == CG_FORM_DOT ? 1 : route->kernel->nr;
}

/* Whether the result is floats in too few vectors to keep a kernel busy, whose long sums may be
 * added in any order. */
CG_INLINE bool cg_is_lone_tile(const cg_problem *p, const cg_kernel *kernel) {
    if (p->k < CG_LONE_TERMS || p->m > CG_LONE_ROWS || cg_is_integer(p->sum) ||
        cg_has_fixed_runs(p))
        return false;
    if (p->m == 1)
        return p->n <= kernel->lone_cols;
    return kernel->parts == 1 && p->n <= CG_LONE_VECTORS / p->m * kernel->lanes;
}

/* Whether a few rows meet stored panels of narrow integers. Those are best read from end to end. */
CG_INLINE bool cg_streams_panels(const cg_route *route) {
    const cg_kernel *kernel = route->kernel;
    return route->path == CG_THIN &&
           (route->form == CG_FORM_DECODE || (cg_is_integer(kernel->sum) && cg_widens_b(kernel)));
}

#endif
