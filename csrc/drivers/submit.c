/* Gives a product or a search a call stack with room, and restarts it in the child of a fork. */
#include "drivers/drivers.h"
#include "runtime/stack_room.h"

typedef struct {
    cg_status (*work)(void *argument);
    void *argument;
    cg_status status;
} errand;

static void *run_errand(void *argument) {
    errand *e = argument;
    e->status = e->work(e->argument);
    return NULL;
}

cg_status cg_submit(cg_status (*work)(void *argument), void *argument, cg_watch *watch,
                    bool repeatable) {
    for (;;) {
        errand e = {work, argument, CG_OUT_OF_MEMORY};
        if (cg_has_stack_room())
            run_errand(&e);
        else
            cg_run_on_new_stack(run_errand, &e);
        if (!watch || !watch->orphaned)
            return e.status;
        if (!repeatable)
            return CG_FORKED;
        watch->orphaned = false;
        watch->cancelled = false;
        watch->shared = false;
    }
}
