/* A place for finished sums other than a result: a callback that gets them while they are in cache.
 */
#ifndef CG_CORE_CONSUMER_H
#define CG_CORE_CONSUMER_H

#include "core/problem.h"

struct cg_kernel;
struct cg_plan;

/* Takes rows by cols of the product from (i, j) on. The product is never transposed, its k is never
 * split, and each sum comes once. */
typedef void cg_take_fn(struct cg_consumer *consumer, const struct cg_plan *plan, ptrdiff_t i,
                        ptrdiff_t j, ptrdiff_t rows, ptrdiff_t cols, cg_matrix sums);

typedef struct cg_consumer {
    cg_take_fn *take;
    ptrdiff_t reread_bytes; /* it reads a's rows again, so a chunk of them should be no larger */
    /* If not NULL, the kernel to take. The consumer knows more of the values than the planner does,
     * or needs less precision. One that cannot pack b serves only where b lies in its panels. */
    const struct cg_kernel *kernel;
} cg_consumer;

#endif
