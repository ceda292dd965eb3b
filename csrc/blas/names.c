/* Exports BLAS's routines in its four types. */
#include "blas/shortcut.h"

CG_INLINE void gemm_or_shortcut(const cg_blas_call call) {
    if (!cg_try_shortcut(&call))
        cg_blas_gemm((cg_blas_call[]){call}); /* a copy, so that the shortcut needs none */
}

CG_INLINE void gemv_or_shortcut(const cg_blas_call call) {
    if (!cg_try_shortcut(&call))
        cg_blas_gemv((cg_blas_call[]){call});
}

#define PASTED(before, letter, after) before##letter##after
#define NAMED(before, letter, after) PASTED(before, letter, after)
#define CBLAS(name) __attribute__((visibility("default"))) void NAMED(cblas_, LETTER, name)
#define FORTRAN(name) __attribute__((visibility("default"))) void NAMED(, LETTER, name##_)

#define LETTER s
#define TYPE CG_F32
#define REAL float
#include "names.inc"

#define LETTER d
#define TYPE CG_F64
#define REAL double
#include "names.inc"

#define COMPLEX

#define LETTER c
#define TYPE CG_C64
#define REAL float
#include "names.inc"

#define LETTER z
#define TYPE CG_C128
#define REAL double
#include "names.inc"
