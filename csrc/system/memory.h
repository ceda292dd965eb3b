/* Memory in whole pages. */
#ifndef CG_SYSTEM_MEMORY_H
#define CG_SYSTEM_MEMORY_H

#include "core/base.h"

enum { CG_PAGE = 4 * CG_KIB, CG_HUGE_PAGE = 2 * CG_MIB };

/* Returns memory that is aligned to CG_PAGE, or NULL. With `huge`, it lies in huge pages if the
 * system grants those. */
void *cg_allocate_pages(ptrdiff_t bytes, bool huge);
/* Takes NULL too. */
void cg_free_pages(void *pages);
/* Lets the system take these pages whenever it needs them, until they are next written. Their
 * content is lost, but they stay usable. Returns false if the system has no such offer. */
bool cg_offer_pages(void *pages, ptrdiff_t bytes);

/* Tells without a fault whether the pointer at `place` can be replaced. */
bool cg_is_writable(void *place);

#endif
