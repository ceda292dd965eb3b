/* Lends a larger stack to a caller whose own is nearly used up. Python allows stacks of 32 KiB. */
#include "runtime/stack_room.h"

#include "runtime/float_mode.h"
#include "system/threads.h"

/* The deepest calls hold six cg_piece buffers, and a signal handler may come on top. */
enum { NEEDED = 48 * CG_KIB };

/* On a coroutine's stack, which lies elsewhere, the difference is large and the answer is yes. */
bool cg_has_stack_room(void) {
    return (uintptr_t)__builtin_frame_address(0) - cg_stack_limit() >= NEEDED;
}

typedef struct {
    void *(*work)(void *argument);
    void *argument;
    int float_errors;
} errand;

static void run_errand(void *argument) {
    errand *e = argument;
    e->work(e->argument);
    e->float_errors = fetestexcept(CG_FLOAT_ERRORS);
}

bool cg_run_on_new_stack(void *(*work)(void *argument), void *argument) {
    errand e = {work, argument, 0};
    cg_thread thread = {.work = run_errand, .argument = &e};
    if (!cg_start_thread(&thread))
        return false;
    cg_join_thread(&thread);
    feraiseexcept(e.float_errors);
    return true;
}
