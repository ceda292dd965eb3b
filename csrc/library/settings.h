/* The C library's machine and mode, which its first call takes from the environment. */
#ifndef CG_LIBRARY_SETTINGS_H
#define CG_LIBRARY_SETTINGS_H

#include <stdatomic.h>

#include "core/base.h"
#include "core/problem.h"
#include "machine/machine.h"

typedef struct {
    atomic_bool ready;
    bool reports; /* CACHEGEMM_REPORT asks for a count of the BLAS calls */
    _Atomic cg_mode mode;
    cg_machine machine;
} cg_library_settings;

extern cg_library_settings cg_settings_in_force;
void cg_read_settings(void);

CG_INLINE cg_library_settings *cg_get_settings(void) {
    if (!atomic_load_explicit(&cg_settings_in_force.ready, memory_order_acquire))
        cg_read_settings();
    return &cg_settings_in_force;
}

#endif
