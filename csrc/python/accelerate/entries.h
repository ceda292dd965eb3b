/* How the entry points of `accelerate` get into the compiled module. */
#ifndef CG_ACCELERATE_ENTRIES_H
#define CG_ACCELERATE_ENTRIES_H

#include "python/bridge.h"

/* Returns 0, or -1 with an exception set. */
int cg_add_accelerate_calls(PyObject *module);

#endif
