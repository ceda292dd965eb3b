/* Keeps a few workspaces for reuse. That takes no lock, so a fork cannot leave one held. */
#include "runtime/arena.h"

#include <stdatomic.h>

#include "runtime/pool.h"
#include "system/memory.h"

enum {
    HEADER = CG_PAGE, /* the first page of an allocation holds its size */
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
    bytes += HEADER;
    ptrdiff_t *large = bytes > MAX_SHELVED ? atomic_exchange(&spare, NULL) : NULL;
    if (large && REUSE && *large >= bytes)
        return (char *)large + HEADER;
    cg_free_pages(large);
    for (int i = 0; bytes <= MAX_SHELVED && i < SHELVES; i++) {
        ptrdiff_t *kept = atomic_load(&shelves[i]) ? atomic_exchange(&shelves[i], NULL) : NULL;
        if (!kept)
            continue;
        shelved -= *kept;
        if (REUSE && *kept >= bytes)
            return (char *)kept + HEADER;
        cg_free_pages(kept);
        break;
    }
    const bool huge = bytes >= HUGE_FROM;
    if (REUSE)
        bytes = cg_round_up(bytes, huge ? CG_HUGE_PAGE : CG_PAGE);
    void *fresh = cg_allocate_pages(bytes, huge);
    if (!fresh)
        return NULL;
    *(ptrdiff_t *)fresh = bytes;
    return (char *)fresh + HEADER;
}

void cg_give_back(char *workspace) {
    ptrdiff_t *block = (ptrdiff_t *)(workspace - HEADER);
    const ptrdiff_t bytes = *block;
    if (bytes > MAX_SHELVED) {
        const bool offered = bytes <= CG_MAX_SPARE &&
                             cg_offer_pages((char *)block + CG_HUGE_PAGE,
                                            cg_round_down(bytes - CG_HUGE_PAGE, CG_HUGE_PAGE));
        cg_free_pages(offered ? atomic_exchange(&spare, block) : block);
        return;
    }
    const bool room = atomic_fetch_add(&shelved, bytes) + bytes <= MAX_SHELVED;
    for (int i = 0; room && i < SHELVES; i++) {
        ptrdiff_t *empty = NULL;
        if (atomic_compare_exchange_strong(&shelves[i], &empty, block))
            return;
    }
    shelved -= bytes;
    cg_free_pages(block);
}

static atomic_bool reserve_held;

char *cg_hold_reserve(void) {
    static _Alignas(CG_PAGE) char reserve[CG_RESERVE_BYTES];
    for (int turns = 0; atomic_exchange(&reserve_held, true);)
        cg_pause(&turns);
    return reserve;
}

void cg_release_reserve(void) {
    atomic_store(&reserve_held, false);
}

/* The child of a fork lacks the thread that may have held it. */
__attribute__((constructor)) static void watch_for_forks(void) {
    cg_on_fork(NULL, cg_release_reserve);
}
