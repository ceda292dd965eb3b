/* Reads the CPUs' caches, features and quota from Linux's files. */
#include "system/cpus.h"

#ifdef __linux__
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

/* Reads the start of `folder`/`name` as a string, which is empty if there is no such file. */
static void read_text(const char *folder, const char *name, char *text, size_t size) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    text[file < 0 ? 0 : cg_max(read(file, text, size - 1), 0)] = 0;
    if (file >= 0)
        close(file);
}

/* Reads "64" or "32K". Anything else gives 0. */
static ptrdiff_t number_in(const char *folder, const char *name) {
    char text[32], *end;
    read_text(folder, name, text, sizeof text);
    const ptrdiff_t digits = cg_min(strtoll(text, &end, 10), (ptrdiff_t)1 << 40);
    const ptrdiff_t unit = *end == 'K' ? CG_KIB : *end == 'M' ? CG_MIB : 1;
    end += unit > 1;
    return digits > 0 && (!*end || *end == '\n') ? digits * unit : 0;
}

static ptrdiff_t sharers_of(const char *folder) {
    static const char digits[] = "0123456789abcdef";
    char mask[2400]; /* 8,192 bits, in groups of eight digits */
    read_text(folder, "shared_cpu_map", mask, sizeof mask);
    ptrdiff_t count = 0;
    for (const char *at = mask; *at; at++) {
        const char *digit = strchr(digits, *at);
        count += digit ? __builtin_popcount((unsigned)(digit - digits)) : 0;
    }
    return count;
}

int cg_list_caches(const char *root, int cpu, cg_cache_entry entries[CG_MOST_CACHES]) {
    int count = 0;
    for (int index = 0; index < CG_MOST_CACHES; index++) {
        char folder[PATH_MAX / 4], type[16];
        (void)snprintf(folder, sizeof folder, "%s/sys/devices/system/cpu/cpu%d/cache/index%d", root,
                       cpu, index);
        const ptrdiff_t level = number_in(folder, "level");
        if (!level)
            continue;
        read_text(folder, "type", type, sizeof type);
        if (!strstr(type, "Instruction"))
            entries[count++] = (cg_cache_entry){
                level, number_in(folder, "size"), number_in(folder, "coherency_line_size"),
                number_in(folder, "ways_of_associativity"), sharers_of(folder)};
    }
    return count;
}

/* Lowers `cpus` to one cgroup's quota. Version 2 has it in one file with its period. */
static ptrdiff_t within_cgroup(const char *folder, bool version_2, ptrdiff_t cpus) {
    char text[64], *period = text;
    read_text(folder, version_2 ? "cpu.max" : "cpu.cfs_quota_us", text, sizeof text);
    const ptrdiff_t quota = strtoll(text, version_2 ? &period : NULL, 10); /* "max" gives 0 */
    if (!version_2)
        read_text(folder, "cpu.cfs_period_us", text, sizeof text);
    const ptrdiff_t length = strtoll(period, NULL, 10);
    return quota > 0 && length > 0 ? cg_min(cpus, cg_ceil_div(quota, length)) : cpus;
}

static bool names_cpu(char *controllers) {
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "cpu") == 0)
            return true;
    return false;
}

/* A line is "number:controllers:path", with no controllers in version 2. Parents' quotas count. */
ptrdiff_t cg_cpu_quota(const char *root) {
    char text[PATH_MAX], *rest = text;
    read_text(root, "proc/self/cgroup", text, sizeof text);
    ptrdiff_t cpus = PTRDIFF_MAX;
    while (rest) {
        char *path = strsep(&rest, "\n"), folder[PATH_MAX / 2];
        strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        const bool version_2 = path && !*controllers;
        if (!path || !(version_2 || names_cpu(controllers)))
            continue;
        for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
            *end = 0;
            (void)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%s", root,
                           version_2 ? "" : "/cpu", path);
            cpus = within_cgroup(folder, version_2, cpus);
        }
    }
    return cpus;
}

cg_cpu_facts cg_ask_about_cpu(void) {
#ifdef __aarch64__
    enum { DOT = 1 << 20, I8MM = 1 << 13, BF16 = 1 << 14 }; /* which old headers lack */
    const uint64_t first = getauxval(AT_HWCAP), second = getauxval(AT_HWCAP2);
    return (cg_cpu_facts){.dot = first & DOT, .i8mm = second & I8MM, .bf16 = second & BF16};
#else
    return (cg_cpu_facts){0};
#endif
}
#endif
