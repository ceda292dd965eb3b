/* Threads, locks, the clock and forks, by POSIX's calls. */
#include "system/threads.h"

#ifndef _WIN32
#include <sched.h>
#include <signal.h>
#include <time.h>

static void *run(void *argument) {
    const cg_thread *thread = argument;
    thread->work(thread->argument);
    return NULL;
}

bool cg_start_thread(cg_thread *thread) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, CG_MIB);
    sigset_t all, before; /* it inherits this mask, so signals go to the program's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool started = pthread_create(&thread->handle, &attributes, run, thread) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

void cg_join_thread(cg_thread *thread) {
    pthread_join(thread->handle, NULL);
}

uintptr_t cg_this_thread(void) {
    return (uintptr_t)pthread_self();
}

void cg_acquire(cg_lock *lock) {
    pthread_mutex_lock(lock);
}

void cg_release(cg_lock *lock) {
    pthread_mutex_unlock(lock);
}

void cg_wait(cg_condition *condition, cg_lock *lock) {
    pthread_cond_wait(condition, lock);
}

void cg_wake_one(cg_condition *condition) {
    pthread_cond_signal(condition);
}

void cg_wake_all(cg_condition *condition) {
    pthread_cond_broadcast(condition);
}

void cg_call_once(cg_once *once, void (*function)(void)) {
    pthread_once(once, function);
}

void cg_yield(void) {
    sched_yield();
}

void cg_nap(void) {
    nanosleep(&(struct timespec){.tv_nsec = CG_NAP_NS}, NULL);
}

int64_t cg_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void cg_on_fork(void (*before)(void), void (*in_child)(void)) {
    pthread_atfork(before, NULL, in_child);
}
#endif
