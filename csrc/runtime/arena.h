/* Workspace that outlives a call, so that the next one finds it mapped and in cache. */
#ifndef CG_RUNTIME_ARENA_H
#define CG_RUNTIME_ARENA_H

#include "core/base.h"

/* A larger workspace is never kept for the next call. */
enum { CG_MAX_SPARE = 384 * CG_MIB };

/* Returns at least `bytes`, aligned to a page, with any content; NULL if memory is short. */
char *cg_borrow(ptrdiff_t bytes);
void cg_give_back(char *workspace);

/* A workspace that is always there. Callers wait for their turn, and then release it. */
enum { CG_RESERVE_BYTES = 512 * CG_KIB };
char *cg_hold_reserve(void);
void cg_release_reserve(void);

#endif
