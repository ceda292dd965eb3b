/* Finds the process's DLLs, their symbols, and the slots in their tables of imports. */
#include "system/libraries.h"

#ifdef _WIN32
#include <stdatomic.h>
#include <stdlib.h>

#include "system/memory.h"
#include "system/threads.h"
#include "system/windows/api.h"

#include <psapi.h> /* which needs <windows.h> before it */

static HMODULE module_at(const void *address, DWORD flags) {
    HMODULE module;
    flags |= GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
    return address && GetModuleHandleExW(flags, address, &module) ? module : NULL;
}

static atomic_size_t loads;

void cg_stay_loaded(void) {
    static atomic_bool pinned;
    if (!pinned)
        pinned = module_at(&loads, GET_MODULE_HANDLE_EX_FLAG_PIN);
}

static void CALLBACK note_load(ULONG reason, const void *library, void *context) {
    (void)reason, (void)library, (void)context;
    loads++;
}

/* No import library has this function. */
static void watch_loads(void) {
    typedef LONG NTAPI registrar(ULONG, __typeof__(note_load) *, void *, void **);
    registrar *watch =
        (registrar *)cg_symbol(GetModuleHandleW(L"ntdll.dll"), "LdrRegisterDllNotification");
    void *cookie;
    cg_stay_loaded();
    if (watch)
        watch(0, note_load, NULL, &cookie);
}

size_t cg_count_loads(void) {
    static cg_once once = CG_NEW_ONCE;
    cg_call_once(&once, watch_loads);
    return loads;
}

/* Letter case means nothing in a file's name. The words that we look for are in lower case. */
static bool is_named(HMODULE module, const char *word) {
    char name[MAX_PATH] = "";
    GetModuleBaseNameA(GetCurrentProcess(), module, name, sizeof name - 1);
    for (char *letter = name; *letter; letter++)
        *letter = (char)(*letter >= 'A' && *letter <= 'Z' ? *letter - 'A' + 'a' : *letter);
    return strstr(name, word);
}

void *cg_next_library(const char *word, int *place) {
    enum { MOST_MODULES = 8192, BYTES = MOST_MODULES * sizeof(HMODULE) };
    HMODULE *modules = (HMODULE *)malloc(BYTES), found = NULL;
    DWORD bytes = 0;
    if (modules && EnumProcessModules(GetCurrentProcess(), modules, BYTES, &bytes))
        for (; !found && *place < cg_min(bytes, BYTES) / (ptrdiff_t)sizeof(HMODULE); ++*place)
            found = is_named(modules[*place], word) ? module_at(modules[*place], 0) : NULL;
    free((void *)modules);
    return found;
}

void *cg_library_at(const void *address) {
    return module_at(address, 0);
}

void cg_close_library(void *library) {
    FreeLibrary(library);
}

bool cg_in_same_library(const void *address, const void *other) {
    HMODULE module = module_at(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
    return module && module == module_at(other, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
}

void *cg_symbol(void *library, const char *name) {
    return (void *)GetProcAddress(library, name);
}

void *cg_global_symbol(const char *name) {
    return cg_symbol(GetModuleHandleW(NULL), name);
}

/* Each import names its DLL, so no definition hides another. */
void *cg_next_symbol(const char *name) {
    (void)name;
    return NULL;
}

/* Some linkers put the table in a page with code. */
static bool make_writable(void **slot) {
    MEMORY_BASIC_INFORMATION region;
    DWORD before;
    return cg_is_writable((void *)slot) ||
           (VirtualQuery((void *)slot, &region, sizeof region) &&
            VirtualProtect((void *)slot, sizeof *slot,
                           region.Protect == PAGE_READONLY ? PAGE_READWRITE
                                                           : PAGE_EXECUTE_READWRITE,
                           &before));
}

void cg_find_slots(const void *address, int count, cg_hook *hooks) {
    char *base = (char *)module_at(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
    if (!base)
        return;
    const IMAGE_NT_HEADERS *headers = (void *)(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
    const DWORD table =
        headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
    for (const IMAGE_IMPORT_DESCRIPTOR *dll = (void *)(base + table); table && dll->Name; dll++) {
        const uint64_t *names = (void *)(base + dll->OriginalFirstThunk);
        void **slots = (void **)(base + dll->FirstThunk);
        for (int i = 0; dll->OriginalFirstThunk && names[i]; i++) {
            if (IMAGE_SNAP_BY_ORDINAL(names[i]))
                continue;
            const char *name = base + names[i] + offsetof(IMAGE_IMPORT_BY_NAME, Name);
            for (cg_hook *x = hooks; x < hooks + count; x++)
                if (strcmp(name, x->name) == 0 && make_writable(&slots[i]))
                    x->slot = &slots[i];
        }
    }
}
#endif
