/* Distances between small whole numbers, whose sums are exact in any order. */
#include "distances.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/views.h"
#include "distances/blocks.h"
#include "kernels/catalogue.h"
#include "kernels/registry.h"
#include "runtime/pool.h"

/* Each array has an allocation of its own, so that a sanitizer sees its ends. */
static cg_matrix allocate(cg_type type, ptrdiff_t rows, ptrdiff_t cols) {
    void *data = calloc((size_t)cg_max(rows * cols, 1), (size_t)cg_size_of(type));
    if (!data)
        abort();
    return cg_row_major(data, type, cols * cg_size_of(type));
}

static double at(cg_matrix m, ptrdiff_t i, ptrdiff_t j) {
    const void *place = m.data + i * m.row_stride + j * m.col_stride;
    switch (m.type) {
    case CG_F32: return *(const float *)place;
    case CG_F64: return *(const double *)place;
    case CG_I32: return *(const uint32_t *)place;
    default: return *(const uint8_t *)place;
    }
}

/* Bytes and words have any bits. Floats are 0 to 3, and now and then NaN if that is allowed. */
static cg_matrix draw_points(uint64_t *seed, cg_type type, ptrdiff_t count, ptrdiff_t d, bool nan) {
    const bool by_rows = draw(seed, 3);
    const cg_matrix m =
        by_rows ? allocate(type, count, d) : cg_transposed(allocate(type, d, count));
    for (ptrdiff_t i = 0; i < count * d; i++) {
        const double value = nan && !draw(seed, 50) ? NAN : (double)draw(seed, 4);
        const uint32_t bits = draw(seed, 8) ? (uint32_t)draw(seed, UINT32_MAX) : i % 2 ? 0 : ~0U;
        if (type == CG_F32)
            ((float *)m.data)[i] = (float)value;
        else if (type == CG_F64)
            ((double *)m.data)[i] = value;
        else
            memcpy(m.data + i * cg_size_of(type), &bits, (size_t)cg_size_of(type));
    }
    return m;
}

static double add_term(cg_operation operation, double sum, double x, double y) {
    switch (operation) {
    case CG_LENGTH_OF_DIFFERENCE:
    case CG_SQUARED_DIFFERENCES: return sum + (x - y) * (x - y);
    case CG_ABSOLUTE_DIFFERENCES: return sum + fabs(x - y);
    case CG_LARGEST_DIFFERENCE: return fmax(sum, fabs(x - y));
    case CG_UNEQUAL_ELEMENTS: return sum + (x != y);
    case CG_UNEQUAL_BYTES:
        for (uint32_t rest = (uint32_t)x ^ (uint32_t)y; rest; rest >>= 8)
            sum += (rest & UINT8_MAX) != 0;
        return sum;
    default: return sum + __builtin_popcount((uint32_t)x ^ (uint32_t)y);
    }
}

static double sum_of(cg_operation operation, cg_matrix x, ptrdiff_t i, cg_matrix y, ptrdiff_t j,
                     ptrdiff_t d) {
    double sum = 0;
    for (ptrdiff_t p = 0; p < d; p++)
        sum = add_term(operation, sum, at(x, i, p), at(y, p, j));
    return sum;
}

bool run_distance_kernel(uint64_t *seed, const cg_machine *machine, int index, trial_shape s,
                         int threads) {
    cg_kernel_info kernel;
    cg_describe_kernel(index, &kernel);
    cg_needs needs = {.use = CG_GENERAL, .sum = kernel.sum, .sums_fit_32 = true};
    const cg_kernel *found = NULL;
    while (!found || cg_kernel_index(found) != index) { /* until the operation is its own */
        needs.operation++;
        found = cg_find_kernel(machine, &needs);
    }
    const bool nan =
        needs.operation == CG_LARGEST_DIFFERENCE || needs.operation == CG_UNEQUAL_ELEMENTS;
    const bool rooted = needs.operation == CG_LENGTH_OF_DIFFERENCE;
    s.k = rooted ? cg_min(s.k, CG_REPRODUCIBLE_RUN) : s.k;
    cg_problem p = {.m = s.m, .n = s.n, .k = s.k, .threads = threads, .operation = needs.operation};
    p.a = draw_points(seed, kernel.sum, s.m, s.k, nan);
    p.b = cg_transposed(s.gram ? p.a : draw_points(seed, kernel.sum, s.n, s.k, nan));
    p = cg_plain_sums(&p, allocate(kernel.sum, s.m, s.n), kernel.sum);
    p.mode = rooted ? CG_REPRODUCIBLE : CG_STANDARD, p.may_round_twice = true;
    cg_report report;
    bool right = cg_explain(&p, machine, &report) == CG_OK && report.kernel == index &&
                 cg_gemm(&p, machine) == CG_OK;
    for (ptrdiff_t i = 0; i < s.m * s.n; i++) {
        const double sum = sum_of(p.operation, p.a, i / s.n, p.b, i % s.n, s.k);
        const double root = kernel.sum == CG_F32 ? sqrtf((float)sum) : sqrt(sum);
        right &= at(p.out, i / s.n, i % s.n) == (rooted ? root : sum);
    }
    free(p.a.data), free(s.gram ? NULL : p.b.data), free(p.out.data);
    return right;
}

static double one_minus_cosine(const cg_distances *c, ptrdiff_t i, ptrdiff_t j) {
    double x_total = 0, y_total = 0, xx = 0, xy = 0, yy = 0;
    for (ptrdiff_t p = 0; c->metric == CG_CORRELATION && p < c->d; p++)
        x_total += at(c->x, i, p), y_total += at(c->y, p, j);
    for (ptrdiff_t p = 0; p < c->d; p++) {
        const double x = at(c->x, i, p) - x_total / (double)c->d;
        const double y = at(c->y, p, j) - y_total / (double)c->d;
        xx += x * x, xy += x * y, yy += y * y;
    }
    return 1 - xy / sqrt(xx * yy);
}

static double share_of_union(const cg_distances *c, ptrdiff_t i, ptrdiff_t j) {
    double unequal = 0, either = 0;
    for (ptrdiff_t p = 0; p < c->d; p++) {
        unsigned x = (unsigned)at(c->x, i, p), y = (unsigned)at(c->y, p, j);
        if (c->metric == CG_JACCARD)
            x = x != 0, y = y != 0;
        unequal += __builtin_popcount(x ^ y), either += __builtin_popcount(x | y);
    }
    return unequal / fmax(either, 1);
}

static double distance(const cg_distances *c, ptrdiff_t i, ptrdiff_t j) {
    switch (c->metric) {
    case CG_EUCLIDEAN: return sqrt(sum_of(CG_SQUARED_DIFFERENCES, c->x, i, c->y, j, c->d));
    case CG_SQEUCLIDEAN: return sum_of(CG_SQUARED_DIFFERENCES, c->x, i, c->y, j, c->d);
    case CG_CITYBLOCK: return sum_of(CG_ABSOLUTE_DIFFERENCES, c->x, i, c->y, j, c->d);
    case CG_CHEBYSHEV: return sum_of(CG_LARGEST_DIFFERENCE, c->x, i, c->y, j, c->d);
    case CG_HAMMING: return sum_of(CG_UNEQUAL_ELEMENTS, c->x, i, c->y, j, c->d) / (double)c->d;
    case CG_BIT_HAMMING: return sum_of(CG_UNEQUAL_BITS, c->x, i, c->y, j, c->d);
    case CG_JACCARD:
    case CG_BIT_JACCARD: return share_of_union(c, i, j);
    default: return one_minus_cosine(c, i, j);
    }
}

bool run_distances(uint64_t *seed, const cg_machine *machine, cg_metric metric, int threads) {
    static const cg_type types[] = {CG_U8, CG_F32, CG_F64};
    static const uint64_t sizes[][2] = {{8, 700}, {30, 70}, {100, 9}};
    const uint64_t *most = sizes[draw(seed, 3)];
    const cg_type type = types[metric >= CG_BIT_HAMMING ? 0 : draw(seed, 3)];
    cg_watch watch = {0};
    cg_distances c = {.metric = metric, .threads = threads, .watch = &watch};
    c.condensed = draw(seed, 2), c.reproducible = !draw(seed, 4);
    c.m = 1 + (ptrdiff_t)draw(seed, most[0]), c.d = (ptrdiff_t)draw(seed, most[1]);
    c.n = c.condensed ? c.m : 1 + (ptrdiff_t)draw(seed, most[0]);
    c.x = draw_points(seed, type, c.m, c.d, false);
    c.y = cg_transposed(draw_points(seed, type, c.n, c.d, false));
    c.out_type = types[1 + draw(seed, 2)];
    const cg_matrix out = allocate(c.out_type, 1, c.condensed ? c.m * (c.m + 1) / 2 : c.m * c.n);
    c.out = out.data;
    bool right = cg_compute_distances(&c, machine) == CG_OK;
    const double tolerance = (double)(c.d + 4) * (c.out_type == CG_F32 ? 0x1p-23 : 0x1p-52);
    for (ptrdiff_t i = 0, place = 0; i < c.m; i++)
        for (ptrdiff_t j = c.condensed ? i : 0; j < c.n; j++) {
            const double found = at(out, 0, place++), wanted = distance(&c, i, j);
            right &=
                isnan(wanted) ? isnan(found) : fabs(found - wanted) <= tolerance * fmax(wanted, 1);
        }
    if (!right)
        printf("distances %td x %td x %td, metric %d, type %d, %d threads\n", c.m, c.n, c.d, metric,
               type, threads);
    free(c.x.data), free(c.y.data), free(c.out);
    return right;
}
