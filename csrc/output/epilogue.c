/* What the kernels leave to do: general alpha and beta, bias, activation, and out's own type. */
#include "output/epilogue.h"

#include "core/consumer.h"

/* Rows shorter than the first are taken several at a time, to spread the cost of the calls. Where
 * nothing has to be copied, that holds only for rows shorter than the second. */
enum { LONG_ROW = 64, IN_PLACE_ROW = 32, TRANSPOSED_LINES = 16 };

/* The matrices of one piece, all the same way round. */
typedef struct {
    cg_matrix out, sums, bias, alpha;
    ptrdiff_t rows, cols;
} piece;

/* Where a piece is worked on: in one line that has all of it, or else in a line for each row. */
typedef struct {
    cg_matrix m;
    ptrdiff_t count, length;
} lines;

CG_INLINE char *line_at(const lines *total, ptrdiff_t i) {
    return total->m.data + i * total->m.row_stride;
}

static void scale_and_fold(const cg_loops *loops, const cg_problem *p, const piece *x,
                           const lines *total) {
    const ptrdiff_t bytes = total->length * cg_size_of(p->scale);
    const bool reproducible = cg_promises_bits(p->mode);
    if (cg_equals(p->scale, p->beta, 0)) {
        for (ptrdiff_t i = 0; i < total->count; i++)
            /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): out always has data */
            memset(line_at(total, i), 0, (size_t)bytes);
    } else {
        if (total->m.data != x->out.data)
            cg_copy(loops, total->m, x->out, x->rows, x->cols);
        for (ptrdiff_t i = 0; i < total->count && !cg_equals(p->scale, p->beta, 1); i++)
            loops->scale[reproducible][cg_signed_of(p->scale)](line_at(total, i), p->beta,
                                                               total->length);
    }
    if (!x->sums.data)
        return;
    cg_piece buffer, alphas;
    const bool each = x->alpha.col_stride || (x->alpha.row_stride && x->rows > 1);
    const char *alpha =
        cg_read(loops, &alphas, p->scale, x->alpha, each ? x->rows : 1, each ? x->cols : 1);
    const char *sums = cg_read(loops, &buffer, p->scale, x->sums, x->rows, x->cols);
    for (ptrdiff_t i = 0; i < total->count; i++)
        loops->fold[reproducible][cg_signed_of(p->scale)](
            line_at(total, i), sums + i * bytes, alpha + each * i * bytes, each, total->length);
}

CG_NOINLINE void add_bias(const cg_loops *loops, cg_type type, const piece *x, const lines *total) {
    cg_piece buffer;
    const char *bias = cg_read(loops, &buffer, type, x->bias, x->rows, x->cols);
    for (ptrdiff_t i = 0; i < total->count; i++)
        loops->add[cg_real_of(type)](line_at(total, i), bias + i * total->length * cg_size_of(type),
                                     total->length * cg_reals_in(type));
}

/* Whether each row of out is long enough, and of the right type, to be worked on where it lies. */
CG_INLINE bool has_long_rows(const piece *x, cg_type type) {
    return x->cols >= IN_PLACE_ROW && x->out.col_stride == cg_size_of(type) &&
           cg_holds(&x->out, type);
}

static void epilogue_of_piece(const cg_loops *loops, const cg_problem *p, const piece *x,
                              bool scaled) {
    cg_piece buffer;
    const bool dense = cg_holds(&x->out, p->scale) && cg_is_dense(&x->out, x->rows, x->cols);
    const bool by_rows = !dense && has_long_rows(x, p->scale);
    const lines total = {cg_row_major(dense || by_rows ? x->out.data : buffer.bytes, p->scale,
                                      by_rows ? x->out.row_stride : x->cols * cg_size_of(p->scale)),
                         by_rows ? x->rows : 1, by_rows ? x->cols : x->rows * x->cols};
    if (!scaled)
        scale_and_fold(loops, p, x, &total);
    else if (x->sums.data != total.m.data)
        cg_copy(loops, total.m, x->sums, x->rows, x->cols);
    if (x->bias.data)
        add_bias(loops, p->scale, x, &total);
    for (ptrdiff_t i = 0; p->activation && i < total.count; i++)
        loops->activate[p->activation][p->scale](line_at(&total, i), total.length);
    if (total.m.data != x->out.data)
        cg_copy(loops, x->out, total.m, x->rows, x->cols);
}

/* The usual layer: the rows of out are dense, as are those of the bias. Cutting that into pieces
 * would take several times as long as the additions. */
static bool finish_in_place(const cg_loops *loops, const cg_problem *p, const piece *x) {
    const ptrdiff_t size = cg_size_of(p->scale);
    if (!has_long_rows(x, p->scale) ||
        (x->bias.data && (x->bias.col_stride != size || !cg_holds(&x->bias, p->scale))))
        return false;
    if (x->sums.data != x->out.data)
        cg_copy(loops, x->out, x->sums, x->rows, x->cols);
    for (ptrdiff_t i = 0; i < x->rows; i++) {
        char *row = x->out.data + i * x->out.row_stride;
        if (x->bias.data)
            loops->add[cg_real_of(p->scale)](row, x->bias.data + i * x->bias.row_stride,
                                             x->cols * cg_reals_in(p->scale));
        if (p->activation)
            loops->activate[p->activation][p->scale](row, x->cols);
    }
    return true;
}

/* With `scaled`, the sums already include alpha and beta. */
static void epilogue_of_block(const cg_loops *loops, const cg_problem *p, cg_matrix sums,
                              bool scaled) {
    if (scaled && !p->bias.data && !p->activation &&
        (sums.type == p->scale || cg_holds(&p->out, p->scale))) {
        if (sums.data != p->out.data)
            cg_copy(loops, p->out, sums, p->m, p->n);
        return;
    }
    piece all = {p->out, sums, p->bias, p->alpha, p->m, p->n};
    if (!cg_runs_along_rows(&p->out, p->m, p->n))
        all = (piece){cg_transposed(p->out),
                      cg_transposed(sums),
                      cg_transposed(p->bias),
                      cg_transposed(p->alpha),
                      p->n,
                      p->m};
    if (scaled && finish_in_place(loops, p, &all))
        return;
    const bool across = sums.data && !cg_runs_along_rows(&all.sums, all.rows, all.cols);
    const ptrdiff_t room = cg_div(CG_PIECE, cg_size_of(p->scale));
    if (all.rows * all.cols <= room && (all.rows == 1 || all.cols < LONG_ROW)) {
        epilogue_of_piece(loops, p, &all, scaled);
        return;
    }
    const ptrdiff_t width =
        cg_min(all.cols, across ? cg_div(room, cg_min(all.rows, TRANSPOSED_LINES)) : room);
    const ptrdiff_t height = across || width < LONG_ROW ? cg_div(room, width) : 1;
    for (ptrdiff_t i = 0; i < all.rows; i += height)
        for (ptrdiff_t j = 0; j < all.cols; j += width) {
            const piece x = {cg_from(all.out, i, j),       cg_from(all.sums, i, j),
                             cg_from(all.bias, i, j),      cg_from(all.alpha, i, j),
                             cg_min(height, all.rows - i), cg_min(width, all.cols - j)};
            epilogue_of_piece(loops, p, &x, scaled);
        }
}

/* Takes the lines of out that the diagonal crosses one by one, and the whole ones together. */
CG_NOINLINE void epilogue_of_triangle(const cg_loops *loops, cg_problem p, cg_matrix sums,
                                      bool scaled) {
    if (!cg_runs_along_rows(&p.out, p.m, p.n)) {
        cg_transpose(&p, NULL);
        sums = cg_transposed(sums);
    }
    const bool upper = p.triangle == CG_UPPER;
    for (ptrdiff_t i = 0, rows; i < p.m; i += rows) {
        const ptrdiff_t diagonal = p.first_row - p.first_col + i;
        const ptrdiff_t from = upper ? cg_max(diagonal, 0) : 0;
        const ptrdiff_t to = upper ? p.n : cg_min(diagonal + 1, p.n);
        rows = to - from < p.n ? 1 : upper ? cg_min(1 - diagonal, p.m - i) : p.m - i;
        if (from < to) {
            const cg_problem part = cg_window(&p, i, from, rows, to - from);
            epilogue_of_block(loops, &part, cg_from(sums, i, from), scaled);
        }
    }
}

CG_INLINE void epilogue(const cg_loops *loops, const cg_problem *p, cg_matrix sums, bool scaled) {
    if (p->triangle)
        epilogue_of_triangle(loops, *p, sums, scaled);
    else
        epilogue_of_block(loops, p, sums, scaled);
}

void cg_epilogue(const cg_loops *loops, const cg_problem *p, cg_matrix sums) {
    /* Mode "reproducible" adds even unscaled sums to +0, which turns a sum of -0 into +0. */
    epilogue(loops, p, sums, sums.data && cg_is_unscaled(p) && !cg_promises_bits(p->mode));
}

void cg_epilogue_of_scaled(const cg_loops *loops, const cg_problem *p, cg_matrix total) {
    epilogue(loops, p, total, true);
}

void cg_output_sums(const cg_plan *plan, const cg_problem *p, ptrdiff_t i, ptrdiff_t j,
                    ptrdiff_t rows, ptrdiff_t cols, cg_matrix c) {
    if (p->consumer) {
        p->consumer->take(p->consumer, plan, p->first_row + i, p->first_col + j, rows, cols, c);
        return;
    }
    const bool direct = plan->division.direct;
    if (direct && !p->bias.data && !p->activation)
        return;
    const cg_problem window = cg_window(p, i, j, rows, cols);
    (direct ? cg_epilogue_of_scaled : cg_epilogue)(plan->route.kernel->loops, &window, c);
}

cg_matrix cg_kernel_sums(const cg_plan *plan, char *data, ptrdiff_t row_stride) {
    const bool is_unsigned = plan->problem.sum == CG_U64 && plan->route.kernel->sum == CG_I64;
    return cg_row_major(data, is_unsigned ? CG_U64 : plan->route.kernel->sum, row_stride);
}
