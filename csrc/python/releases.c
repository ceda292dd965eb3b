/* Keeps the tickets of released device memory until Python collects them. */
#include "python/releases.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct release {
    struct release *next;
    uintptr_t ticket;
} release;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static release *newest;

void cg_note_release(void *ticket) {
    release *own = malloc(sizeof *own);
    if (!own) /* the device memory then stays held, which is safe */
        return;
    pthread_mutex_lock(&lock);
    *own = (release){newest, (uintptr_t)ticket};
    newest = own;
    pthread_mutex_unlock(&lock);
}

uintptr_t cg_next_release(void) {
    pthread_mutex_lock(&lock);
    release *own = newest;
    if (own)
        newest = own->next;
    pthread_mutex_unlock(&lock);
    const uintptr_t ticket = own ? own->ticket : 0;
    free(own);
    return ticket;
}
