/* Finds the floating-point errors of a finished product from its values. An element that is not
 * finite has overflowed if its row of a and its column of b are finite. One that is NaN came from
 * an invalid operation if they hold no NaN. */
#include "python/accelerate/accelerate.h"

#include <fenv.h>
#include <float.h>
#include <math.h>

#include "kernels/kernel.h"
#include "pack/scan.h"
#include "runtime/stack_room.h"

typedef enum { UNKNOWN, FINITE, INFINITE, NOT_A_NUMBER } kind; /* from the best to the worst */

CG_INLINE uint64_t magnitude_at(const char *place, ptrdiff_t size, bool swapped) {
    uint16_t half;
    uint32_t single;
    uint64_t full;
    switch (size) {
    case 2:
        memcpy(&half, place, 2);
        return (swapped ? __builtin_bswap16(half) : half) & (UINT16_MAX >> 1);
    case 4:
        memcpy(&single, place, 4);
        return (swapped ? __builtin_bswap32(single) : single) & (UINT32_MAX >> 1);
    default:
        memcpy(&full, place, 8);
        return (swapped ? __builtin_bswap64(full) : full) & (UINT64_MAX >> 1);
    }
}

typedef struct {
    const char *first;
    ptrdiff_t stride, count;
} line;

/* As integers, the magnitudes of floats keep their order, and NaN lies above infinity. */
CG_INLINE kind worst_of(line x, bool swapped, ptrdiff_t size, uint64_t infinity) {
    uint64_t largest = 0;
    for (ptrdiff_t i = 0; i < x.count; i++) {
        const uint64_t magnitude = magnitude_at(x.first + i * x.stride, size, swapped);
        largest = magnitude > largest ? magnitude : largest;
    }
    return largest > infinity ? NOT_A_NUMBER : largest == infinity ? INFINITE : FINITE;
}

static kind worst_part(const cg_matrix *m, line x) {
    switch (cg_real_of(m->type)) {
    case CG_F16: return worst_of(x, m->swapped, 2, 0x7c00);
    case CG_F32: return worst_of(x, m->swapped, 4, 0x7f800000);
    case CG_F64: return worst_of(x, m->swapped, 8, 0x7ff0000000000000);
    default: return FINITE;
    }
}

static kind worst(const cg_matrix *m, const char *first, ptrdiff_t stride, ptrdiff_t count) {
    enum { LONG_LINE = 256 };
    cg_matrix dense = cg_row_major((char *)first, m->type, 0);
    dense.swapped = m->swapped;
    if (cg_is_integer(m->type) ||
        (count >= LONG_LINE && stride == dense.col_stride && cg_has_stack_room() &&
         cg_is_finite(cg_machine_in_force()->isa->loops, dense, count)))
        return FINITE;
    const kind real = worst_part(m, (line){first, stride, count});
    if (!cg_is_complex(m->type))
        return real;
    const kind imaginary = worst_part(m, (line){first + cg_size_of(m->type) / 2, stride, count});
    return real > imaginary ? real : imaginary;
}

static bool is_result_dense(const cg_problem *p) {
    ptrdiff_t last = (p->m - 1) * p->out.row_stride + (p->n - 1) * p->out.col_stride;
    bool ascends = p->out.row_stride >= 0 && p->out.col_stride >= 0;
    for (int i = 0; i < p->axes; i++) {
        last += (p->stack[i].size - 1) * p->stack[i].out;
        ascends &= p->stack[i].out >= 0;
    }
    return ascends && last == (cg_count_members(p) * p->m * p->n - 1) * cg_size_of(p->out.type);
}

bool cg_is_result_finite(const cg_problem *p) {
    enum { FEWEST_SCANNED = 16 };
    const ptrdiff_t members = cg_count_members(p), count = members * p->m * p->n;
    if (count >= FEWEST_SCANNED && is_result_dense(p) && cg_has_stack_room())
        return cg_is_finite(cg_machine_in_force()->isa->loops,
                            cg_row_major(p->out.data, p->out.type, 0), count);
    kind found = FINITE;
    for (ptrdiff_t index = 0; found == FINITE && index < members; index++) {
        const cg_matrix out = cg_member(p, index).out;
        for (ptrdiff_t i = 0; found == FINITE && i < p->m; i++)
            found = worst(&out, out.data + i * out.row_stride, out.col_stride, p->n);
    }
    return found == FINITE;
}

/* `columns` remembers the worst value in each column of b. */
static int errors_in_row(const cg_problem *p, ptrdiff_t i, char *columns) {
    const char *row = p->out.data + i * p->out.row_stride;
    const kind of_row = worst(&p->out, row, p->out.col_stride, p->n);
    if (of_row == FINITE)
        return 0;
    const kind of_a = worst(&p->a, p->a.data + i * p->a.row_stride, p->a.col_stride, p->k);
    if (of_a >= of_row) /* it accounts for all that is in the row */
        return 0;
    int errors = 0;
    for (ptrdiff_t j = 0; j < p->n; j++) {
        const kind own = worst(&p->out, row + j * p->out.col_stride, 0, 1);
        if (own == FINITE)
            continue;
        if (columns[j] == UNKNOWN)
            columns[j] = (char)worst(&p->b, p->b.data + j * p->b.col_stride, p->b.row_stride, p->k);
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
    const bool in_line = p->axes == 1 && cg_is_dense(&p->out, p->m, p->n); /* and so quickly seen */
    int errors = 0;
    for (ptrdiff_t index = 0, members = cg_count_members(p); index < members; index++) {
        if (in_line && worst(&p->out, p->out.data + index * p->stack->out, cg_size_of(p->out.type),
                             p->m * p->n) == FINITE)
            continue;
        const cg_problem member = cg_member(p, index);
        memset(columns, UNKNOWN, (size_t)p->n);
        for (ptrdiff_t i = 0; i < p->m; i++)
            errors |= errors_in_row(&member, i, columns);
    }
    free(columns);
    return errors;
}

/* Most products of float16 underflow somewhere, and most programs ignore that. Should the question
 * raise, as on Ctrl-C, the caller finds the exception. */
bool cg_is_worth_reporting(int flags) {
    if (flags != FE_UNDERFLOW || !Py_IsInitialized())
        return flags != 0;
    PyObject *answer = PyObject_CallNoArgs(cg_accelerating.heeds_underflow);
    const bool heeds = answer != Py_False;
    Py_XDECREF(answer);
    return heeds;
}

static PyObject *new_operands(int flags, int number) {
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
    PyObject *tuple = cast ? PySequence_Tuple(cast) : NULL;
    Py_XDECREF(wide);
    Py_XDECREF(cast);
    return tuple;
}

/* They are kept, since a program whose products underflow would ask for them on every call. */
PyObject *cg_operands_raising(int flags, int number) {
    static PyObject *made[NPY_HALF + 1][2][2][2];
    PyObject **own =
        &made[number][!(flags & FE_UNDERFLOW)][!(flags & FE_OVERFLOW)][!(flags & FE_INVALID)];
    if (!*own)
        *own = new_operands(flags, number);
    return Py_XNewRef(*own);
}
