/* A thread's stack, and the list of libraries, on macOS. */
#include "system/libraries.h"
#include "system/threads.h"

#ifdef __APPLE__
#include <mach-o/dyld.h>

uintptr_t cg_stack_limit(void) {
    const pthread_t self = pthread_self();
    return (uintptr_t)pthread_get_stackaddr_np(self) - pthread_get_stacksize_np(self);
}

size_t cg_count_loads(void) {
    return _dyld_image_count();
}

void *cg_next_library(const char *word, int *place) {
    while ((uint32_t)*place < _dyld_image_count()) {
        const uint32_t index = (uint32_t)(*place)++;
        const char *path = _dyld_get_image_name(index), *slash = path ? strrchr(path, '/') : NULL;
        void *library =
            slash && strstr(slash, word) ? cg_library_at(_dyld_get_image_header(index)) : NULL;
        if (library)
            return library;
    }
    return NULL;
}

void cg_find_slots(const void *address, int count, cg_hook *hooks) {
    (void)address, (void)count, (void)hooks;
}
#endif
