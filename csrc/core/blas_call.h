/* A call of one of BLAS's routines: its arguments, their rules, and the problem that it stands for.
 *
 * The C library answers such calls, and `accelerate` takes some of scipy's. */
#ifndef CG_CORE_BLAS_CALL_H
#define CG_CORE_BLAS_CALL_H

#include "core/views.h"

/* CBLAS's constants, and OpenBLAS's for a conjugate. Fortran's letters become these too. */
enum { CG_ROW_MAJOR = 101, CG_COL_MAJOR = 102 };
enum { CG_NO_TRANS = 111, CG_TRANS = 112, CG_CONJ_TRANS = 113, CG_CONJ_NO_TRANS = 114 };
enum { CG_UPLO_UPPER = 121, CG_UPLO_LOWER = 122 };

typedef enum {
    CG_GEMM,
    CG_GEMV,
    CG_SYRK,
    CG_HERK,
    CG_GEMMT,
    CG_GEMMTR, /* LAPACK's name for gemmt */
    CG_GEMM_BATCH,
    CG_GEMM_BATCH_STRIDED,
    CG_ROUTINE_COUNT
} cg_routine;

/* The name that was called. */
typedef struct {
    cg_routine routine;
    cg_type type;
    bool cblas;
} cg_entry;

/* A call's arguments, unchecked. gemv has x and its increment in b and ldb, and y in c and ldc.
 * Its trans_b says whether x is conjugated. */
typedef struct {
    cg_entry entry;
    int layout, uplo, trans_a, trans_b;
    int m, n, k;
    const void *alpha, *a, *b, *beta;
    void *c;
    int lda, ldb, ldc;
} cg_blas_call;

CG_INLINE bool cg_transposes(int trans) {
    return trans == CG_TRANS || trans == CG_CONJ_TRANS;
}

CG_INLINE bool cg_conjugates(int trans, cg_type type) {
    return (trans == CG_CONJ_TRANS || trans == CG_CONJ_NO_TRANS) && cg_is_complex(type);
}

CG_INLINE int cg_trans_of(char letter) {
    switch (letter | 0x20) {
    case 'n': return CG_NO_TRANS;
    case 't': return CG_TRANS;
    case 'c': return CG_CONJ_TRANS;
    case 'r': return CG_CONJ_NO_TRANS;
    default: return 0;
    }
}

/* OpenBLAS's complex gemv takes O, U, S and D for N, T, R and C with a conjugated x. */
CG_INLINE int cg_trans_with_conjugate_x(char letter, cg_type type) {
    switch (cg_is_complex(type) ? letter | 0x20 : 0) {
    case 'o': return CG_NO_TRANS;
    case 'u': return CG_TRANS;
    case 's': return CG_CONJ_NO_TRANS;
    case 'd': return CG_CONJ_TRANS;
    default: return 0;
    }
}

CG_INLINE int cg_uplo_of(char letter) {
    return (letter | 0x20) == 'u' ? CG_UPLO_UPPER : (letter | 0x20) == 'l' ? CG_UPLO_LOWER : 0;
}

typedef enum {
    CG_NO_FAULT,
    CG_BAD_LAYOUT,
    CG_BAD_UPLO,
    CG_BAD_TRANS_A,
    CG_BAD_TRANS_B,
    CG_BAD_M,
    CG_BAD_N,
    CG_BAD_K,
    CG_BAD_LDA,
    CG_BAD_LDB,
    CG_BAD_LDC,
    CG_BAD_STRIDE_A,
    CG_BAD_STRIDE_B,
    CG_BAD_STRIDE_C,
    CG_BAD_COUNT,
    CG_BAD_GROUP_SIZE,
    CG_FAULT_COUNT
} cg_blas_fault;

CG_INLINE bool cg_is_layout(int layout) {
    return layout == CG_ROW_MAJOR || layout == CG_COL_MAJOR;
}

CG_INLINE bool cg_is_trans(int trans) {
    return trans >= CG_NO_TRANS && trans <= CG_CONJ_NO_TRANS;
}

/* Whether an operand's rows are contiguous, once `trans` is applied. */
CG_INLINE bool cg_lies_by_rows(int layout, int trans) {
    return (layout == CG_ROW_MAJOR) != cg_transposes(trans);
}

/* These find the first bad argument. The first serves every routine that is a kind of gemm. */
cg_blas_fault cg_check_gemm(const cg_blas_call *call);
cg_blas_fault cg_check_gemv(const cg_blas_call *call);

/* These read Fortran's arguments. The last is also for herk, if its scalars are made complex. */

// clang-format off
CG_INLINE cg_blas_call cg_fortran_gemm(cg_entry entry, const char *trans_a, const char *trans_b,
        const int *m, const int *n, const int *k, const void *alpha, const void *a, const int *lda,
        const void *b, const int *ldb, const void *beta, void *c, const int *ldc) {
    return (cg_blas_call){entry, CG_COL_MAJOR, 0, cg_trans_of(*trans_a), cg_trans_of(*trans_b),
                          *m, *n, *k, alpha, a, b, beta, c, *lda, *ldb, *ldc};
}

CG_INLINE cg_blas_call cg_fortran_gemv(cg_entry entry, const char *trans, const int *m,
        const int *n, const void *alpha, const void *a, const int *lda, const void *x,
        const int *incx, const void *beta, void *y, const int *incy) {
    const int special = cg_trans_with_conjugate_x(*trans, entry.type);
    return (cg_blas_call){entry, CG_COL_MAJOR, 0, special ? special : cg_trans_of(*trans),
                          special ? CG_CONJ_NO_TRANS : 0, *m, *n, 0, alpha, a, x, beta, y, *lda,
                          *incx, *incy};
}

CG_INLINE cg_blas_call cg_fortran_syrk(cg_entry entry, const char *uplo, const char *trans,
        const int *n, const int *k, const void *alpha, const void *a, const int *lda,
        const void *beta, void *c, const int *ldc) {
    return (cg_blas_call){entry, CG_COL_MAJOR, cg_uplo_of(*uplo), cg_trans_of(*trans), 0,
                          0, *n, *k, alpha, a, NULL, beta, c, *lda, 0, *ldc};
}
// clang-format on

/* Fills in what a syrk or a herk lacks of a gemm's arguments. */
CG_INLINE void cg_complete_syrk(cg_blas_call *call) {
    const int adjoint = call->entry.routine == CG_HERK ? CG_CONJ_TRANS : CG_TRANS;
    call->trans_b = cg_transposes(call->trans_a) ? CG_NO_TRANS : adjoint;
    call->m = call->n;
    call->b = call->a;
    call->ldb = call->lda;
}

/* Whether the core's a is the call's b, as in c' = b' a'. The kernels write along rows, and a
 * matrix times a vector is fastest with that matrix's rows contiguous. */
CG_INLINE bool cg_is_flipped(const cg_blas_call *call) {
    const bool by_columns = call->layout == CG_COL_MAJOR;
    return call->entry.routine == CG_GEMV ? by_columns != cg_transposes(call->trans_a) : by_columns;
}

CG_INLINE void cg_set_blas_matrix(cg_matrix *m, const void *data, cg_type type, bool by_rows,
                                  ptrdiff_t ld) {
    const ptrdiff_t size = cg_size_of(type);
    m->data = (char *)data;
    m->type = type;
    m->row_stride = by_rows ? ld * size : size;
    m->col_stride = by_rows ? size : ld * size;
}

/* With a negative increment, a vector starts at its end in memory. */
CG_INLINE void cg_set_blas_vector(cg_matrix *m, const void *data, cg_type type, bool is_row,
                                  ptrdiff_t length, int increment) {
    cg_set_blas_matrix(m, data, type, !is_row, increment);
    if (increment < 0)
        m->data -= (length - 1) * increment * cg_size_of(type);
}

CG_INLINE void cg_start_blas_problem(cg_problem *p, const cg_blas_call *call) {
    cg_clear(p, sizeof *p);
    p->sum = p->scale = p->alpha.type = call->entry.type;
    p->alpha.data = (char *)call->alpha;
    p->beta = call->beta;
}

/* One matrix of a gemm, which is CG_NO_TRANS if it is the result. */
typedef struct {
    const void *data;
    cg_type type;
    int trans;
    ptrdiff_t leading;
} cg_blas_operand;

CG_INLINE void cg_set_blas_operand(cg_matrix *m, cg_blas_operand x) {
    cg_set_blas_matrix(m, x.data, x.type, !cg_transposes(x.trans), x.leading);
    m->conjugate = cg_conjugates(x.trans, x.type);
}

/* Sets the sizes and the matrices. torch's hooks share this, with their own types and wider sizes.
 */
CG_INLINE void cg_set_blas_product(cg_problem *p, bool flipped, ptrdiff_t m, ptrdiff_t n,
                                   ptrdiff_t k, cg_blas_operand a, cg_blas_operand b,
                                   cg_blas_operand c) {
    p->m = flipped ? n : m;
    p->n = flipped ? m : n;
    p->k = k;
    cg_set_blas_operand(flipped ? &p->b : &p->a, a);
    cg_set_blas_operand(flipped ? &p->a : &p->b, b);
    cg_set_blas_operand(&p->out, c);
}

/* The members of a batch, and the elements from each of their matrices to the next. */
typedef struct {
    ptrdiff_t count, a, b, c;
} cg_blas_strides;

/* Makes that product a batch, whose stack goes to `axis`. */
CG_INLINE void cg_set_blas_batch(cg_problem *p, cg_axis *axis, bool flipped,
                                 cg_blas_strides strides) {
    *axis = (cg_axis){.size = strides.count,
                      .a = (flipped ? strides.b : strides.a) * cg_size_of(p->a.type),
                      .b = (flipped ? strides.a : strides.b) * cg_size_of(p->b.type),
                      .out = strides.c * cg_size_of(p->out.type)};
    p->axes = strides.count != 1;
    p->stack = axis;
}

/* These two set all of a valid call's problem but its mode and its threads. */
CG_INLINE void cg_set_gemm_problem(cg_problem *p, const cg_blas_call *call) {
    const cg_type type = call->entry.type;
    const bool flipped = cg_is_flipped(call);
    cg_start_blas_problem(p, call);
    cg_set_blas_product(p, flipped, call->m, call->n, call->k,
                        (cg_blas_operand){call->a, type, call->trans_a, call->lda},
                        (cg_blas_operand){call->b, type, call->trans_b, call->ldb},
                        (cg_blas_operand){call->c, type, CG_NO_TRANS, call->ldc});
    if (call->uplo)
        p->triangle = (call->uplo == CG_UPLO_UPPER) != flipped ? CG_UPPER : CG_LOWER;
}

CG_INLINE void cg_set_gemv_problem(cg_problem *p, const cg_blas_call *call) {
    const cg_type type = call->entry.type;
    const bool flipped = cg_is_flipped(call);
    const ptrdiff_t length = cg_transposes(call->trans_a) ? call->n : call->m;
    cg_start_blas_problem(p, call);
    cg_matrix *matrix = flipped ? &p->b : &p->a, *x = flipped ? &p->a : &p->b;
    p->m = flipped ? 1 : length;
    p->n = flipped ? length : 1;
    p->k = cg_transposes(call->trans_a) ? call->m : call->n;
    cg_set_blas_matrix(matrix, call->a, type, true, call->lda);
    matrix->conjugate = cg_conjugates(call->trans_a, type);
    cg_set_blas_vector(x, call->b, type, flipped, p->k, call->ldb);
    x->conjugate = cg_conjugates(call->trans_b, type);
    cg_set_blas_vector(&p->out, call->c, type, flipped, length, call->ldc);
}

/* The last step of a herk. */
void cg_make_diagonal_real(const cg_problem *p);

#endif
