/* What cffi calls in calls.c. cffi reads this file too. */
#ifndef CG_CALLS_H
#define CG_CALLS_H

#include "machine/machine.h"

/* The bytes that the intermediates of an einsum may take at one time: 32 MiB. */
enum { CG_INTERMEDIATE_BYTES = 33554432 };

/* Sets up a machine that is never freed, since a daemon thread's product may outlive Python. */
cg_machine *cg_new_machine(const char *isa, cg_caches caches);

/* How many products Python has had computed; exact only without concurrent callers. */
size_t cg_products(void);

#endif
