/* Checks the native interface's matrices, and turns them into the core's. */
#ifndef CG_LIBRARY_MATRICES_H
#define CG_LIBRARY_MATRICES_H

#include "core/rules.h"
#include "core/views.h"
#include "include/cachegemm.h"
#include "pack/packed.h"

struct cachegemm_packed {
    cg_packed stored;
    void *allocation;
};

bool cg_read_type(cachegemm_type given, cg_type *type);
/* Sets the data, strides, type and conjugation of `to`. */
cachegemm_status cg_read_matrix(const cachegemm_matrix *given, cg_matrix *to);

#endif
