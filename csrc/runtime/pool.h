/* Threads: a pool that lends workers to callers, and the flag that stops them. */
#ifndef CG_RUNTIME_POOL_H
#define CG_RUNTIME_POOL_H

#include <stdatomic.h>

#include "system/threads.h"

/* One product's cancel flag. */
typedef struct cg_watch {
    /* If not NULL, called on the thread `caller` about every 50 ms; true abandons the product. */
    bool (*interrupted)(void *context);
    void *context;
    uintptr_t caller; /* as cg_this_thread names it */

    atomic_bool cancelled;
    atomic_bool shared; /* workers have been invited */
    bool orphaned;      /* `interrupted` forked, and this is the child, which lacks those workers */
    int64_t next_poll;  /* nanoseconds; 0 before the first look at the clock */
} cg_watch;

/* To be called between pieces of work, which should take some microseconds at least. */
bool cg_cancelled(cg_watch *watch);

/* One turn of a loop that waits for another thread: it spins at first, then gives up the core. */
void cg_pause(int *turns);

typedef struct {
    int threads; /* at most, the caller included */
    bool brief;  /* so short that waking a sleeping worker would not pay */
    cg_watch *watch;
} cg_team;

/* Runs work(argument, 0) here, and work(argument, thread) on whichever workers turn up before that
 * returns, each with its own index from 1 to threads - 1. Then waits for those, and raises here the
 * floating-point errors that they have met.
 *
 * None may turn up, so the work has to be claimed from counters, not dealt out by index. In return
 * a caller never waits for a thread to start or wake, and calls may nest and overlap freely. */
void cg_parallel(cg_team team, void (*work)(void *argument, int thread), void *argument);

/* Calls item(argument, thread, index) for each index below count, unless cancelled. */
void cg_for_each(cg_team team, ptrdiff_t count,
                 void (*item)(void *argument, int thread, ptrdiff_t index), void *argument);

#endif
