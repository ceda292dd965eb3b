/* The key under which the plan of a cg_problem is remembered, as kernel calls or whole. */
#ifndef CG_DRIVERS_PLAN_KEY_H
#define CG_DRIVERS_PLAN_KEY_H

#include "drivers/drivers.h"
#include "drivers/plan_cache.h"
#include "plan/packing.h"

CG_INLINE bool cg_is_strided(const cg_matrix *m) {
    return !m->swapped && !m->panel_cols && !m->row_axes;
}

/* Whether the plan depends on no more than the types, the bounds and what is in the key below.
 * Whether a triangle is mirrored does. */
CG_INLINE bool cg_has_plan_key(const cg_problem *p, const cg_machine *machine) {
    return !p->axes && !p->triangle && !p->consumer && !p->cold &&
           p->operation == CG_SUM_OF_PRODUCTS && cg_is_worth_caching(p->m, p->n, p->k) &&
           cg_is_strided(&p->a) && cg_is_strided(&p->b) && cg_is_strided(&p->out) &&
           !cg_is_empty_sum(p) && (p->a.data != p->b.data || p->n < machine->arch->paths.gram_side);
}

CG_INLINE void cg_make_plan_key(uint64_t key[CG_MOST_KEY_WORDS], const cg_problem *p,
                                const cg_machine *machine) {
    const uint64_t kind =
        (uint64_t)p->sum << 4 | p->mode << 2 | p->may_round_twice << 1 | cg_kernel_can_scale(p);
    key[0] = cg_sides_key(p->m, p->n, p->k) | kind;
    key[1] = (uint64_t)p->a.row_stride;
    key[2] = (uint64_t)p->a.col_stride;
    key[3] = (uint64_t)p->b.row_stride;
    key[4] = (uint64_t)p->b.col_stride;
    key[5] = (uint64_t)p->out.row_stride;
    key[6] = (uint64_t)p->out.col_stride;
    key[7] = machine->serial * (CG_MAX_THREADS + 1) + (size_t)cg_threads_for(p);
}

CG_INLINE size_t cg_place_of_plan(const uint64_t *key) {
    return cg_place_in_cache((uint64_t[]){key[0], key[1] + 3 * key[3] + 5 * key[5]});
}

#endif
