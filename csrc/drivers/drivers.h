/* The drivers, which carry out a plan.
 *
 *   gemm.c -> strassen.c -> stack.c -> split.c -> blocked.c or thin.c -> strips.c -> a kernel
 *                                   -> small.c or across.c ------------^
 *
 * Each cuts the problem up and hands the parts on. None allocates: all share one workspace. */
#ifndef CG_DRIVERS_DRIVERS_H
#define CG_DRIVERS_DRIVERS_H

#include "include/cachegemm.h"
#include "plan/plan.h"
#include "runtime/pool.h"

void cg_run_stack(const cg_plan *plan, char *workspace);

/* For a product that could get no workspace or no stack: computes it in parts, on this thread, in
 * the arena's reserve. out's type has to be that of the sums, with no bias and no activation. */
void cg_run_in_reserve(const cg_problem *p, const cg_machine *machine);

/* These take members of the stack, one member, or a part of it. */
void cg_run_small(const cg_plan *plan, const cg_problem *first, ptrdiff_t members, char *scratch);
void cg_run_across(const cg_plan *plan, const cg_problem *first, ptrdiff_t members, char *scratch);
void cg_run_split(const cg_plan *plan, const cg_problem *p, char *workspace);
void cg_run_thin(const cg_plan *plan, const cg_problem *p, char *workspace);
void cg_run_blocked(const cg_plan *plan, const cg_problem *p, char *workspace);

CG_INLINE void cg_run_product(const cg_plan *plan, const cg_problem *p, char *workspace) {
    (plan->route.path == CG_THIN ? cg_run_thin : cg_run_blocked)(plan, p, workspace);
}

/* Returns whether the first terms made the whole of a boolean result true, and it is written. */
bool cg_try_all_true(const cg_problem *p, const cg_machine *machine);

CG_INLINE int cg_threads_for(const cg_problem *p) {
    return p->threads > 0 ? (int)cg_min(p->threads, CG_MAX_THREADS) : cachegemm_get_num_threads();
}

CG_INLINE cg_team cg_team_of(const cg_plan *plan, int threads) {
    return (cg_team){threads, plan->division.brief, plan->problem.watch};
}

#endif
