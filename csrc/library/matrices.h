/* Checks the native interface's matrices, and turns them into the core's. */
#ifndef CG_LIBRARY_MATRICES_H
#define CG_LIBRARY_MATRICES_H

#include "core/views.h"
#include "include/cachegemm.h"
#include "pack/packed.h"

struct cachegemm_packed {
    cg_packed stored;
    void *allocation;
};

/* Each kind can hold the values of those before it. */
typedef enum { CG_KIND_BOOL, CG_KIND_INTEGER, CG_KIND_FLOAT, CG_KIND_COMPLEX } cg_kind;

CG_INLINE cg_kind cg_kind_of(cg_type type) {
    return type == CG_BOOL       ? CG_KIND_BOOL
           : cg_is_integer(type) ? CG_KIND_INTEGER
           : cg_is_complex(type) ? CG_KIND_COMPLEX
                                 : CG_KIND_FLOAT;
}

/* Whether `target` is of no lower kind than `source`, and no narrower integer. */
CG_INLINE bool cg_can_hold(cg_type target, cg_type source) {
    return cg_kind_of(target) >= cg_kind_of(source) &&
           (!cg_is_integer(target) || cg_size_of(target) >= cg_size_of(source));
}

bool cg_read_type(cachegemm_type given, cg_type *type);
/* Sets the data, strides, type and conjugation of `to`. */
cachegemm_status cg_read_matrix(const cachegemm_matrix *given, cg_matrix *to);

#endif
