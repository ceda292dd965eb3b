/* The drivers, which carry out a plan.
 *
 *   gemm.c -> strassen.c -> stack.c -> split.c -> blocked.c or thin.c -> strips.c -> a kernel
 *                                   -> small.c or across.c ------------^
 *
 * Each cuts the problem up and hands the parts on. None allocates: all share one workspace. */
#ifndef CG_DRIVERS_DRIVERS_H
#define CG_DRIVERS_DRIVERS_H

#include "drivers/gemm.h"
#include "include/cachegemm.h"
#include "plan/plan.h"
#include "runtime/pool.h"

void cg_run_stack(const cg_plan *plan, char *workspace);

/* Computes a product that has no stack and one thread, in parts if need be, in a workspace of at
 * least CG_RESERVE_BYTES. */
void cg_run_within(const cg_problem *p, const cg_machine *machine, char *workspace,
                   ptrdiff_t bytes);
/* For any product that could get no workspace: computes it on this thread, in the arena's reserve.
 * It cannot fail, and cannot be interrupted. */
void cg_run_in_reserve(const cg_problem *p, const cg_machine *machine);

/* Runs work(argument) where the call stack has room. If a signal handler forks meanwhile, the child
 * has lost the workers and what they had in hand, so it starts again if the work is `repeatable`.
 */
cg_status cg_submit(cg_status (*work)(void *argument), void *argument, cg_watch *watch,
                    bool repeatable);

/* Fills in all of a report that follows from one plan. */
void cg_report_plan(const cg_plan *plan, cg_report *report);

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
