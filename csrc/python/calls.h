/* How the entry points in calls.c get into the cffi module. cffi reads this file too. */
#ifndef CG_CALLS_H
#define CG_CALLS_H

#include <stdbool.h>

/* Adds them to the module. Fails if numpy does not match. */
bool cg_add_python_calls(void *module);

#endif
