/* Threads, locks and the clock on Windows, which has no fork. */
#include "system/threads.h"

#ifdef _WIN32
#include <process.h>

#include "system/windows/api.h"

_Static_assert(sizeof(cg_lock) == sizeof(SRWLOCK) && sizeof(cg_once) == sizeof(INIT_ONCE) &&
                   sizeof(cg_condition) == sizeof(CONDITION_VARIABLE),
               "each is one pointer, which starts as NULL");

static unsigned __stdcall run(void *argument) {
    const cg_thread *thread = argument;
    thread->work(thread->argument);
    return 0;
}

/* Nothing waits for a worker at exit: Windows ends it before it unloads any library. */
bool cg_start_thread(cg_thread *thread) {
    cg_stay_loaded();
    thread->handle =
        (void *)_beginthreadex(NULL, CG_MIB, run, thread, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread->handle;
}

void cg_join_thread(cg_thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}

uintptr_t cg_this_thread(void) {
    return GetCurrentThreadId();
}

uintptr_t cg_stack_limit(void) {
    enum { GUARD_PAGES = 16 * CG_KIB }; /* the limits include them */
    ULONG_PTR low, high;
    GetCurrentThreadStackLimits(&low, &high);
    return low + GUARD_PAGES;
}

void cg_acquire(cg_lock *lock) {
    AcquireSRWLockExclusive((SRWLOCK *)lock);
}

void cg_release(cg_lock *lock) {
    ReleaseSRWLockExclusive((SRWLOCK *)lock);
}

void cg_wait(cg_condition *condition, cg_lock *lock) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)lock, INFINITE, 0);
}

void cg_wake_one(cg_condition *condition) {
    WakeConditionVariable((CONDITION_VARIABLE *)condition);
}

void cg_wake_all(cg_condition *condition) {
    WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}

void cg_call_once(cg_once *once, void (*function)(void)) {
    BOOL is_first;
    if (InitOnceBeginInitialize((INIT_ONCE *)once, 0, &is_first, NULL) && is_first) {
        function();
        InitOnceComplete((INIT_ONCE *)once, 0, NULL);
    }
}

void cg_yield(void) {
    SwitchToThread();
}

/* Sleep(1) can take 16 ms, and such a timer takes half of one. Windows has it since 2018. */
void cg_nap(void) {
    const LARGE_INTEGER due = {.QuadPart =
                                   -CG_NAP_NS / 100}; /* from now, in tenths of a microsecond */
    HANDLE timer =
        CreateWaitableTimerExW(NULL, NULL, CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, TIMER_ALL_ACCESS);
    if (timer && SetWaitableTimer(timer, &due, 0, NULL, NULL, FALSE))
        WaitForSingleObject(timer, INFINITE);
    else
        SwitchToThread();
    if (timer)
        CloseHandle(timer);
}

int64_t cg_nanoseconds(void) {
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    return (int64_t)((double)now.QuadPart * (1e9 / (double)rate.QuadPart));
}

void cg_on_fork(void (*before)(void), void (*in_child)(void)) {
    (void)before, (void)in_child;
}
#endif
