/* The other shared libraries in the process: their functions, and their calls of each other. */
#ifndef CG_SYSTEM_LIBRARIES_H
#define CG_SYSTEM_LIBRARIES_H

#include "core/base.h"

/* A number that changes whenever a library is loaded. */
size_t cg_count_loads(void);

/* These two return a handle, which keeps its library loaded until it is closed; or NULL.
 *
 * The first gives the next library that has `word` in its file's name. `*place` starts at 0. It
 * also finds one whose symbols are not global, as those that Python's modules bring are not. */
void *cg_next_library(const char *word, int *place);
void *cg_library_at(const void *address);
void cg_close_library(void *library);
bool cg_in_same_library(const void *address, const void *other);

/* These return NULL if there is no such symbol. */
void *cg_symbol(void *library, const char *name);
/* The definition that the whole program sees. On Windows that is one which its .exe exports. */
void *cg_global_symbol(const char *name);
/* The one that it would see without its own and ours. */
void *cg_next_symbol(const char *name);

/* A library calls another's function through a pointer, its slot. A hook can take the place of the
 * function there. */
typedef struct {
    const char *name; /* of the function that it stands in for */
    void *function;
    void **slot; /* NULL if unknown */
    void *original;
    bool in_place;
} cg_hook;

/* Finds the hooks' slots in the library that holds `address`, and makes those writable. On macOS it
 * finds none. */
void cg_find_slots(const void *address, int count, cg_hook *hooks);
void cg_switch_hooks(int count, cg_hook *hooks, bool on);

#endif
