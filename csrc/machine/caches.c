/* Finds the geometry of the data caches, and checks it for sense. */
#include "machine/machine.h"
#include "system/cpus.h"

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

static cg_caches caches_of_cpu(const char *root, int cpu) {
    cg_cache_entry entries[CG_MOST_CACHES];
    const int count = cg_list_caches(root, cpu, entries);
    cg_caches found = {0};
    for (const cg_cache_entry *x = entries; x < entries + count; x++)
        if (x->level >= 1 && x->level <= 4)
            *level_of(&found, x->level) = (cg_cache){x->size, x->line, x->ways, x->shared_by};
    return found;
}

/* Cores of one kind have adjacent numbers, so a few samples meet every kind. Reading all of a large
 * machine's would take tens of milliseconds. */
cg_caches cg_reported_caches(const char *root, bool tightest) {
    enum { SAMPLES = 8 };
    cg_cpu_mask mask;
    cg_process_affinity(&mask);
    const int count = cg_count_cpus(&mask);
    cg_caches found = {0};
    for (int cpu = 0, seen = 0; seen < (tightest ? count : cg_min(count, 1)); cpu++) {
        if (!cg_mask_has(&mask, cpu))
            continue;
        if (seen == 0)
            found = caches_of_cpu(root, cpu);
        else if (seen == count - 1 || seen % cg_ceil_div(count, SAMPLES) == 0)
            keep_tightest(&found, caches_of_cpu(root, cpu));
        seen++;
    }
    return found;
}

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
