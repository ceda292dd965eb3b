/* Runs products on the program's OpenMP threads, in place of the pool's.
 *
 * OpenMP's workers spin for milliseconds after each parallel region. Between the regions of a
 * library like torch they hold the cores that our workers need, but can start on a product at once.
 * No OpenMP runtime is linked: the caller names the one that it has found loaded. */
#ifndef CG_RUNTIME_OPENMP_H
#define CG_RUNTIME_OPENMP_H

#include "runtime/pool.h"

/* GOMP_parallel, which the runtimes of GNU, LLVM and Intel all export. */
typedef void cg_openmp(void (*body)(void *), void *data, unsigned threads, unsigned flags);

/* Chooses the runtime for this thread's products, or NULL for the pool. Returns the one before. */
cg_openmp *cg_use_openmp(cg_openmp *runtime);

/* If this thread has chosen a runtime, does what cg_parallel does and returns true. The other
 * threads' floating-point flags stay with them. */
bool cg_parallel_in_openmp(cg_team team, void (*work)(void *argument, int thread), void *argument);

#endif
