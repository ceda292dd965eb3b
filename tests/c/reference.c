/* The scalar reference. It shares no code with the kernels. */
#include "reference.h"

#include <math.h>
#include <stdlib.h>

#include "core/base.h"

enum { RUN = 256 };

typedef union {
    char bytes[8];
    int8_t i8;
    uint8_t u8;
    int16_t i16;
    uint16_t u16;
    int32_t i32;
    uint32_t u32;
    uint64_t u64;
    _Float16 f16;
    float f32;
    double f64;
} real;

static ptrdiff_t offset_along(const cg_extent *axes, ptrdiff_t index) {
    ptrdiff_t offset = 0;
    for (; axes->size; index /= axes++->size)
        offset += index % axes->size * axes->stride;
    return offset;
}

char *address_of(const cg_matrix *matrix, ptrdiff_t i, ptrdiff_t j) {
    if (matrix->row_axes)
        return matrix->data +
               (offset_along(matrix->row_axes, i) + offset_along(matrix->col_axes, j));
    ptrdiff_t panel = 0;
    if (matrix->panel_cols) {
        panel = (j + matrix->panel_phase) / matrix->panel_cols;
        j = (j + matrix->panel_phase) % matrix->panel_cols;
    }
    return matrix->data +
           (panel * matrix->panel_stride + i * matrix->row_stride + j * matrix->col_stride);
}

static void copy_bytes(char *to, const char *from, ptrdiff_t size, bool swapped) {
    for (ptrdiff_t byte = 0; byte < size; byte++)
        to[byte] = from[swapped ? size - 1 - byte : byte];
}

static value from_signed(int64_t x) {
    return (value){.re = (double)x, .whole = (uint64_t)x};
}

static value load(const char *from, cg_type type, bool swapped) {
    real x = {.u64 = 0};
    copy_bytes(x.bytes, from, cg_size_of(type), swapped);
    switch (type) {
    case CG_BOOL: return from_signed(x.u8 != 0);
    case CG_I8: return from_signed(x.i8);
    case CG_I16: return from_signed(x.i16);
    case CG_I32: return from_signed(x.i32);
    case CG_I64: return from_signed((int64_t)x.u64);
    case CG_F16: return (value){.re = x.f16};
    case CG_BF16: return (value){.re = (real){.u32 = x.u32 << 16}.f32};
    case CG_F32: return (value){.re = x.f32};
    case CG_F64: return (value){.re = x.f64};
    default: return (value){.re = (double)x.u64, .whole = x.u64};
    }
}

static uint16_t to_bfloat16(double x) {
    int last_place = x == 0 ? 0 : (int)cg_max(ilogb(x) - 7, -133);
    return (uint16_t)((real){.f32 = (float)ldexp(rint(ldexp(x, -last_place)), last_place)}.u32 >>
                      16);
}

static void store(char *to, cg_type type, bool swapped, double number, uint64_t whole) {
    real x = {.u64 = whole};
    switch (type) {
    case CG_BOOL: x.u8 = whole != 0; break;
    case CG_F16: x.f16 = (_Float16)number; break;
    case CG_BF16: x.u16 = to_bfloat16(number); break;
    case CG_F32: x.f32 = (float)number; break;
    case CG_F64: x.f64 = number; break;
    default: break;
    }
    copy_bytes(to, x.bytes, cg_size_of(type), swapped);
}

value get(const cg_matrix *matrix, ptrdiff_t i, ptrdiff_t j) {
    const char *at = address_of(matrix, i, j);
    cg_type part = cg_real_of(matrix->type);
    value x = load(at, part, matrix->swapped);
    if (cg_is_complex(matrix->type))
        x.im = (matrix->conjugate ? -1 : 1) * load(at + cg_size_of(part), part, matrix->swapped).re;
    return x;
}

void put(const cg_matrix *matrix, ptrdiff_t i, ptrdiff_t j, value x) {
    char *at = address_of(matrix, i, j);
    cg_type part = cg_real_of(matrix->type);
    store(at, part, matrix->swapped, x.re, x.whole);
    if (cg_is_complex(matrix->type))
        store(at + cg_size_of(part), part, matrix->swapped, x.im, 0);
}

/* x * y + z with one rounding to `type`. With y = 1 it adds, and with z = -0 it multiplies. */
static double fused(cg_type type, double x, double y, double z) {
    return cg_real_of(type) == CG_F32 ? fmaf((float)x, (float)y, (float)z) : fma(x, y, z);
}

/* factor * x + total, where a real factor leaves the two parts independent. */
static value scaled(cg_type type, value factor, value x, value total) {
    total.re = fused(type, factor.re, x.re, total.re);
    total.im = fused(type, factor.re, x.im, total.im);
    if (factor.im != 0) {
        total.re = fused(type, -factor.im, x.im, total.re);
        total.im = fused(type, factor.im, x.re, total.im);
    }
    total.whole += factor.whole * x.whole;
    return total;
}

static value float_run(cg_type type, const value *a, const value *b, ptrdiff_t k) {
    double rr = 0, ii = 0, ri = 0, ir = 0;
    for (ptrdiff_t p = 0; p < k; p++) {
        rr = fused(type, a[p].re, b[p].re, rr);
        if (cg_is_complex(type)) {
            ii = fused(type, a[p].im, b[p].im, ii);
            ri = fused(type, a[p].re, b[p].im, ri);
            ir = fused(type, a[p].im, b[p].re, ir);
        }
    }
    return (value){.re = fused(type, ii, -1, rr), .im = fused(type, ri, 1, ir)};
}

static value integer_sum(const cg_problem *problem, const value *a, const value *b) {
    uint64_t sum = 0;
    for (ptrdiff_t p = 0; p < problem->k; p++)
        sum += a[p].whole * b[p].whole;
    value x = {.whole = sum};
    if (cg_real_of(problem->scale) == CG_F32)
        x.re = problem->sum == CG_U64 ? (float)sum : (float)(int64_t)sum;
    else
        x.re = problem->sum == CG_U64 ? (double)sum : (double)(int64_t)sum;
    return x;
}

static value element(const cg_problem *problem, const value *a, const value *b, ptrdiff_t i,
                     ptrdiff_t j) {
    cg_type type = problem->scale;
    value alpha = get(&problem->alpha, i, j), total = {.re = 0};
    value beta = get(&(cg_matrix){.data = (char *)problem->beta, .type = type}, 0, 0);
    if (beta.re != 0 || beta.im != 0)
        total = scaled(type, beta, get(&problem->out, i, j), (value){.re = -0.0, .im = -0.0});
    const ptrdiff_t k = alpha.re != 0 || alpha.im != 0 ? problem->k : 0;
    if (k && cg_is_integer(problem->sum))
        total = scaled(type, alpha, integer_sum(problem, a, b), total);
    else
        for (ptrdiff_t p = 0; p < k; p += RUN) {
            value s = float_run(type, a + p, b + p, cg_min(RUN, problem->k - p));
            total = scaled(type, alpha, s, total);
        }
    if (problem->bias.data)
        total = scaled(type, from_signed(1), get(&problem->bias, i, j), total);
    if (problem->activation == CG_RELU && total.re < 0)
        total.re = 0;
    if (problem->activation == CG_GELU)
        total.re *= erfc(-total.re / sqrt(2)) / 2;
    return total;
}

void reference_gemm(const cg_problem *problem) {
    ptrdiff_t m = problem->m, n = problem->n, k = problem->k;
    value *rows = calloc((size_t)((m + n) * k + 1), sizeof(value));
    if (!rows)
        abort();
    value *columns = rows + m * k;
    for (ptrdiff_t p = 0; p < k; p++) {
        for (ptrdiff_t i = 0; i < m; i++)
            rows[i * k + p] = get(&problem->a, i, p);
        for (ptrdiff_t j = 0; j < n; j++)
            columns[j * k + p] = get(&problem->b, p, j);
    }
    for (ptrdiff_t i = 0; i < m; i++)
        for (ptrdiff_t j = 0; j < n; j++)
            if (problem->triangle == CG_UPPER ? j >= i : problem->triangle == CG_WHOLE || j <= i)
                put(&problem->out, i, j, element(problem, rows + i * k, columns + j * k, i, j));
    free(rows);
}
