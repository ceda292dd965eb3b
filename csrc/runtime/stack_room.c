/* Lends a larger stack to a caller whose own is nearly used up. Python allows stacks of 32 KiB. */
#include "runtime/stack_room.h"

#include <pthread.h>

#include "runtime/float_mode.h"

/* The deepest calls hold six cg_piece buffers, and a signal handler may come on top. */
enum { NEEDED = 48 * CG_KIB, LENT = CG_MIB };

static uintptr_t lowest_address(void) {
#ifdef __APPLE__
    const pthread_t self = pthread_self();
    return (uintptr_t)pthread_get_stackaddr_np(self) - pthread_get_stacksize_np(self);
#else
    pthread_attr_t attributes;
    void *lowest;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return 1;
    pthread_attr_getstack(&attributes, &lowest, &size);
    pthread_attr_destroy(&attributes);
    return (uintptr_t)lowest;
#endif
}

/* Not _Thread_local: in a library that dlopen loaded, a thread's first use of such a variable
 * allocates, and ends the process if memory is short. */
static pthread_key_t lowest_key;
static bool has_key;

__attribute__((constructor)) static void make_key(void) {
    has_key = pthread_key_create(&lowest_key, NULL) == 0;
}

/* On a coroutine's stack, which lies elsewhere, the difference is large and the answer is yes. */
bool cg_has_stack_room(void) {
    uintptr_t lowest = has_key ? (uintptr_t)pthread_getspecific(lowest_key) : 0;
    if (!lowest) {
        lowest = lowest_address();
        if (has_key)
            pthread_setspecific(lowest_key, (void *)lowest);
    }
    return (uintptr_t)__builtin_frame_address(0) - lowest >= NEEDED;
}

typedef struct {
    void *(*work)(void *argument);
    void *argument;
    int float_errors;
} errand;

static void *run_errand(void *argument) {
    errand *e = argument;
    e->work(e->argument);
    e->float_errors = fetestexcept(CG_FLOAT_ERRORS);
    return NULL;
}

bool cg_run_on_new_stack(void *(*work)(void *argument), void *argument) {
    errand e = {work, argument, 0};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, LENT);
    const bool started = pthread_create(&thread, &attributes, run_errand, &e) == 0;
    pthread_attr_destroy(&attributes);
    if (!started || pthread_join(thread, NULL) != 0)
        return false;
    feraiseexcept(e.float_errors);
    return true;
}
