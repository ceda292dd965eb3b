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

/* The count in a variable that other libraries read too, such as OMP_NUM_THREADS. As they do, this
 * skips a value that it cannot use, and then gives 0. */
int cg_shared_thread_count(const char *variable);
/* The limit that the environment puts on a BLAS's threads; 0 for none. Only the C library, which
 * stands in for a BLAS, has one. */
int cg_blas_threads_in_environment(void);

#ifdef __linux__
/* Room for 8,192 CPUs, the most that Linux is built for. */
typedef struct {
    cpu_set_t sets[8];
} cg_cpu_mask;

/* The main thread's affinity stands for the process's: a thread that pins itself speaks for itself
 * alone. It is empty if the system does not tell. */
void cg_process_affinity(cg_cpu_mask *mask);
/* With OMP_PROC_BIND and its kin, OpenMP pins the main thread to the first of its places. If that
 * is what the mask holds, this adds the other places, which are the CPUs that the process had. */
void cg_add_openmp_places(cg_cpu_mask *mask);
#endif

#endif
