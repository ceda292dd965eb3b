/* Finds the geometry of the data caches, and checks it for sense. */
#include <stdio.h>
#include <stdlib.h>

#include "machine/machine.h"
#include "machine/system.h"

static cg_cache *level_of(cg_caches *caches, ptrdiff_t level) {
    cg_cache *levels[] = {&caches->l1, &caches->l2, &caches->l3, &caches->l4};
    return levels[level - 1];
}

/* A block that overflows a cache costs far more than one that leaves half of it empty. */
static void keep_tighter(cg_cache *kept, const cg_cache *other) {
    const ptrdiff_t share = other->size / cg_max(other->shared_by, 1);
    if (share > 0 && share < kept->size / cg_max(kept->shared_by, 1))
        *kept = *other;
}

static void keep_tightest(cg_caches *kept, cg_caches other) {
    keep_tighter(&kept->l1, &other.l1);
    keep_tighter(&kept->l2, &other.l2);
}

#ifdef __APPLE__
/* Kind 0 is the performance cores of a Mac that has two kinds. */
static cg_caches caches_of_kind(int kind) {
    static const char *const names[] = {"l1d", "l2", "l3"};
    cg_caches found = {0};
    for (int level = 1; level <= 3; level++) {
        cg_cache *cache = level_of(&found, level);
        char key[64];
        (void)snprintf(key, sizeof key, "hw.perflevel%d.%scachesize", kind, names[level - 1]);
        cache->size = cg_sysctl(key);
        (void)snprintf(key, sizeof key, "hw.%scachesize", names[level - 1]);
        cache->size = cache->size || kind ? cache->size : cg_sysctl(key);
        (void)snprintf(key, sizeof key, "hw.perflevel%d.cpusper%s", kind, names[level - 1]);
        cache->shared_by = cg_sysctl(key);
        cache->line = cg_sysctl("hw.cachelinesize");
    }
    return found;
}

cg_caches cg_reported_caches(const char *root, bool tightest) {
    (void)root;
    cg_caches found = caches_of_kind(0);
    if (tightest)
        keep_tightest(&found, caches_of_kind(1));
    return found;
}
#else
/* Reads "64" or "32K". Anything else gives 0. */
static ptrdiff_t number_in(const char *folder, const char *name) {
    char text[32], *end;
    cg_read_text(folder, name, text, sizeof text);
    const ptrdiff_t digits = cg_min(strtoll(text, &end, 10), (ptrdiff_t)1 << 40);
    const ptrdiff_t unit = *end == 'K' ? CG_KIB : *end == 'M' ? CG_MIB : 1;
    end += unit > 1;
    return digits > 0 && (!*end || *end == '\n') ? digits * unit : 0;
}

static ptrdiff_t sharers_of(const char *folder) {
    static const char digits[] = "0123456789abcdef";
    char mask[2400]; /* 8,192 bits, in groups of eight digits */
    cg_read_text(folder, "shared_cpu_map", mask, sizeof mask);
    ptrdiff_t count = 0;
    for (const char *at = mask; *at; at++) {
        const char *digit = strchr(digits, *at);
        count += digit ? __builtin_popcount((unsigned)(digit - digits)) : 0;
    }
    return count;
}

static cg_caches caches_of_cpu(const char *root, int cpu) {
    enum { MOST_ENTRIES = 8 };
    cg_caches found = {0};
    for (int entry = 0; entry < MOST_ENTRIES; entry++) {
        char folder[CG_PATH_BYTES / 4], type[16];
        (void)snprintf(folder, sizeof folder, "%s/sys/devices/system/cpu/cpu%d/cache/index%d", root,
                       cpu, entry);
        const ptrdiff_t level = number_in(folder, "level");
        if (level < 1 || level > 4)
            continue;
        cg_read_text(folder, "type", type, sizeof type);
        if (!strstr(type, "Instruction"))
            *level_of(&found, level) =
                (cg_cache){number_in(folder, "size"), number_in(folder, "coherency_line_size"),
                           number_in(folder, "ways_of_associativity"), sharers_of(folder)};
    }
    return found;
}

/* Cores of one kind have adjacent numbers, so a few samples meet every kind. Reading all of a large
 * machine's would take tens of milliseconds. */
cg_caches cg_reported_caches(const char *root, bool tightest) {
    enum { SAMPLES = 8 };
    cg_cpu_mask mask;
    cg_process_affinity(&mask);
    const int count = CPU_COUNT_S(sizeof mask, mask.sets);
    cg_caches found = {0};
    for (int cpu = 0, seen = 0; seen < (tightest ? count : cg_min(count, 1)); cpu++) {
        if (!CPU_ISSET_S(cpu, sizeof mask, mask.sets))
            continue;
        if (seen == 0)
            found = caches_of_cpu(root, cpu);
        else if (seen == count - 1 || seen % cg_ceil_div(count, SAMPLES) == 0)
            keep_tightest(&found, caches_of_cpu(root, cpu));
        seen++;
    }
    return found;
}
#endif

typedef struct {
    ptrdiff_t low, high, usual;
} range;

static ptrdiff_t within(range limits, ptrdiff_t value, bool fits) {
    return fits && value >= limits.low && value <= limits.high ? value : limits.usual;
}

static cg_cache sensible(cg_cache cache, range sizes) {
    cache.size = within(sizes, cache.size, cache.size % CG_KIB == 0);
    cache.line = within((range){32, 256, 64}, cache.line, !(cache.line & (cache.line - 1)));
    const bool divides = cache.size % (cache.line * cg_clamp(cache.ways, 1, 64)) == 0;
    cache.ways = within((range){2, 64, 8}, cache.ways, divides);
    cache.shared_by = cg_max(cache.shared_by, 1);
    return cache;
}

cg_caches cg_sensible_caches(cg_caches reported) {
    static const range l1 = {8 * CG_KIB, 256 * CG_KIB, 32 * CG_KIB},
                       l2 = {64 * CG_KIB, 64 * CG_MIB, 256 * CG_KIB},
                       l3 = {CG_MIB, 2048 * (ptrdiff_t)CG_MIB, 8 * CG_MIB};
    return (cg_caches){sensible(reported.l1, l1), sensible(reported.l2, l2),
                       reported.l3.size ? sensible(reported.l3, l3) : (cg_cache){0}, reported.l4};
}
