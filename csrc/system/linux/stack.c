/* Finds the end of a thread's stack, which is slow on Linux, and so remembers it. */
#include "system/threads.h"

#ifdef __linux__
#include <unistd.h>

static uintptr_t ask_for_limit(void) {
    pthread_attr_t attributes;
    void *lowest;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return 1;
    pthread_attr_getstack(&attributes, &lowest, &size);
    pthread_attr_destroy(&attributes);
#ifndef __GLIBC__
    /* Of the main thread's stack, musl counts only the part that has been used so far. */
    if (gettid() == getpid())
        return 1;
#endif
    return (uintptr_t)lowest;
}

/* Not _Thread_local: in a library that dlopen loaded, a thread's first use of such a variable
 * allocates, and ends the process if memory is short. */
static pthread_key_t limit_key;
static bool has_key;

__attribute__((constructor)) static void make_key(void) {
    has_key = pthread_key_create(&limit_key, NULL) == 0;
}

uintptr_t cg_stack_limit(void) {
    uintptr_t limit = has_key ? (uintptr_t)pthread_getspecific(limit_key) : 0;
    if (!limit) {
        limit = ask_for_limit();
        if (has_key)
            pthread_setspecific(limit_key, (void *)limit);
    }
    return limit;
}
#endif
