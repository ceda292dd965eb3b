/* Memory in whole pages on Windows. */
#include "system/memory.h"

#ifdef _WIN32
#include "system/windows/api.h"

/* zig's runtime has a memcmp that takes a byte at a time, which would slow a small product by
 * a tenth of a microsecond. Naming the import makes the linker take Microsoft's. */
extern void *__imp_memcmp; /* NOLINT(*-reserved-identifier,cert-dcl*) */
__attribute__((used)) static void **const quick_memcmp = &__imp_memcmp;

/* Windows' large pages need a privilege that users lack, and can never be paged out. */
void *cg_allocate_pages(ptrdiff_t bytes, bool huge) {
    (void)huge;
    return VirtualAlloc(NULL, (size_t)bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void cg_free_pages(void *pages) {
    if (pages)
        VirtualFree(pages, 0, MEM_RELEASE);
}

bool cg_offer_pages(void *pages, ptrdiff_t bytes) {
    return VirtualAlloc(pages, (size_t)bytes, MEM_RESET, PAGE_READWRITE);
}

bool cg_is_writable(void *place) {
    MEMORY_BASIC_INFORMATION region;
    return VirtualQuery(place, &region, sizeof region) && region.State == MEM_COMMIT &&
           region.Protect &
               (PAGE_READWRITE | PAGE_WRITECOPY | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY);
}
#endif
