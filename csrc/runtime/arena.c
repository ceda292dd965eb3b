/* Keeps a few workspaces for reuse. That takes no lock, so a fork cannot leave one held. */
#include "runtime/arena.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "runtime/pool.h"

enum {
    PAGE = 4 * CG_KIB, /* the first page of an allocation holds its size */
    HUGE_PAGE = 2 * CG_MIB,
    /* From this size on, blocks lie in huge pages: within one, L2's sets are used evenly. */
    HUGE_FROM = 128 * CG_KIB,
    SHELVES = 16,
    MAX_SHELVED = 64 * CG_MIB, /* beyond this much, idle memory goes back to the system */
};

#ifdef __SANITIZE_ADDRESS__ /* which should see each workspace's true end */
static const bool REUSE = false;
#else
static const bool REUSE = true;
#endif

static _Atomic(ptrdiff_t *) shelves[SHELVES];
static atomic_ptrdiff_t shelved;

/* One larger block is kept as well, but the system may take its pages whenever it needs them. In a
 * virtual machine, fresh pages can cost all the time that Strassen's method saves. */
static _Atomic(ptrdiff_t *) spare;

char *cg_borrow(ptrdiff_t bytes) {
    bytes += PAGE;
    ptrdiff_t *large = bytes > MAX_SHELVED ? atomic_exchange(&spare, NULL) : NULL;
    if (large && REUSE && *large >= bytes)
        return (char *)large + PAGE;
    free(large);
    for (int i = 0; bytes <= MAX_SHELVED && i < SHELVES; i++) {
        ptrdiff_t *kept = atomic_load(&shelves[i]) ? atomic_exchange(&shelves[i], NULL) : NULL;
        if (!kept)
            continue;
        shelved -= *kept;
        if (REUSE && *kept >= bytes)
            return (char *)kept + PAGE;
        free(kept);
        break;
    }
    const ptrdiff_t alignment = bytes >= HUGE_FROM ? HUGE_PAGE : PAGE;
    if (REUSE)
        bytes = cg_round_up(bytes, alignment);
    void *fresh;
    if (posix_memalign(&fresh, (size_t)alignment, (size_t)bytes) != 0)
        return NULL;
#ifdef MADV_HUGEPAGE
    if (alignment == HUGE_PAGE)
        madvise(fresh, (size_t)bytes, MADV_HUGEPAGE);
#endif
    *(ptrdiff_t *)fresh = bytes;
    return (char *)fresh + PAGE;
}

void cg_give_back(char *workspace) {
    ptrdiff_t *block = (ptrdiff_t *)(workspace - PAGE);
    const ptrdiff_t bytes = *block;
    if (bytes > MAX_SHELVED) {
        const bool offered =
            bytes <= CG_MAX_SPARE &&
            !madvise((char *)block + HUGE_PAGE, (size_t)cg_round_down(bytes - HUGE_PAGE, HUGE_PAGE),
                     MADV_FREE);
        free(offered ? atomic_exchange(&spare, block) : block);
        return;
    }
    const bool room = atomic_fetch_add(&shelved, bytes) + bytes <= MAX_SHELVED;
    for (int i = 0; room && i < SHELVES; i++) {
        ptrdiff_t *empty = NULL;
        if (atomic_compare_exchange_strong(&shelves[i], &empty, block))
            return;
    }
    shelved -= bytes;
    free(block);
}

static atomic_bool reserve_held;

char *cg_hold_reserve(void) {
    static _Alignas(PAGE) char reserve[CG_RESERVE_BYTES];
    for (int turns = 0; atomic_exchange(&reserve_held, true);)
        cg_pause(&turns);
    return reserve;
}

void cg_release_reserve(void) {
    atomic_store(&reserve_held, false);
}

/* The child of a fork lacks the thread that may have held it. */
__attribute__((constructor)) static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, cg_release_reserve);
}
