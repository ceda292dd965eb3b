/* Views of a cg_matrix. */
#ifndef CG_CORE_MATRIX_H
#define CG_CORE_MATRIX_H

#include "core/base.h"
#include "core/problem.h"

CG_INLINE cg_matrix cg_row_major(void *data, cg_type type, ptrdiff_t row_stride) {
    return (cg_matrix){
        .data = data, .row_stride = row_stride, .col_stride = cg_size_of(type), .type = type};
}

CG_INLINE bool cg_is_scattered(const cg_matrix *m) {
    return m->row_axes != NULL;
}

/* The part of m from element (i, j) on. */
CG_INLINE cg_matrix cg_from(cg_matrix m, ptrdiff_t i, ptrdiff_t j) {
    if (cg_is_scattered(&m)) {
        m.first_row += i;
        m.first_col += j;
        return m;
    }
    if (m.panel_cols) {
        const ptrdiff_t column = m.panel_phase + j;
        m.data += cg_div(column, m.panel_cols) * m.panel_stride;
        j = cg_mod(column, m.panel_cols) - m.panel_phase;
        m.panel_phase = (short)(m.panel_phase + j);
        if (m.row_group > 1) {
            i += m.row_phase;
            m.row_phase = (unsigned char)(i & (m.row_group - 1));
            i -= m.row_phase;
        }
    }
    if (m.data)
        m.data += i * m.row_stride + j * m.col_stride;
    return m;
}

/* Not for a matrix with panels. */
CG_INLINE cg_matrix cg_transposed(cg_matrix m) {
    const ptrdiff_t row_stride = m.row_stride, first_row = m.first_row;
    const cg_extent *row_axes = m.row_axes;
    m.row_stride = m.col_stride;
    m.col_stride = row_stride;
    m.row_axes = m.col_axes;
    m.col_axes = row_axes;
    m.first_row = m.first_col;
    m.first_col = first_row;
    return m;
}

/* Whether m's elements can be used where they lie, as values of `type`. */
CG_INLINE bool cg_holds(const cg_matrix *m, cg_type type) {
    return cg_signed_of(m->type) == cg_signed_of(type) && !m->swapped && !m->conjugate &&
           !m->quantised && !cg_is_scattered(m);
}

/* Whether memory is better walked along m's rows than down its columns. */
CG_INLINE bool cg_runs_along_rows(const cg_matrix *m, ptrdiff_t rows, ptrdiff_t cols) {
    if (m->panel_cols || rows == 1 || cols == 1)
        return m->panel_cols || rows == 1;
    return !m->row_stride || (m->col_stride && cg_abs(m->col_stride) <= cg_abs(m->row_stride));
}

/* Whether rows by cols of m are one contiguous line, row after row. */
CG_INLINE bool cg_is_dense(const cg_matrix *m, ptrdiff_t rows, ptrdiff_t cols) {
    const ptrdiff_t size = cg_size_of(m->type);
    return !m->panel_cols && !cg_is_scattered(m) && (cols == 1 || m->col_stride == size) &&
           (rows == 1 || m->row_stride == cols * size);
}

#endif
