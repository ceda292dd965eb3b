/* Views of a problem: its parts, its members, its transpose, and simpler forms of its stack. */
#include "core/views.h"

const void *cg_one(cg_type type) {
    static const int32_t i32 = 1;
    static const int64_t i64 = 1;
    static const float f32[2] = {1, 0};
    static const double f64[2] = {1, 0};
    static const void *const ones[CG_TYPE_COUNT] = {
        [CG_I32] = &i32, [CG_I64] = &i64, [CG_U64] = &i64, [CG_F32] = f32,
        [CG_F64] = f64,  [CG_C64] = f32,  [CG_C128] = f64};
    return ones[type];
}

bool cg_is_gram(const cg_problem *p) {
    const cg_matrix *a = &p->a, *b = &p->b;
    bool same = a->data && a->data == b->data && p->m == p->n && a->type == b->type &&
                !b->panel_cols && a->swapped == b->swapped && a->row_stride == b->col_stride &&
                a->col_stride == b->row_stride && !cg_has_scattered_input(p);
    for (int axis = 0; same && axis < p->axes; axis++)
        same = p->stack[axis].a == p->stack[axis].b;
    return same;
}

ptrdiff_t cg_depth_grain(const cg_problem *p, ptrdiff_t unit, ptrdiff_t most) {
    const cg_extent *lists[] = {p->a.col_axes, p->b.row_axes};
    ptrdiff_t grain = unit;
    for (int i = 0; i < 2; i++) {
        ptrdiff_t box = 1;
        for (const cg_extent *axis = lists[i]; axis && axis->size && axis[1].size; axis++) {
            box *= axis->size;
            ptrdiff_t whole = box;
            while (whole % unit && whole <= most)
                whole += box;
            grain = whole <= most ? cg_max(grain, whole) : grain;
        }
    }
    return grain;
}

static void exchange(ptrdiff_t *x, ptrdiff_t *y) {
    const ptrdiff_t kept = *x;
    *x = *y;
    *y = kept;
}

void cg_transpose(cg_problem *p, cg_axis *axes) {
    const cg_matrix a = p->a;
    exchange(&p->m, &p->n);
    exchange(&p->first_row, &p->first_col);
    if (p->triangle)
        p->triangle = p->triangle == CG_UPPER ? CG_LOWER : CG_UPPER;
    p->a = cg_transposed(p->b);
    p->b = cg_transposed(a);
    p->out = cg_transposed(p->out);
    p->bias = cg_transposed(p->bias);
    p->alpha = cg_transposed(p->alpha);
    for (int i = 0; i < p->axes; i++) {
        const cg_axis axis = p->stack[i];
        axes[i] = (cg_axis){axis.size, axis.b, axis.a, axis.out, axis.bias, axis.alpha};
    }
    p->stack = axes;
}

bool cg_join_rows(cg_problem *p, const cg_axis *axis, ptrdiff_t count) {
    if (cg_is_scattered(&p->out))
        return false;
    if (p->m == 1) {
        p->out.row_stride = axis->out;
        p->bias.row_stride = axis->bias;
        p->alpha.row_stride = axis->alpha;
    } else if (axis->out != p->m * p->out.row_stride || axis->alpha != p->m * p->alpha.row_stride ||
               (p->bias.data && axis->bias != p->m * p->bias.row_stride)) {
        return false;
    }
    p->m *= count;
    return true;
}

/* Members that share b are one product with more rows, if their rows are evenly spaced. */
static void fold_shared_b(cg_problem *p, cg_axis *axes) {
    for (int i = p->axes - 1; i >= 0 && !cg_is_scattered(&p->a); i--) {
        const ptrdiff_t row_stride = p->m == 1 ? axes[i].a : p->a.row_stride;
        if (axes[i].b || axes[i].a != p->m * row_stride || !cg_join_rows(p, &axes[i], axes[i].size))
            continue;
        p->a.row_stride = row_stride;
        p->axes--;
        memmove(&axes[i], &axes[i + 1], (size_t)(p->axes - i) * sizeof *axes);
    }
}

/* Where many members share b and interleave in a, they make better rows than a member's own. */
static void turn_shared_b(cg_problem *p, cg_axis *axis) {
    if (axis->b || axis->a != cg_size_of(p->a.type) || axis->size <= p->m ||
        cg_is_scattered(&p->a) || cg_is_scattered(&p->out))
        return;
    exchange(&p->m, &axis->size);
    exchange(&p->a.row_stride, &axis->a);
    exchange(&p->out.row_stride, &axis->out);
    exchange(&p->bias.row_stride, &axis->bias);
    exchange(&p->alpha.row_stride, &axis->alpha);
    p->alpha_by_member |= axis->alpha != 0;
}

static void absorb_shared_b(cg_problem *p, cg_axis *axes) {
    fold_shared_b(p, axes);
    if (p->axes)
        turn_shared_b(p, &axes[p->axes - 1]);
}

/* Whether the stack's first axis is an input's innermost in memory, as in Fortran's order. */
static bool is_reversed(const cg_problem *p) {
    return p->axes > 1 &&
           (p->stack->a == cg_size_of(p->a.type) || p->stack->b == cg_size_of(p->b.type));
}

/* Along an axis of one element any stride is true, so take the one that passes every check. */
static void tidy_strides(cg_matrix *m, ptrdiff_t rows, ptrdiff_t cols) {
    if (rows == 1 && !m->panel_cols)
        m->row_stride = cg_size_of(m->type);
    if (cols == 1)
        m->col_stride = cg_size_of(m->type);
}

void cg_simplify(cg_problem *p, cg_axis axes[CG_MAX_AXES]) {
    int kept = 0;
    const bool reversed = is_reversed(p);
    for (int i = 0; i < p->axes; i++) {
        const cg_axis inner = p->stack[reversed ? p->axes - 1 - i : i];
        if (inner.size == 1)
            continue;
        const cg_axis *outer = kept ? &axes[kept - 1] : NULL;
        const bool continues =
            outer && outer->a == inner.size * inner.a && outer->b == inner.size * inner.b &&
            outer->out == inner.size * inner.out && outer->bias == inner.size * inner.bias &&
            outer->alpha == inner.size * inner.alpha;
        const ptrdiff_t size = continues ? outer->size * inner.size : inner.size;
        kept += !continues;
        axes[kept - 1] = (cg_axis){size, inner.a, inner.b, inner.out, inner.bias, inner.alpha};
    }
    p->axes = kept;
    p->stack = axes;
    absorb_shared_b(p, axes);
    if (p->axes && !p->b.panel_cols) {
        cg_transpose(p, axes);
        absorb_shared_b(p, axes);
        cg_transpose(p, axes);
    }
    tidy_strides(&p->a, p->m, p->k);
    tidy_strides(&p->b, p->k, p->n);
    tidy_strides(&p->out, p->m, p->n);
}

cg_problem cg_member(const cg_problem *p, ptrdiff_t index) {
    cg_problem member = *p;
    member.axes = 0;
    for (int i = p->axes - 1; i >= 0; i--) {
        const cg_axis *axis = &p->stack[i];
        const ptrdiff_t place = cg_mod(index, axis->size);
        index = cg_div(index, axis->size);
        member.a.data += place * axis->a;
        member.b.data += place * axis->b;
        member.out.data += place * axis->out;
        member.alpha.data += place * axis->alpha;
        if (member.bias.data)
            member.bias.data += place * axis->bias;
    }
    return member;
}

cg_problem cg_window(const cg_problem *p, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows,
                     ptrdiff_t cols) {
    cg_problem window = *p;
    window.m = rows;
    window.n = cols;
    window.a = cg_from(p->a, i, 0);
    window.b = cg_from(p->b, 0, j);
    window.out = cg_from(p->out, i, j);
    window.bias = cg_from(p->bias, i, j);
    window.alpha = cg_from(p->alpha, i, j);
    window.first_row += i;
    window.first_col += j;
    return window;
}

cg_problem cg_slice(const cg_problem *p, ptrdiff_t first, ptrdiff_t count) {
    cg_problem slice = *p;
    slice.a = cg_from(p->a, 0, first);
    slice.b = cg_from(p->b, first, 0);
    slice.k = count;
    return slice;
}

cg_problem cg_plain_sums(const cg_problem *p, cg_matrix to, cg_type sum) {
    static const double zero[2];
    cg_problem plain = *p;
    plain.out = to;
    plain.sum = plain.scale = sum;
    plain.alpha = (cg_matrix){.data = (char *)cg_one(sum), .type = sum};
    plain.alpha_by_member = false;
    plain.beta = zero;
    plain.bias.data = NULL;
    plain.activation = CG_NO_ACTIVATION;
    return plain;
}
