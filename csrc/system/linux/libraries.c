/* Walks the loader's list of shared libraries. */
#include "system/libraries.h"

#ifdef __linux__
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>

/* glibc's own lock for a walk stays locked in the child of a fork, so a fork waits for the walk. */
static pthread_mutex_t walking = PTHREAD_MUTEX_INITIALIZER;

static void start_walk(void) {
    pthread_mutex_lock(&walking);
}

static void end_walk(void) {
    pthread_mutex_unlock(&walking);
}

/* The handler that is registered first runs last. This one has to follow the pool's, which waits
 * for workers that may be about to walk. */
__attribute__((constructor(101))) static void watch_for_forks(void) {
    pthread_atfork(start_walk, end_walk, end_walk);
}

static void walk(int (*visit)(struct dl_phdr_info *, size_t, void *), void *state) {
    start_walk();
    dl_iterate_phdr(visit, state);
    end_walk();
}

static int note_loads(struct dl_phdr_info *library, size_t size, void *loads) {
    (void)size;
    *(size_t *)loads = (size_t)library->dlpi_adds;
    return 1;
}

size_t cg_count_loads(void) {
    size_t loads = 0;
    walk(note_loads, &loads);
    return loads;
}

typedef struct {
    const char *word;
    int first, seen;
    char path[PATH_MAX];
} search;

static int note_match(struct dl_phdr_info *library, size_t size, void *state) {
    (void)size;
    search *s = state;
    const char *slash = strrchr(library->dlpi_name, '/');
    if (s->seen++ < s->first || !strstr(slash ? slash : library->dlpi_name, s->word))
        return 0;
    (void)snprintf(s->path, sizeof s->path, "%s", library->dlpi_name);
    return 1;
}

/* To call dlopen during the walk would take the loader's two locks in the wrong order. */
void *cg_next_library(const char *word, int *place) {
    for (;;) {
        search s = {.word = word, .first = *place};
        walk(note_match, &s);
        *place = s.seen;
        void *library = *s.path ? dlopen(s.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        if (library || !*s.path)
            return library;
    }
}
#endif
