/* Reads what the operating system says of the computer. */
#ifndef CG_MACHINE_SYSTEM_H
#define CG_MACHINE_SYSTEM_H

#include <sched.h>

#include "core/base.h"

enum { CG_PATH_BYTES = 4 * CG_KIB };

#ifdef __APPLE__
/* A number from sysctl; 0 if there is none. */
ptrdiff_t cg_sysctl(const char *name);
#else
/* Reads the start of `folder`/`name` as a string, which is empty if there is no such file. */
void cg_read_text(const char *folder, const char *name, char *text, size_t size);
#endif

#ifdef __linux__
/* Room for 8,192 CPUs, the most that Linux is built for. */
typedef struct {
    cpu_set_t sets[8];
} cg_cpu_mask;

/* The main thread's affinity stands for the process's: a thread that pins itself speaks for itself
 * alone. It is empty if the system does not tell. */
void cg_process_affinity(cg_cpu_mask *mask);
#endif

#endif
