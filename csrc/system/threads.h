/* Threads, their locks and stacks, the clock, and forks. */
#ifndef CG_SYSTEM_THREADS_H
#define CG_SYSTEM_THREADS_H

#include "core/base.h"

/* <windows.h> stays out of headers, since it defines common words as macros. */
#ifdef _WIN32
typedef void *cg_thread_handle, *cg_lock, *cg_condition, *cg_once;
#define CG_NEW_LOCK NULL
#define CG_NEW_CONDITION NULL
#define CG_NEW_ONCE NULL
enum { CG_NAP_NS = 500 * 1000 };
#else
#include <pthread.h>
typedef pthread_t cg_thread_handle;
typedef pthread_mutex_t cg_lock;
typedef pthread_cond_t cg_condition;
typedef pthread_once_t cg_once;
#define CG_NEW_LOCK PTHREAD_MUTEX_INITIALIZER
#define CG_NEW_CONDITION PTHREAD_COND_INITIALIZER
#define CG_NEW_ONCE PTHREAD_ONCE_INIT
enum { CG_NAP_NS = 50 * 1000 };
#endif

typedef struct {
    void (*work)(void *argument);
    void *argument;
    cg_thread_handle handle;
} cg_thread;

/* Runs thread->work on a new thread, which takes no signals, and has a stack of a MiB. `thread` has
 * to outlive it. Returns false if the system refuses. */
bool cg_start_thread(cg_thread *thread);
void cg_join_thread(cg_thread *thread);
/* Tells the calling thread from all others that are running. It is never 0. */
uintptr_t cg_this_thread(void);
/* The lowest address to which this thread's stack may grow; 1 if the system does not tell. */
uintptr_t cg_stack_limit(void);

void cg_acquire(cg_lock *lock);
void cg_release(cg_lock *lock);
/* Releases the lock while it sleeps. It may return without having been woken. */
void cg_wait(cg_condition *condition, cg_lock *lock);
void cg_wake_one(cg_condition *condition);
void cg_wake_all(cg_condition *condition);
void cg_call_once(cg_once *once, void (*function)(void));

/* Offers this core to another thread. */
void cg_yield(void);
/* Sleeps for about CG_NAP_NS, which is as briefly as the system does. */
void cg_nap(void);

/* The time on a clock that never goes back. */
int64_t cg_nanoseconds(void);

CG_INLINE double cg_seconds(void) {
    return (double)cg_nanoseconds() / 1e9;
}

/* Names functions to call before each fork, and in its child. Either may be NULL. */
void cg_on_fork(void (*before)(void), void (*in_child)(void));

#endif
