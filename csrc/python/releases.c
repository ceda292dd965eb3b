/* Keeps the tickets of released device memory until Python collects them. */
#include "python/releases.h"

#include <stdlib.h>

#include "system/threads.h"

typedef struct release {
    struct release *next;
    uintptr_t ticket;
} release;

static cg_lock lock = CG_NEW_LOCK;
static release *newest;

void cg_note_release(void *ticket) {
    release *own = malloc(sizeof *own);
    if (!own) /* the device memory then stays held, which is safe */
        return;
    cg_acquire(&lock);
    *own = (release){newest, (uintptr_t)ticket};
    newest = own;
    cg_release(&lock);
}

uintptr_t cg_next_release(void) {
    cg_acquire(&lock);
    release *own = newest;
    if (own)
        newest = own->next;
    cg_release(&lock);
    const uintptr_t ticket = own ? own->ticket : 0;
    free(own);
    return ticket;
}
