/* Builds a trial's operands, each in an allocation of its exact size for the sanitizers to guard.
 */
#include "trial.h"

#include "core/matrix.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base.h"
#include "drivers/drivers.h"
#include "pack/packed.h"
#include "reference.h"

typedef struct {
    cg_matrix matrix;
    ptrdiff_t rows, cols, members, member_stride, bytes;
    char *memory;
    cg_extent axes[2][3]; /* if it is scattered */
} operand;

static uint64_t random_bits(uint64_t *seed) { /* SplitMix64 */
    uint64_t x = *seed += 0x9E3779B97F4A7C15;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
}

uint64_t draw(uint64_t *seed, uint64_t count) {
    return random_bits(seed) % count;
}

static bool one_in(uint64_t *seed, uint64_t count) {
    return draw(seed, count) == 0;
}

static cg_matrix member_of(const operand *x, ptrdiff_t member) {
    cg_matrix matrix = x->matrix;
    if (matrix.data)
        matrix.data += member * x->member_stride;
    return matrix;
}

static void allocate(operand *x, ptrdiff_t member_bytes, ptrdiff_t beyond, ptrdiff_t skipped) {
    x->member_stride = x->members > 1 ? member_bytes : 0;
    x->bytes = cg_max(x->members * member_bytes + beyond + skipped, 1);
    x->memory = malloc((size_t)x->bytes);
    if (!x->memory)
        abort();
    memset(x->memory, 0x7B, (size_t)x->bytes);
    x->matrix.data = x->memory + skipped;
}

/* Mostly dense, in either order; now and then stepped, reversed, unaligned or byte-swapped, or with
 * the stack's axis innermost. */
static operand lay_out(uint64_t *seed, cg_type type, ptrdiff_t members, ptrdiff_t rows,
                       ptrdiff_t cols) {
    operand x = {.matrix.type = type, .rows = rows, .cols = cols, .members = members};
    bool odd = one_in(seed, 4), by_columns = one_in(seed, 3);
    ptrdiff_t size = cg_size_of(type), inner = size * (1 + (odd && one_in(seed, 2)));
    const bool interleaved = members > 1 && one_in(seed, 4);
    inner *= interleaved ? members : 1;
    ptrdiff_t outer = inner * (by_columns ? rows : cols) + size * one_in(seed, 3);
    cg_matrix *matrix = &x.matrix;
    matrix->row_stride = by_columns ? inner : outer;
    matrix->col_stride = by_columns ? outer : inner;
    matrix->swapped = odd && size > 1 && one_in(seed, 3);
    ptrdiff_t last_row = cg_max(rows - 1, 0) * matrix->row_stride;
    ptrdiff_t last_col = cg_max(cols - 1, 0) * matrix->col_stride;
    const ptrdiff_t skipped = odd && one_in(seed, 2), beyond = last_row + last_col;
    allocate(&x, interleaved ? size : beyond + size, interleaved ? beyond : 0, skipped);
    if (odd && one_in(seed, 3)) {
        matrix->data += last_row + last_col;
        matrix->row_stride *= -1;
        matrix->col_stride *= -1;
    }
    return x;
}

/* Now and then sees the rows, and the columns, as two axes each, of which the outer is nearer. */
static void maybe_scatter(uint64_t *seed, operand *x) {
    if (!one_in(seed, 5) || !x->rows || !x->cols)
        return;
    const ptrdiff_t sizes[] = {x->rows, x->cols};
    const ptrdiff_t strides[] = {x->matrix.row_stride, x->matrix.col_stride};
    for (int side = 0; side < 2; side++) {
        ptrdiff_t inner = 2 + (ptrdiff_t)draw(seed, 12);
        while (sizes[side] % inner)
            inner--;
        x->axes[side][0] = (cg_extent){inner, sizes[side] / inner * strides[side]};
        x->axes[side][1] = (cg_extent){sizes[side] / inner, strides[side]};
    }
    x->matrix.row_axes = x->axes[0];
    x->matrix.col_axes = x->axes[1];
}

static operand in_panels(cg_type type, ptrdiff_t rows, ptrdiff_t cols, int width) {
    ptrdiff_t size = cg_size_of(type);
    operand x = {.rows = rows, .cols = cols, .members = 1};
    x.matrix = (cg_matrix){.type = type, .row_stride = width * size, .col_stride = size};
    x.matrix.panel_cols = (short)width;
    x.matrix.panel_stride = rows * width * size;
    allocate(&x, cg_ceil_div(cols, width) * x.matrix.panel_stride, 0, 0);
    return x;
}

/* How much of a type's range the data uses: integers have this many bits, and floats are whole
 * numbers from -3 to 3, whose sums are exact in any order, unless they are `mixed`. */
typedef struct {
    int bits;
    bool mixed;
} range;

static double random_float(uint64_t *seed, cg_type type, range r) {
    if (!r.mixed)
        return (double)draw(seed, 7) - 3;
    int denormal = type == CG_F16 ? -18 : cg_real_of(type) == CG_F64 ? -1030 : -128;
    int exponent = one_in(seed, 16) ? denormal : 1 - (int)draw(seed, 12);
    return ldexp((double)(int64_t)random_bits(seed), exponent - 63);
}

static value random_value(uint64_t *seed, cg_type type, range r) {
    if (type == CG_BOOL)
        return (value){.whole = one_in(seed, 8)};
    if (!cg_is_integer(type))
        return (value){.re = random_float(seed, type, r), .im = random_float(seed, type, r)};
    bool is_signed = cg_signed_of(type) == type;
    uint64_t x = random_bits(seed);
    return (value){.whole =
                       is_signed ? (uint64_t)((int64_t)x >> (64 - r.bits)) : x >> (64 - r.bits)};
}

static void fill(uint64_t *seed, const operand *x, range r) {
    for (ptrdiff_t member = 0; member < x->members; member++) {
        cg_matrix matrix = member_of(x, member);
        for (ptrdiff_t i = 0; i < x->rows; i++)
            for (ptrdiff_t j = 0; j < x->cols; j++)
                put(&matrix, i, j, random_value(seed, matrix.type, r));
    }
}

static bool is_double(cg_type type) {
    return cg_real_of(type) == CG_F64;
}

/* The rules that core/problem.h states. */
static void choose_types(const trial *t, cg_problem *problem) {
    bool whole = cg_is_integer(t->a) && cg_is_integer(t->b);
    bool wide = is_double(t->out) || is_double(t->a) || is_double(t->b);
    if (cg_is_integer(t->out))
        problem->scale = cg_size_of(t->out) == 8 ? CG_I64 : CG_I32;
    else if (cg_is_complex(t->out))
        problem->scale = wide ? CG_C128 : CG_C64;
    else
        problem->scale = wide ? CG_F64 : CG_F32;
    problem->sum = whole && !cg_is_integer(t->out) ? CG_I64 : problem->scale;
}

static void fill_factors(uint64_t *seed, const operand *x, const trial *t, range r, value usual) {
    bool plain = one_in(seed, 2);
    for (ptrdiff_t i = 0; i < x->cols; i++) {
        value factor = plain ? usual : random_value(seed, x->matrix.type, r);
        factor.whole &= t->out == CG_BOOL ? 1 : UINT64_MAX;
        factor.im = one_in(seed, 2) ? 0 : factor.im;
        put(&x->matrix, 0, i, factor);
    }
}

static operand vector_of(cg_type type, ptrdiff_t count) {
    operand x = {.matrix = {.type = type, .col_stride = cg_size_of(type)}, .members = 1};
    x.cols = count;
    allocate(&x, count * cg_size_of(type), 0, 0);
    return x;
}

/* Which of a matrix's two axes a factor or a bias varies along. */
static void spread(cg_matrix *matrix, bool along_rows, bool along_cols) {
    matrix->row_stride = along_rows ? matrix->row_stride : 0;
    matrix->col_stride = along_cols ? matrix->col_stride : 0;
}

typedef struct {
    operand a, b, out, bias, alpha, beta;
    cg_axis stack;
    cg_problem problem;
} product;

static void draw_inputs(uint64_t *seed, const trial *t, range r, product *p) {
    trial_shape s = t->shape;
    p->a = lay_out(seed, t->a, one_in(seed, 5) ? 1 : s.members, s.m, s.k);
    if (!s.gram)
        maybe_scatter(seed, &p->a);
    fill(seed, &p->a, r);
    if (s.gram) {
        p->b = (operand){.matrix = p->a.matrix, .member_stride = p->a.member_stride};
        p->b.matrix.row_stride = p->a.matrix.col_stride;
        p->b.matrix.col_stride = p->a.matrix.row_stride;
    } else if (t->packed) {
        p->b = lay_out(seed, t->b, 1, s.k, s.n);
        fill(seed, &p->b, r);
    } else {
        static const int widths[] = {4, 8, 16, 24, 48};
        p->b = one_in(seed, 6) ? in_panels(t->b, s.k, s.n, widths[draw(seed, 5)])
                               : lay_out(seed, t->b, one_in(seed, 5) ? 1 : s.members, s.k, s.n);
        if (!p->b.matrix.panel_cols)
            maybe_scatter(seed, &p->b);
        fill(seed, &p->b, r);
    }
    p->a.matrix.conjugate = cg_is_complex(t->a) && one_in(seed, 3);
    p->b.matrix.conjugate = cg_is_complex(t->b) && !p->b.matrix.panel_cols && one_in(seed, 3);
}

static void draw_epilogue(uint64_t *seed, const trial *t, range r, product *p) {
    trial_shape s = t->shape;
    cg_problem *problem = &p->problem;
    uint64_t kind = one_in(seed, 3) ? 1 + draw(seed, 2) : 0;
    p->alpha = vector_of(problem->scale, kind == 1 ? s.m : kind == 2 ? s.n : 1);
    p->beta = vector_of(problem->scale, 1);
    fill_factors(seed, &p->alpha, t, r, (value){.re = 1, .whole = 1});
    fill_factors(seed, &p->beta, t, r, (value){.re = 0});
    p->alpha.matrix.row_stride = p->alpha.matrix.col_stride;
    spread(&p->alpha.matrix, kind == 1, kind == 2);
    if (t->out != CG_BOOL && one_in(seed, 4)) {
        p->bias = lay_out(seed, t->out, one_in(seed, 2) ? 1 : s.members, s.m, s.n);
        fill(seed, &p->bias, r);
        spread(&p->bias.matrix, one_in(seed, 2), one_in(seed, 2));
    }
    if (!cg_is_integer(t->out) && !cg_is_complex(t->out) && one_in(seed, 4))
        problem->activation = t->mode != CG_REPRODUCIBLE && one_in(seed, 2) ? CG_GELU : CG_RELU;
}

static void draw_product(const trial *t, product *p) {
    static const int widths[] = {3, 3, 8, 15, 16, 17, 32, 33, 64};
    uint64_t seed = t->seed;
    trial_shape s = t->shape;
    range r = {.bits = cg_is_integer(t->out) ? widths[draw(&seed, 9)] : 2};
    r.mixed = t->mode == CG_REPRODUCIBLE && !(cg_is_integer(t->a) && cg_is_integer(t->b));
    *p = (product){.problem = {.m = s.m, .n = s.n, .k = s.k, .mode = t->mode}};
    cg_problem *problem = &p->problem;
    choose_types(t, problem);
    draw_inputs(&seed, t, r, p);
    draw_epilogue(&seed, t, r, p);
    p->out = lay_out(&seed, t->out, s.members, s.m, s.n);
    maybe_scatter(&seed, &p->out);
    fill(&seed, &p->out, r);
    p->stack = (cg_axis){s.members,
                         p->a.member_stride,
                         p->b.member_stride,
                         p->out.member_stride,
                         p->bias.member_stride,
                         0};
    problem->a = p->a.matrix, problem->b = p->b.matrix, problem->out = p->out.matrix;
    problem->bias = p->bias.matrix, problem->alpha = p->alpha.matrix;
    problem->beta = p->beta.memory;
    problem->threads = t->threads;
    problem->axes = s.members > 1;
    problem->stack = &p->stack;
    if (s.members == 1 && !cg_is_integer(problem->sum) && t->a == t->b && !t->packed &&
        !p->b.matrix.panel_cols && !cg_is_scattered(&p->out.matrix) && one_in(&seed, 5))
        problem->triangle = one_in(&seed, 2) ? CG_UPPER : CG_LOWER;
}

/* Replaces b by a Packed, which is filled in two parts so that one starts within a group of rows.
 */
static void pack_b(const trial *t, product *p) {
    const ptrdiff_t k = t->shape.k, n = t->shape.n, top = k / 3;
    cg_packed packed = t->panel_cols
                           ? cg_lay_out_panels(&t->machine, t->b, k, n, t->panel_cols, t->row_group)
                           : cg_lay_out_packed(&t->machine, t->b, k, n);
    packed.matrix.data = calloc((size_t)cg_max(packed.bytes, 1), 1);
    if (!packed.matrix.data)
        abort();
    cg_fill_packed(&t->machine, &packed, p->b.matrix, 0, 0, top, n);
    cg_fill_packed(&t->machine, &packed, cg_from(p->b.matrix, top, 0), top, 0, k - top, n);
    free(p->b.memory);
    p->b.memory = packed.matrix.data;
    p->problem.b = packed.matrix;
}

static void release(product *p) {
    operand *all[] = {&p->a, &p->b, &p->out, &p->bias, &p->alpha, &p->beta};
    for (size_t i = 0; i < sizeof all / sizeof(operand *); i++)
        free(all[i]->memory);
}

static bool same(const cg_problem *problem, value got, value wanted) {
    /* The inputs of gelu are whole, so 2^-7 allows bfloat16's rounding and tells them apart. */
    if (problem->activation == CG_GELU)
        return fabs(got.re - wanted.re) <= ldexp(1 + fabs(wanted.re), -7);
    return got.re == wanted.re && got.im == wanted.im && got.whole == wanted.whole;
}

/* Compares each element, and then the bytes between them. */
static bool agree(product *got, product *wanted) {
    for (ptrdiff_t member = 0; member < got->out.members; member++) {
        cg_problem one = wanted->problem;
        one.a = member_of(&wanted->a, member), one.b = member_of(&wanted->b, member);
        one.out = member_of(&wanted->out, member), one.bias = member_of(&wanted->bias, member);
        reference_gemm(&one);
        cg_matrix out = member_of(&got->out, member);
        for (ptrdiff_t i = 0; i < one.m; i++)
            for (ptrdiff_t j = 0; j < one.n; j++) {
                value x = get(&out, i, j), y = get(&one.out, i, j);
                if (!same(&one, x, y)) {
                    printf("member %td (%td, %td): %a%+ai, not %a%+ai\n", member, i, j, x.re, x.im,
                           y.re, y.im);
                    return false;
                }
                memcpy(address_of(&one.out, i, j), address_of(&out, i, j),
                       (size_t)cg_size_of(out.type));
            }
    }
    return memcmp(got->out.memory, wanted->out.memory, (size_t)got->out.bytes) == 0;
}

static void describe(const char *name, const cg_matrix *x) {
    printf("  %s: type %d, strides %td and %td, swapped %d, conjugate %d, panels of %d, at %p\n",
           name, x->type, x->row_stride, x->col_stride, x->swapped, x->conjugate, x->panel_cols,
           (void *)x->data);
}

bool run_trial(const trial *t, cg_report *report) {
    product got, wanted;
    draw_product(t, &got);
    draw_product(t, &wanted);
    if (t->packed && !t->shape.gram)
        pack_b(t, &got);
    const cg_problem *problem = &got.problem;
    *report = (cg_report){.path = "none"};
    bool right = cg_explain(problem, &t->machine, report) == CG_OK;
    if (t->in_reserve)
        cg_run_in_reserve(problem, &t->machine);
    else
        right &= cg_gemm(problem, &t->machine) == CG_OK;
    right = right && agree(&got, &wanted);
    if (!right) {
        printf("wrong: %td of %tdx%tdx%td, mode %d, activation %d, %d threads, kernel %d, path %s, "
               "blocks %tdx%tdx%td, %d Strassen levels\n",
               t->shape.members, problem->m, problem->n, problem->k, t->mode, problem->activation,
               report->threads, report->kernel, report->path, report->mc, report->nc, report->kc,
               report->strassen_levels);
        describe("a", &problem->a), describe("b", &problem->b), describe("out", &problem->out);
        describe("alpha", &problem->alpha), describe("bias", &problem->bias);
    }
    release(&got), release(&wanted);
    return right;
}
