/* Finds functions in the other shared libraries that the process has loaded. Only on Linux. */
#ifndef CG_MACHINE_LIBRARIES_H
#define CG_MACHINE_LIBRARIES_H

#include "core/base.h"

/* A number that changes whenever a library is loaded. */
size_t cg_count_loads(void);

/* Returns a handle for dlsym to the next loaded library that has `word` in its file's name, or NULL
 * after the last. `*place` starts at 0. This also finds one whose symbols are not global, as those
 * that Python's modules bring are not. The library stays loaded until the handle is closed. */
void *cg_next_library(const char *word, int *place);

#endif
