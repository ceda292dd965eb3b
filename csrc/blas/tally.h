/* Counts the calls of each BLAS routine, if CACHEGEMM_REPORT asks for that. */
#ifndef CG_BLAS_TALLY_H
#define CG_BLAS_TALLY_H

#include "blas/blas.h"
#include "library/settings.h"

enum { CG_NAME_BYTES = 32 };

/* Such as "dgemm" or "cblas_dgemm". */
void cg_name_entry(cg_entry entry, char name[CG_NAME_BYTES]);
void cg_add_to_tally(cg_entry entry);

CG_INLINE void cg_note_call(cg_entry entry) {
    if (cg_get_settings()->reports)
        cg_add_to_tally(entry);
}

#endif
