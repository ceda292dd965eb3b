/* Finds slots in an ELF library's global offset table. */
#include "system/libraries.h"

#ifdef __linux__
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    uintptr_t address;
    int count;
    cg_hook *hooks;
} request;

static const ElfW(Phdr) * segment(const struct dl_phdr_info *library, unsigned type, uintptr_t at) {
    for (const ElfW(Phdr) *x = library->dlpi_phdr; x < library->dlpi_phdr + library->dlpi_phnum;
         x++)
        if (x->p_type == type && (!at || at - library->dlpi_addr - x->p_vaddr < x->p_memsz))
            return x;
    return NULL;
}

static uintptr_t entry(const ElfW(Dyn) * dynamic, int tag) {
    while (dynamic->d_tag != DT_NULL && dynamic->d_tag != tag)
        dynamic++;
    return dynamic->d_un.d_val;
}

/* glibc has added the library's base to these entries, and musl has not. */
static const void *table(const ElfW(Dyn) * dynamic, int tag, uintptr_t base) {
    const uintptr_t value = entry(dynamic, tag);
    return (const void *)(value < base ? base + value : value);
}

/* Calls mostly go through the slots of DT_JMPREL. Those of a library that was built with -fno-plt,
 * and pointers in its data, are in DT_RELA, after the entries that have no name. */
static void search_relocations(const request *r, uintptr_t base, const ElfW(Dyn) * dynamic,
                               int table_tag, size_t first, int size_tag) {
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    const ElfW(Rela) *entries = table(dynamic, table_tag, base);
    const ElfW(Sym) *symbols = table(dynamic, DT_SYMTAB, base);
    const char *strings = table(dynamic, DT_STRTAB, base);
    for (size_t i = first, count = entry(dynamic, size_tag) / sizeof *entries; i < count; i++) {
        const char *name = strings + symbols[ELF64_R_SYM(entries[i].r_info)].st_name;
        const uintptr_t slot = base + entries[i].r_offset;
        for (cg_hook *x = r->hooks; x < r->hooks + r->count; x++)
            if (*name == *x->name && strcmp(name, x->name) == 0 &&
                mprotect((void *)(slot - slot % page), page, PROT_READ | PROT_WRITE) == 0)
                x->slot = (void **)slot;
    }
}

static int search(struct dl_phdr_info *library, size_t size, void *argument) {
    (void)size;
    const request *r = argument;
    const ElfW(Phdr) *header = segment(library, PT_DYNAMIC, 0);
    if (!header || !segment(library, PT_LOAD, r->address))
        return 0;
    const uintptr_t base = library->dlpi_addr;
    const ElfW(Dyn) *dynamic = (const ElfW(Dyn) *)(base + header->p_vaddr);
    search_relocations(r, base, dynamic, DT_RELA, entry(dynamic, DT_RELACOUNT), DT_RELASZ);
    search_relocations(r, base, dynamic, DT_JMPREL, 0, DT_PLTRELSZ);
    return 1;
}

void cg_find_slots(const void *address, int count, cg_hook *hooks) {
    dl_iterate_phdr(search, &(request){(uintptr_t)address, count, hooks});
}
#endif
