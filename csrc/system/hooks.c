/* Puts hooks into the slots that the system's own file has found, and takes them out. */
#include "system/libraries.h"

/* Where another's hook has come on top, ours stays under it and passes every call on. */
void cg_switch_hooks(int count, cg_hook *hooks, bool on) {
    for (cg_hook *x = hooks; x < hooks + count; x++) {
        if (!x->slot || !*x->slot || on == x->in_place || (!on && *x->slot != x->function))
            continue;
        if (on)
            x->original = *x->slot;
        __atomic_store_n(x->slot, on ? x->function : x->original, __ATOMIC_RELEASE);
        x->in_place = on;
    }
}
