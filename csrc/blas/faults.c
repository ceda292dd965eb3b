/* The rules for a batch's strides, and the reference BLAS's way to report a bad one. */
#include "blas/faults.h"

#include <stdio.h>

#include "blas/tally.h"
#include "core/overlap.h"
#include "system/linking.h"

/* The program's handlers, or those of its BLAS. To define them here would, once preloaded, hide the
 * ones by which R and Octave raise their own errors. */
CG_OPTIONAL void xerbla_(const char *name, const int *position, size_t name_length);
CG_OPTIONAL void cblas_xerbla(int position, const char *name, const char *format, ...);
/* While this is set, netlib's cblas_xerbla takes a position to be that of the transposed call. */
CG_OPTIONAL int RowMajorStrg;

bool cg_results_lie_apart(const cg_blas_call *call, const cg_blas_strides *strides) {
    const bool by_rows = call->layout == CG_ROW_MAJOR;
    const ptrdiff_t sizes[] = {strides->count, by_rows ? call->m : call->n,
                               by_rows ? call->n : call->m};
    const ptrdiff_t steps[] = {strides->c, call->ldc, 1};
    return !cg_overlaps_itself((cg_strided){NULL, 1, 3, sizes, steps});
}

cg_blas_fault cg_check_strides(const cg_blas_call *call, const cg_blas_strides *strides) {
    if (strides->a < 0 || strides->b < 0)
        return strides->a < 0 ? CG_BAD_STRIDE_A : CG_BAD_STRIDE_B;
    if (strides->c < 0 || (strides->count > 1 && !cg_results_lie_apart(call, strides)))
        return CG_BAD_STRIDE_C;
    return strides->count < 0 ? CG_BAD_COUNT : CG_NO_FAULT;
}

/* In Fortran's list, from 1. CBLAS's has the layout before it. */
static int position_of(cg_routine routine, cg_blas_fault fault) {
    /* clang-format off */
    static const int8_t positions[CG_ROUTINE_COUNT][CG_FAULT_COUNT] = {
        /*                               uplo  trans  m  n  k  lda ldb ldc  strides  counts */
        [CG_GEMM] =               {0, 0,  0,   1, 2,  3, 4, 5,  8, 10, 13},
        [CG_GEMV] =               {0, 0,  0,   1, 0,  2, 3, 0,  6,  8, 11},
        [CG_SYRK] =               {0, 0,  1,   2, 2,  3, 3, 4,  7,  7, 10},
        [CG_HERK] =               {0, 0,  1,   2, 2,  3, 3, 4,  7,  7, 10},
        [CG_GEMMT] =              {0, 0,  1,   2, 3,  4, 4, 5,  8, 10, 13},
        [CG_GEMMTR] =             {0, 0,  1,   2, 3,  4, 4, 5,  8, 10, 13},
        [CG_GEMM_BATCH] =         {0, 0,  0,   1, 2,  3, 4, 5,  8, 10, 13, 0,  0,  0, 14, 15},
        [CG_GEMM_BATCH_STRIDED] = {0, 0,  0,   1, 2,  3, 4, 5,  8, 11, 15, 9, 12, 16, 17},
    };
    /* clang-format on */
    return positions[routine][fault];
}

typedef void mkl_handler(const char *name, int position);

/* Returns cblas_xerbla if the program's BLAS is MKL, whose own takes other arguments than netlib's.
 * A handler of the program's has the form of the one that it replaces, which comes next. */
static mkl_handler *find_mkl_handler(void) {
    void *handler = cg_global_symbol("cblas_xerbla"), *next = cg_next_symbol("cblas_xerbla");
    const void *mkl = cg_global_symbol("MKL_Get_Max_Threads");
    const bool is_mkls = handler && mkl && cg_in_same_library(next ? next : handler, mkl);
    return is_mkls ? (mkl_handler *)handler : NULL;
}

void cg_call_xerbla(cg_entry entry, cg_blas_fault fault) {
    enum { FORTRAN_NAME = 6 }; /* shorter ones are padded, as old handlers expect */
    const int position = position_of(entry.routine, fault) + entry.cblas;
    char name[CG_NAME_BYTES];
    cg_name_entry(entry, name);
    mkl_handler *of_mkl = entry.cblas ? find_mkl_handler() : NULL;
    __typeof__(&cblas_xerbla) of_cblas = CG_ADDRESS_OF(cblas_xerbla);
    __typeof__(&xerbla_) of_fortran = CG_ADDRESS_OF(xerbla_);
    int *by_rows = CG_ADDRESS_OF(RowMajorStrg);
    if (of_mkl) {
        of_mkl(name, position);
    } else if (entry.cblas && of_cblas) {
        if (by_rows)
            *by_rows = 0;
        of_cblas(position, name, "");
    } else if (of_fortran) {
        for (char *letter = name; !entry.cblas && *letter; letter++)
            *letter = (char)(*letter == '_' ? '_' : *letter - 'a' + 'A');
        char padded[CG_NAME_BYTES];
        const int length = snprintf(padded, sizeof padded, "%-*s", FORTRAN_NAME, name);
        of_fortran(padded, &position, (size_t)length);
    } else {
        (void)fprintf(stderr, "cachegemm: argument %d of %s has an illegal value\n", position,
                      name);
    }
}
