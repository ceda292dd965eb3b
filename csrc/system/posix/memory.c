/* Memory in whole pages, by POSIX's calls. */
#include "system/memory.h"

#ifndef _WIN32
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void *cg_allocate_pages(ptrdiff_t bytes, bool huge) {
    void *pages;
    if (posix_memalign(&pages, huge ? CG_HUGE_PAGE : CG_PAGE, (size_t)bytes) != 0)
        return NULL;
#ifdef MADV_HUGEPAGE
    if (huge)
        madvise(pages, (size_t)bytes, MADV_HUGEPAGE);
#endif
    return pages;
}

void cg_free_pages(void *pages) {
    free(pages);
}

bool cg_offer_pages(void *pages, ptrdiff_t bytes) {
    return madvise(pages, (size_t)bytes, MADV_FREE) == 0;
}

/* The kernel reads the pointer and writes it back, and reports a fault as an error. */
bool cg_is_writable(void *place) {
    const ssize_t bytes = sizeof(void *);
    int ends[2];
    if (pipe(ends) != 0)
        return false;
    const bool writable =
        write(ends[1], place, bytes) == bytes && read(ends[0], place, bytes) == bytes;
    close(ends[0]);
    close(ends[1]);
    return writable;
}
#endif
