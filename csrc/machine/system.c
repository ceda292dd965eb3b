/* Reads what the operating system says of the computer. */
#include "machine/system.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "machine/machine.h"

#ifdef __APPLE__
#include <sys/sysctl.h>

ptrdiff_t cg_sysctl(const char *name) {
    int64_t value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) ? 0 : value;
}

ptrdiff_t cg_cpu_family(void) {
    return cg_sysctl("hw.cpufamily");
}
#else
ptrdiff_t cg_cpu_family(void) {
    return 0;
}

void cg_read_text(const char *folder, const char *name, char *text, size_t size) {
    char path[CG_PATH_BYTES];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    text[file < 0 ? 0 : cg_max(read(file, text, size - 1), 0)] = 0;
    if (file >= 0)
        close(file);
}
#endif

#ifdef __linux__
void cg_process_affinity(cg_cpu_mask *mask) {
    memset(mask, 0, sizeof *mask);
    sched_getaffinity(getpid(), sizeof *mask, mask->sets);
}
#endif
