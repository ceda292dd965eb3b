/* Keeps a few workspaces for reuse. It takes no lock, so a fork cannot leave one held. */
#include "arena.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    PAGE = 4 * CG_KIB, /* the first page of an allocation holds its size */
    HUGE_PAGE = 2 * CG_MIB,
    /* From this size on, blocks lie in huge pages: within one, L2's sets are used evenly. */
    HUGE_FROM = 128 * CG_KIB,
    SHELVES = 16,
    MAX_SHELVED = 64 * CG_MIB, /* beyond this much, idle memory goes back to the system */
};

static _Atomic(ptrdiff_t *) shelves[SHELVES];
static atomic_ptrdiff_t shelved;

char *cg_borrow(ptrdiff_t bytes) {
    bytes += PAGE;
    for (int i = 0; i < SHELVES; i++) {
        ptrdiff_t *kept = atomic_load(&shelves[i]) ? atomic_exchange(&shelves[i], NULL) : NULL;
        if (!kept)
            continue;
        shelved -= *kept;
#ifndef __SANITIZE_ADDRESS__ /* which should see each workspace's true end */
        if (*kept >= bytes)
            return (char *)kept + PAGE;
#endif
        free(kept);
        break;
    }
    const ptrdiff_t alignment = bytes >= HUGE_FROM ? HUGE_PAGE : PAGE;
#ifndef __SANITIZE_ADDRESS__
    bytes = cg_round_up(bytes, alignment);
#endif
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
    const bool room = atomic_fetch_add(&shelved, bytes) + bytes <= MAX_SHELVED;
    for (int i = 0; room && i < SHELVES; i++) {
        ptrdiff_t *empty = NULL;
        if (atomic_compare_exchange_strong(&shelves[i], &empty, block))
            return;
    }
    shelved -= bytes;
    free(block);
}
