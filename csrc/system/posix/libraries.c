/* Finds symbols through the dynamic loader. */
#include "system/libraries.h"

#ifndef _WIN32
#include <dlfcn.h>

/* The program's next call of dlerror must not find a failure of ours. */
static void *without_error(void *found) {
    if (!found)
        dlerror(); /* NOLINT(concurrency-mt-unsafe): each thread has its own record */
    return found;
}

void *cg_library_at(const void *address) {
    Dl_info place;
    return without_error(dladdr(address, &place) ? dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                                                 : NULL);
}

void cg_close_library(void *library) {
    dlclose(library);
}

bool cg_in_same_library(const void *address, const void *other) {
    Dl_info x, y;
    return dladdr(address, &x) && dladdr(other, &y) && x.dli_fbase == y.dli_fbase;
}

void *cg_symbol(void *library, const char *name) {
    return without_error(dlsym(library, name));
}

void *cg_global_symbol(const char *name) {
    return without_error(dlsym(RTLD_DEFAULT, name));
}

void *cg_next_symbol(const char *name) {
    return without_error(dlsym(RTLD_NEXT, name));
}
#endif
