/* Lends a larger stack to a caller whose own is nearly used up. */
#ifndef CG_RUNTIME_STACK_ROOM_H
#define CG_RUNTIME_STACK_ROOM_H

#include "core/base.h"

/* Whether this thread's stack has room for a product. */
bool cg_has_stack_room(void);
/* Runs work(argument) on a new thread, and waits for it. Returns false if none could be started. */
bool cg_run_on_new_stack(void *(*work)(void *argument), void *argument);

#endif
