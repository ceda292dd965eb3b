/* Finds the floating-point errors of a finished product from its values. An element that is not
 * finite has overflowed if its row of a and its column of b are finite. One that is NaN came from
 * an invalid operation if they hold no NaN. */
#include "python/accelerate/accelerate.h"

#include <fenv.h>
#include <float.h>
#include <math.h>

typedef enum { UNKNOWN, FINITE, INFINITE, NOT_A_NUMBER } kind; /* from the best to the worst */

CG_INLINE uint64_t magnitude_at(const char *place, ptrdiff_t size) {
    uint16_t half;
    uint32_t single;
    uint64_t full;
    switch (size) {
    case 2: memcpy(&half, place, 2); return half & (UINT16_MAX >> 1);
    case 4: memcpy(&single, place, 4); return single & (UINT32_MAX >> 1);
    default: memcpy(&full, place, 8); return full & (UINT64_MAX >> 1);
    }
}

/* As integers, the magnitudes of floats keep their order, and NaN lies above infinity. */
CG_INLINE kind worst_of(const char *first, ptrdiff_t stride, ptrdiff_t count, ptrdiff_t size,
                        uint64_t infinity) {
    uint64_t largest = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        const uint64_t magnitude = magnitude_at(first + i * stride, size);
        largest = magnitude > largest ? magnitude : largest;
    }
    return largest > infinity ? NOT_A_NUMBER : largest == infinity ? INFINITE : FINITE;
}

static kind worst(cg_type type, const char *first, ptrdiff_t stride, ptrdiff_t count) {
    switch (type) {
    case CG_F16: return worst_of(first, stride, count, 2, 0x7c00);
    case CG_F32: return worst_of(first, stride, count, 4, 0x7f800000);
    case CG_F64: return worst_of(first, stride, count, 8, 0x7ff0000000000000);
    default: break;
    }
    const kind real = worst(cg_real_of(type), first, stride, count);
    const kind imaginary = worst(cg_real_of(type), first + cg_size_of(type) / 2, stride, count);
    return real > imaginary ? real : imaginary;
}

/* `columns` remembers the worst value in each column of b. */
static int errors_in_row(const cg_problem *p, ptrdiff_t i, char *columns) {
    const cg_type type = p->out.type;
    const char *row = p->out.data + i * p->out.row_stride;
    const kind of_row = worst(type, row, p->out.col_stride, p->n);
    if (of_row == FINITE)
        return 0;
    const kind of_a = worst(type, p->a.data + i * p->a.row_stride, p->a.col_stride, p->k);
    if (of_a >= of_row) /* it accounts for all that is in the row */
        return 0;
    int errors = 0;
    for (ptrdiff_t j = 0; j < p->n; j++) {
        const kind own = worst(type, row + j * p->out.col_stride, 0, 1);
        if (own == FINITE)
            continue;
        if (columns[j] == UNKNOWN)
            columns[j] = (char)worst(type, p->b.data + j * p->b.col_stride, p->b.row_stride, p->k);
        if (of_a == FINITE && columns[j] == FINITE)
            errors |= FE_OVERFLOW;
        if (own == NOT_A_NUMBER && columns[j] != NOT_A_NUMBER)
            errors |= FE_INVALID;
    }
    return errors;
}

int cg_errors_in_result(const cg_problem *p) {
    char *columns = malloc((size_t)p->n + 1);
    if (!columns)
        return fetestexcept(FE_OVERFLOW | FE_INVALID);
    int errors = 0;
    for (ptrdiff_t index = 0, members = cg_count_members(p); index < members; index++) {
        const cg_problem member = cg_member(p, index);
        memset(columns, UNKNOWN, (size_t)p->n);
        for (ptrdiff_t i = 0; i < p->m; i++)
            errors |= errors_in_row(&member, i, columns);
    }
    free(columns);
    return errors;
}

PyObject *cg_operands_raising(int flags, int number) {
    enum { SIDE = 3 };
    const cg_type part = cg_real_of(cg_type_of(number));
    const double least = part == CG_F16 ? 0x1p-14 : part == CG_F32 ? FLT_MIN : DBL_MIN;
    const double most = part == CG_F16 ? 65504 : part == CG_F32 ? FLT_MAX : DBL_MAX;
    double pair[2][SIDE][SIDE] = {0};
    pair[0][0][0] = pair[1][0][0] = flags & FE_UNDERFLOW ? least : 0;
    pair[0][1][1] = pair[1][1][1] = flags & FE_OVERFLOW ? most : 0;
    pair[0][2][2] = flags & FE_INVALID ? INFINITY : 0;
    PyObject *wide = PyArray_SimpleNewFromData(3, ((npy_intp[]){2, SIDE, SIDE}), NPY_DOUBLE, pair);
    PyObject *cast = wide ? PyArray_Cast((PyArrayObject *)wide, number) : NULL;
    Py_XDECREF(wide);
    return cast;
}
