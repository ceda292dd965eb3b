/* One batch of Strassen's products, and the passes that come before and after it. */
#ifndef CG_DRIVERS_STRASSEN_SUMS_H
#define CG_DRIVERS_STRASSEN_SUMS_H

#include "drivers/strassen_scales.h"
#include "kernels/additions.h"
#include "pack/copy.h"
#include "plan/levels.h"
#include "runtime/pool.h"

/* A batch holds every product of the inner levels, for one choice at each of the outer ones. */
typedef struct {
    int outer, inner; /* levels */
    int number;       /* in base 7, the choice at each outer level */
    /* Each matrix of `whole` is a grid of blocks like its leaf, 2^levels on a side. A leaf runs the
     * same way as its blocks, in rows or columns of whole cache lines. */
    cg_problem whole;
    cg_problem leaves; /* the first of the batch's products, in the workspace */
    cg_axis apart;     /* and where the others lie */
    bool far;          /* they would not stay in the caches, so their stores bypass those */
    cg_scales scales;
    uint64_t begun; /* a bit for each outer block of the result that beta has been applied to */
    const cg_loops *loops;
    cg_team team;
    char *scratch; /* CG_BATCH_SCRATCH bytes for each thread */
} cg_batch;

/* A thread's scratch has a piece for each of 16 blocks, and for the 28 sums one level below them.
 */
enum { CG_BATCH_SCRATCH = (16 + 28) * CG_PIECE };
_Static_assert(CG_MAX_INNER == 2, "the scratch and a pass are laid out for two inner levels");

void cg_sum_factors(const cg_batch *batch);
/* Adds the batch's products to the blocks of the result that they belong to. */
void cg_add_products(cg_batch *batch);

#endif
