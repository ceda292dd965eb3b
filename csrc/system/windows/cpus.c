/* Asks Windows about the CPUs, and spreads the workers over its processor groups. */
#include "system/cpus.h"

#ifdef _WIN32
#include <stdlib.h>

#include "system/groups.h"
#include "system/libraries.h"
#include "system/windows/api.h"

typedef SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX record;

/* Returns records of different sizes, to be freed; or NULL, and 0 bytes. */
static char *describe(LOGICAL_PROCESSOR_RELATIONSHIP what, DWORD *bytes) {
    *bytes = 0;
    GetLogicalProcessorInformationEx(what, NULL, bytes);
    char *records = *bytes ? malloc(*bytes) : NULL;
    if (records && GetLogicalProcessorInformationEx(what, (record *)records, bytes))
        return records;
    free(records);
    *bytes = 0;
    return NULL;
}

static void add_groups(cg_cpu_mask *mask, const GROUP_AFFINITY *groups, size_t count) {
    for (const GROUP_AFFINITY *x = groups; x < groups + count; x++)
        if (x->Group < CG_MASK_WORDS)
            mask->words[x->Group] |= x->Mask;
}

/* This function came with Windows 11, in which a thread may run in all of its process's groups. */
typedef BOOL WINAPI cpu_sets_reader(HANDLE, GROUP_AFFINITY *, USHORT, USHORT *);
static cpu_sets_reader *reader_of_cpu_sets(void) {
    return (cpu_sets_reader *)cg_symbol(GetModuleHandleW(L"kernel32.dll"),
                                        "GetProcessDefaultCpuSetMasks");
}

static void read_limits(cg_cpu_mask limits[3]) {
    GROUP_AFFINITY list[CG_MASK_WORDS];
    USHORT numbers[CG_MASK_WORDS], count = CG_MASK_WORDS;
    cpu_sets_reader *read_cpu_sets = reader_of_cpu_sets();
    if (read_cpu_sets && GetProcessGroupAffinity(GetCurrentProcess(), &count, numbers))
        for (int i = 0; i < count; i++)
            add_groups(&limits[0], &(GROUP_AFFINITY){.Mask = UINT64_MAX, .Group = numbers[i]}, 1);
    if (read_cpu_sets && read_cpu_sets(GetCurrentProcess(), list, CG_MASK_WORDS, &count))
        add_groups(&limits[1], list, count);
    DWORD bytes;
    if (QueryInformationJobObject(NULL, JobObjectGroupInformationEx, list, sizeof list, &bytes))
        add_groups(&limits[2], list, bytes / sizeof *list);
}

/* Returns the home group. */
static int find_usable(cg_cpu_mask *usable) {
    cg_groups groups = {0};
    DWORD bytes;
    record *all = (record *)describe(RelationGroup, &bytes);
    const PROCESSOR_GROUP_INFO *each = all ? all->Group.GroupInfo : NULL;
    for (int i = 0; all && i < cg_min(all->Group.ActiveGroupCount, CG_MASK_WORDS); i++)
        groups.active.words[i] = each[i].ActiveProcessorMask;
    free(all);
    GROUP_AFFINITY own;
    DWORD_PTR of_process, of_system;
    if (GetThreadGroupAffinity(GetCurrentThread(), &own) && own.Group < CG_MASK_WORDS)
        groups.home = own.Group;
    if (GetProcessAffinityMask(GetCurrentProcess(), &of_process, &of_system))
        groups.affinity = of_process;
    read_limits(groups.limits);
    cg_usable_in_groups(&groups, usable);
    return groups.home;
}

void cg_process_affinity(cg_cpu_mask *mask) {
    find_usable(mask);
}

/* A pinned thread leaves the process's affinity as it is. */
void cg_add_openmp_places(cg_cpu_mask *mask) {
    (void)mask;
}

/* A job's weight is no limit: it may use whatever others leave. */
ptrdiff_t cg_cpu_quota(const char *root) {
    (void)root;
    JOBOBJECT_CPU_RATE_CONTROL_INFORMATION job;
    if (!QueryInformationJobObject(NULL, JobObjectCpuRateControlInformation, &job, sizeof job,
                                   NULL) ||
        !(job.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_ENABLE))
        return PTRDIFF_MAX;
    enum { HARD_CAP = 0x4, MIN_MAX_RATE = 0x10 }; /* the second has its maximum in the upper half */
    const DWORD rate = job.ControlFlags & HARD_CAP       ? job.CpuRate
                       : job.ControlFlags & MIN_MAX_RATE ? HIWORD(job.CpuRate)
                                                         : 0;
    return cg_cpus_at_rate(rate, GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
}

/* A thread starts with its process's affinity, and follows any change. So it is placed once, and
 * only where it would otherwise stay in one of several groups. */
void cg_place_worker(int worker, cg_cpu_mask *followed) {
    if (cg_count_cpus(followed))
        return;
    const int home = find_usable(followed), group = cg_group_of_worker(followed, home, worker);
    const GROUP_AFFINITY place = {.Mask = followed->words[group], .Group = (WORD)group};
    if (group != home && !reader_of_cpu_sets())
        SetThreadGroupAffinity(GetCurrentThread(), &place, NULL);
}

int cg_list_caches(const char *root, int cpu, cg_cache_entry entries[CG_MOST_CACHES]) {
    (void)root;
    DWORD bytes;
    char *records = describe(RelationCache, &bytes);
    int count = 0;
    for (DWORD at = 0; at < bytes && count < CG_MOST_CACHES;) {
        const record *next = (const record *)(records + at);
        const CACHE_RELATIONSHIP *cache = &next->Cache;
        at += next->Size;
        /* A cache may span groups, whose masks then fill the rest of its record. */
        const GROUP_AFFINITY *groups = &cache->GroupMask;
        cg_cpu_mask sharers = {0};
        add_groups(&sharers, groups, (size_t)(records + at - (char *)groups) / sizeof *groups);
        if (cg_mask_has(&sharers, cpu) && (cache->Type == CacheData || cache->Type == CacheUnified))
            entries[count++] = (cg_cache_entry){cache->Level, cache->CacheSize, cache->LineSize,
                                                cache->Associativity, cg_count_cpus(&sharers)};
    }
    free(records);
    return count;
}

cg_cpu_facts cg_ask_about_cpu(void) {
    enum { ARM_DOT = 43, ARM_I8MM = 66, ARM_BF16 = 68 }; /* which old headers lack */
    return (cg_cpu_facts){.dot = IsProcessorFeaturePresent(ARM_DOT),
                          .i8mm = IsProcessorFeaturePresent(ARM_I8MM),
                          .bf16 = IsProcessorFeaturePresent(ARM_BF16)};
}
#endif
