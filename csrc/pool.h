/* Threads: a pool that lends workers to callers, and the flag that stops them. */
#ifndef CG_POOL_H
#define CG_POOL_H

#include <pthread.h>
#include <stdatomic.h>

#include "base.h"

/* One product's cancel flag. Only the thread that made the call asks about interrupts. */
typedef struct {
    atomic_bool cancelled;
    bool (*interrupted)(void *context);
    void *context;
    pthread_t caller;
    int64_t next_poll; /* nanoseconds; 0 before the first look at the clock */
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

/* Runs work(argument, 0) here, and work(argument, seat) on whichever workers turn up before that
 * returns, each in its own seat from 1 to threads - 1. Then waits for those.
 *
 * None may turn up, so the work has to be claimed from counters, not dealt out by seat. In return
 * a caller never waits for a thread to start or wake, and calls may nest and overlap freely. */
void cg_parallel(cg_team team, void (*work)(void *argument, int seat), void *argument);

/* Calls item(argument, seat, index) for each index below count, unless cancelled. */
void cg_for_each(cg_team team, ptrdiff_t count,
                 void (*item)(void *argument, int seat, ptrdiff_t index), void *argument);

#endif
