/* The native interface's views of matrices. */
#include "library/matrices.h"

bool cg_read_type(cachegemm_type given, cg_type *type) {
    static const uint8_t types[] = {[CACHEGEMM_BOOL] = CG_BOOL,      [CACHEGEMM_INT8] = CG_I8,
                                    [CACHEGEMM_UINT8] = CG_U8,       [CACHEGEMM_INT16] = CG_I16,
                                    [CACHEGEMM_UINT16] = CG_U16,     [CACHEGEMM_INT32] = CG_I32,
                                    [CACHEGEMM_UINT32] = CG_U32,     [CACHEGEMM_INT64] = CG_I64,
                                    [CACHEGEMM_UINT64] = CG_U64,     [CACHEGEMM_FLOAT16] = CG_F16,
                                    [CACHEGEMM_BFLOAT16] = CG_BF16,  [CACHEGEMM_FLOAT32] = CG_F32,
                                    [CACHEGEMM_FLOAT64] = CG_F64,    [CACHEGEMM_COMPLEX64] = CG_C64,
                                    [CACHEGEMM_COMPLEX128] = CG_C128};
    const bool known = given >= CACHEGEMM_BOOL && (size_t)given < sizeof types;
    *type = known ? (cg_type)types[given] : CG_BOOL;
    return known;
}

cachegemm_matrix cachegemm_row_major(const void *data, cachegemm_type type, ptrdiff_t rows,
                                     ptrdiff_t cols) {
    cg_type own;
    const ptrdiff_t size = cg_read_type(type, &own) ? cg_size_of(own) : 0;
    return (cachegemm_matrix){data, type, 0, rows, cols, cols * size, size, 0};
}

cachegemm_matrix cachegemm_transposed(cachegemm_matrix m) {
    return (cachegemm_matrix){m.data, m.type,       m.conjugate,  m.cols,
                              m.rows, m.col_stride, m.row_stride, m.stack_stride};
}

cachegemm_status cg_read_matrix(const cachegemm_matrix *given, cg_matrix *to) {
    if (!given)
        return CACHEGEMM_NULL_POINTER;
    if (!cg_read_type(given->type, &to->type))
        return CACHEGEMM_BAD_TYPE;
    if (given->rows < 0 || given->cols < 0)
        return CACHEGEMM_BAD_SHAPE;
    to->data = (char *)given->data;
    to->row_stride = given->row_stride;
    to->col_stride = given->col_stride;
    to->conjugate = given->conjugate && cg_is_complex(to->type);
    return given->data || !given->rows || !given->cols ? CACHEGEMM_OK : CACHEGEMM_NULL_POINTER;
}
