/* The worker pool. It has threads of its own, since GNU OpenMP hangs in the child of a fork. */
#include "runtime/pool.h"

#include "core/problem.h"
#include "include/cachegemm.h"
#include "machine/machine.h"
#include "runtime/float_mode.h"
#include "runtime/openmp.h"
#include "system/cpus.h"

enum {
    /* An idle worker stays awake this long: enough for Python to make its next call, and so short
     * that pauses between calls cost next to nothing. */
    AWAKE_NS = 60 * 1000,
    POLL_NS = 50 * 1000 * 1000, /* each poll may have to wait for Python's lock */
    SPIN_TURNS = 256,
    YIELD_TURNS = CG_NAP_NS / 12, /* these take so long that one nap too many adds little */
    MAX_OFFERS = 64,              /* a caller that finds all taken works alone */
};

/* An offer's state: the places still free, the workers in it, and whether a caller holds it. */
enum { PLACES = 0xfff, ONE_WORKER = 1 << 12, WORKERS = PLACES << 12, HELD = 1 << 24 };

/* Offers are static, so that a late worker can look at one whose caller has left. */
typedef struct {
    _Alignas(CG_LINE) atomic_int state;
    atomic_int float_errors; /* that its workers have raised */
    void (*work)(void *argument, int thread);
    void *argument;
} offer;

static struct {
    offer offers[MAX_OFFERS];
    _Alignas(CG_LINE) atomic_int offers_used; /* none beyond these has ever been held */
    atomic_int workers, sleepers;
    _Alignas(CG_LINE) _Atomic int64_t last_skipped_wake;
    cg_lock lock;
    cg_condition wake;
    /* Before a fork, first no offer may be made, and then the workers have to end. */
    atomic_bool closed, retiring;
    cg_thread threads[CG_MAX_THREADS];
} pool = {.lock = CG_NEW_LOCK, .wake = CG_NEW_CONDITION};

static atomic_int default_threads; /* 0 until it is set or first needed */
static int forks;                  /* that lie between the first process and this one */

CG_NOINLINE int find_default_threads(void) {
    const int asked = cg_threads_in_environment();
    int unset = 0;
    atomic_compare_exchange_strong(&default_threads, &unset,
                                   asked > 0 ? asked : cg_cpus_within_quota("", cg_allowed_cpus()));
    return default_threads;
}

/* Python's extension exports these two as well: threadpoolctl knows it by them. */
int cachegemm_get_num_threads(void) {
    const int threads = atomic_load_explicit(&default_threads, memory_order_relaxed);
    return threads ? threads : find_default_threads();
}

void cachegemm_set_num_threads(int threads) {
    atomic_store(&default_threads, (int)cg_clamp(threads, 1, CG_MAX_THREADS));
}

bool cg_cancelled(cg_watch *watch) {
    if (atomic_load_explicit(&watch->cancelled, memory_order_relaxed))
        return true;
    if (!watch->interrupted || cg_this_thread() != watch->caller)
        return false;
    const int64_t now = cg_nanoseconds();
    if (now < watch->next_poll)
        return false;
    const int forks_before = forks;
    const bool stop = watch->next_poll && watch->interrupted(watch->context);
    watch->next_poll = now + POLL_NS;
    watch->orphaned = !stop && forks != forks_before && watch->shared;
    if (stop || watch->orphaned)
        atomic_store(&watch->cancelled, true);
    return stop || watch->orphaned;
}

CG_INLINE void spin_hint(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

void cg_pause(int *turns) {
    if (*turns < SPIN_TURNS)
        spin_hint();
    else if (*turns < YIELD_TURNS)
        cg_yield();
    else
        cg_nap();
    *turns += *turns < YIELD_TURNS;
}

static offer *open_offer(void) {
    for (int i = 0, used = atomic_load(&pool.offers_used); i < used; i++)
        if (atomic_load(&pool.offers[i].state) & PLACES)
            return &pool.offers[i];
    return NULL;
}

static void take_part(offer *open) {
    int state = atomic_load(&open->state);
    while (state & PLACES)
        if (atomic_compare_exchange_weak(&open->state, &state, state - 1 + ONE_WORKER)) {
            open->work(open->argument, state & PLACES);
            const int errors = fetestexcept(CG_FLOAT_ERRORS);
            if (errors) {
                atomic_fetch_or(&open->float_errors, errors);
                feclearexcept(errors);
            }
            atomic_fetch_sub(&open->state, ONE_WORKER);
            return;
        }
}

/* A sleeper counts itself before its last look, and a caller opens its offer before it counts
 * sleepers, so one of the two sees the other. */
static void sleep_until_woken(void) {
    cg_acquire(&pool.lock);
    atomic_fetch_add(&pool.sleepers, 1);
    if (!open_offer() && !pool.retiring)
        cg_wait(&pool.wake, &pool.lock);
    atomic_fetch_sub(&pool.sleepers, 1);
    cg_release(&pool.lock);
}

/* Returns NULL when the worker has to end. */
static offer *await_offer(int number, cg_cpu_mask *followed) {
    while (!pool.retiring) {
        const int64_t deadline = cg_nanoseconds() + AWAKE_NS;
        for (int turn = 1; turn % 16 || cg_nanoseconds() < deadline; turn++) {
            offer *open = open_offer();
            if (open)
                return open;
            if (turn % SPIN_TURNS)
                spin_hint();
            else
                cg_yield(); /* in case the thread with the work is waiting for this core */
        }
        sleep_until_woken();
        cg_place_worker(number, followed);
    }
    return NULL;
}

static void worker(void *thread) {
    cg_set_float_mode(CG_DEFAULT_FLOAT_MODE);
    feclearexcept(FE_ALL_EXCEPT); /* it has inherited its starter's */
    const int number = 1 + (int)((cg_thread *)thread - pool.threads);
    cg_cpu_mask followed = {0};
    cg_place_worker(number, &followed);
    for (offer *open; (open = await_offer(number, &followed));)
        take_part(open);
}

/* Idle workers end before a fork, as OpenBLAS's do, and the next product starts new ones. Python
 * would otherwise warn a program that has started no thread of forking with several. */
static void retire_workers(void) {
    if (!pool.workers || atomic_exchange(&pool.closed, true))
        return;
    bool idle = true;
    for (int i = 0; i < MAX_OFFERS; i++)
        idle &= !atomic_load(&pool.offers[i].state);
    if (idle) {
        cg_acquire(&pool.lock);
        pool.retiring = true;
        cg_release(&pool.lock);
        cg_wake_all(&pool.wake);
        while (pool.workers)
            cg_join_thread(&pool.threads[--pool.workers]);
        pool.retiring = false;
    }
    pool.closed = false;
}

/* The child of a fork has none of the workers, and may have the lock in any state. */
static void forget_workers(void) {
    forks++;
    memset(&pool, 0, sizeof pool);
    pool.lock = (cg_lock)CG_NEW_LOCK;
    pool.wake = (cg_condition)CG_NEW_CONDITION;
}

__attribute__((constructor)) static void watch_for_forks(void) {
    cg_on_fork(retire_workers, forget_workers);
}

/* Where the system refuses a thread, the next call asks again: a refusal takes microseconds. */
static void grow(int workers) {
    cg_acquire(&pool.lock);
    for (; pool.workers < workers; pool.workers++) {
        cg_thread *thread = &pool.threads[pool.workers];
        *thread = (cg_thread){.work = worker, .argument = thread};
        if (!cg_start_thread(thread))
            break;
    }
    cg_release(&pool.lock);
}

static void wake_workers(int wanted, bool brief) {
    const int sleepers = atomic_load(&pool.sleepers);
    int missing = (int)cg_min(sleepers, wanted - (atomic_load(&pool.workers) - sleepers));
    if (missing <= 0)
        return;
    /* A lone brief call is over before a worker is up. One that follows another is likely to be
     * followed by more, which the worker will then be awake for. */
    if (brief) {
        const int64_t now = cg_nanoseconds();
        if (now - atomic_exchange(&pool.last_skipped_wake, now) > 2 * (int64_t)AWAKE_NS)
            return;
    }
    cg_acquire(&pool.lock);
    cg_release(&pool.lock);
    if (missing == sleepers)
        cg_wake_all(&pool.wake);
    else
        while (missing-- > 0)
            cg_wake_one(&pool.wake);
}

static offer *hold_offer(void) {
    for (int i = 0; i < MAX_OFFERS; i++) {
        int state = 0, used = atomic_load(&pool.offers_used);
        if (!atomic_compare_exchange_strong(&pool.offers[i].state, &state, HELD))
            continue;
        if (pool.closed) { /* a fork closes the pool before it looks, so one of us sees the other */
            atomic_store(&pool.offers[i].state, 0);
            return NULL;
        }
        while (used <= i && !atomic_compare_exchange_weak(&pool.offers_used, &used, i + 1)) {
        }
        return &pool.offers[i];
    }
    return NULL;
}

void cg_parallel(cg_team team, void (*work)(void *argument, int thread), void *argument) {
    if (team.threads > 1 && cg_parallel_in_openmp(team, work, argument))
        return;
    offer *held = team.threads > 1 ? hold_offer() : NULL;
    if (!held) {
        work(argument, 0);
        return;
    }
    const int places = team.threads - 1;
    atomic_store_explicit(&team.watch->shared, true, memory_order_relaxed);
    held->work = work;
    held->argument = argument;
    atomic_store(&held->state, HELD | places);
    if (pool.workers < places)
        grow(places);
    /* An offer made beside others cannot count on the workers that are awake. */
    wake_workers(held == pool.offers ? places : places + pool.workers - pool.sleepers, team.brief);
    work(argument, 0);
    atomic_fetch_and(&held->state, ~PLACES);
    for (int turns = 0; atomic_load(&held->state) & WORKERS; cg_pause(&turns))
        if (turns >= SPIN_TURNS)
            cg_cancelled(team.watch);
    if (atomic_load(&held->float_errors))
        feraiseexcept(atomic_exchange(&held->float_errors, 0));
    atomic_store_explicit(&held->state, 0, memory_order_release);
}

typedef struct {
    _Alignas(CG_LINE) atomic_ptrdiff_t next;
    ptrdiff_t count;
    void (*item)(void *argument, int thread, ptrdiff_t index);
    void *argument;
    cg_watch *watch;
} loop;

static void claim_items(void *argument, int thread) {
    loop *shared = argument;
    for (;;) {
        const ptrdiff_t index = atomic_fetch_add_explicit(&shared->next, 1, memory_order_relaxed);
        if (index >= shared->count || cg_cancelled(shared->watch))
            return;
        shared->item(shared->argument, thread, index);
    }
}

void cg_for_each(cg_team team, ptrdiff_t count,
                 void (*item)(void *argument, int thread, ptrdiff_t index), void *argument) {
    if (count == 1) {
        item(argument, 0, 0);
        return;
    }
    loop shared = {.count = count, .item = item, .argument = argument, .watch = team.watch};
    team.threads = (int)cg_min(team.threads, count);
    cg_parallel(team, claim_items, &shared);
}
