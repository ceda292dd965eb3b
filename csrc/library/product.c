/* The native interface's product: checks a call, and makes it a problem for the core. */
#include <stdlib.h>

#include "core/overlap.h"
#include "drivers/gemm.h"
#include "kernels/kernel.h"
#include "library/matrices.h"
#include "library/settings.h"
#include "pack/copy.h"
#include "runtime/float_mode.h"

_Static_assert((int)CACHEGEMM_TANH == (int)CG_TANH && (int)CACHEGEMM_GELU == (int)CG_GELU,
               "the public activations are the core's");

typedef struct {
    cg_problem problem;
    cg_axis stack;
    cg_scalar alpha[2], beta[2];
    bool packed; /* b is the library's own memory */
    int copied;
    void *copies[4]; /* of inputs that overlap out */
} call;

static cachegemm_status status_of(cg_fault fault) {
    switch (fault) {
    case CG_ALLOWED: return CACHEGEMM_OK;
    case CG_ACTIVATION_NOT_REPRODUCIBLE: return CACHEGEMM_NOT_REPRODUCIBLE;
    case CG_ACTIVATION_NEEDS_FLOATS:
    case CG_BIAS_WITH_BOOL:
    case CG_BIAS_OF_HIGHER_KIND: return CACHEGEMM_BAD_TYPE;
    default: return CACHEGEMM_BAD_FACTOR;
    }
}

static cachegemm_status read_options(cg_problem *p, const cachegemm_options *options) {
    if (options->size < sizeof *options || (unsigned)options->mode > CACHEGEMM_BATCH_INVARIANT ||
        (unsigned)options->activation > CACHEGEMM_TANH || options->threads < 0 ||
        options->stack < 0)
        return CACHEGEMM_BAD_OPTION;
    /* A later release's header has more fields, whose defaults are zeros. */
    for (size_t i = sizeof *options; i < options->size; i++)
        if (((const char *)options)[i])
            return CACHEGEMM_BAD_OPTION;
    p->mode = options->mode ? (cg_mode)(options->mode - 1) : cg_get_settings()->mode;
    p->activation = (cg_activation)options->activation;
    p->threads = (int)cg_min(options->threads, CG_MAX_THREADS);
    return p->activation ? status_of(cg_check_activation(p->activation, p->mode, p->out.type))
                         : CACHEGEMM_OK;
}

static cachegemm_status choose_types(cg_problem *p) {
    const cg_type a = p->a.type, b = p->b.type, out = p->out.type;
    if ((a != out && !cg_can_hold(out, a)) || (b != out && !cg_can_hold(out, b)) ||
        p->out.conjugate)
        return CACHEGEMM_BAD_TYPE;
    const cg_types types = cg_choose_types(a, b, out);
    p->sum = types.sum;
    p->scale = types.scale;
    return CACHEGEMM_OK;
}

static cachegemm_status read_factor(const cg_problem *p, const double given[2], cg_scalar to[2]) {
    const bool is_usual =
        given[1] == 0 && (given[0] == 0 || given[0] == 1); /* any type has these */
    const cg_fault fault =
        is_usual ? CG_ALLOWED : cg_check_values(given, CG_C128, 1, p->out.type, p->scale);
    if (fault)
        return status_of(fault);
    if (cg_is_integer(p->scale)) {
        const uint64_t whole = (uint64_t)(int64_t)given[0];
        *to = p->scale == CG_I32 ? (cg_scalar){.i32 = (uint32_t)whole} : (cg_scalar){.i64 = whole};
    } else if (cg_real_of(p->scale) == CG_F32) {
        memcpy(to, (float[]){(float)given[0], (float)given[1]}, 2 * sizeof(float));
    } else {
        memcpy(to, given, 2 * sizeof *given);
    }
    return CACHEGEMM_OK;
}

/* Reads all of bias or alphas as doubles, a piece at a time. */
CG_NOINLINE cg_fault check_values(const call *c, const cachegemm_matrix *given, cg_matrix m) {
    const cg_problem *p = &c->problem;
    const cg_type type = cg_is_complex(m.type) ? CG_C128 : CG_F64;
    const ptrdiff_t members = given->stack_stride ? c->stack.size : cg_min(c->stack.size, 1),
                    rows = m.row_stride ? given->rows : cg_min(given->rows, 1),
                    cols = m.col_stride ? given->cols : cg_min(given->cols, 1);
    const ptrdiff_t room = CG_PIECE / cg_size_of(type), width = cg_clamp(cols, 1, room);
    cg_piece buffer;
    cg_fault fault = CG_ALLOWED;
    for (ptrdiff_t member = 0; member < members; member++, m.data += given->stack_stride)
        for (ptrdiff_t i = 0; i < rows; i += room / width)
            for (ptrdiff_t j = 0; j < cols && !fault; j += width) {
                const ptrdiff_t high = cg_min(room / width, rows - i),
                                wide = cg_min(width, cols - j);
                cg_copy(cg_get_settings()->machine.isa->loops,
                        cg_row_major(buffer.bytes, type, wide * cg_size_of(type)), cg_from(m, i, j),
                        high, wide);
                fault = cg_check_values((const double *)buffer.bytes, type, high * wide,
                                        p->out.type, p->scale);
            }
    return fault;
}

/* Reads bias or alphas. */
static cachegemm_status read_repeated(const cg_problem *p, const cachegemm_matrix *given,
                                      cg_matrix *to, ptrdiff_t *stack_stride) {
    const cachegemm_status status = cg_read_matrix(given, to);
    if (status)
        return status;
    if ((given->rows != 1 && given->rows != p->m) || (given->cols != 1 && given->cols != p->n))
        return CACHEGEMM_BAD_SHAPE;
    to->row_stride *= given->rows > 1;
    to->col_stride *= given->cols > 1;
    *stack_stride = p->axes ? given->stack_stride : 0;
    return CACHEGEMM_OK;
}

static cachegemm_status read_alphas(call *c, const cachegemm_matrix *given) {
    cg_problem *p = &c->problem;
    const cachegemm_status status = read_repeated(p, given, &p->alpha, &c->stack.alpha);
    if (status)
        return status;
    if (cg_check_factor_type(p->alpha.type, p->out.type, p->scale) &&
        check_values(c, given, p->alpha))
        return CACHEGEMM_BAD_FACTOR;
    if (!cg_is_complex(p->scale)) { /* any imaginary parts have proved to be zeros */
        p->alpha.type = cg_real_of(p->alpha.type);
        p->alpha.conjugate = false;
    }
    p->alpha_by_member = c->stack.alpha != 0;
    if (cg_has_one_alpha(p) && given->rows && given->cols &&
        c->stack.size) { /* the core wants it in `scale` */
        cg_packed one = {.matrix = cg_row_major(c->alpha, p->scale, 0), .k = 1, .n = 1};
        cg_fill_packed(&cg_get_settings()->machine, &one, p->alpha, 0, 0, 1, 1);
        p->alpha = (cg_matrix){.data = (char *)c->alpha, .type = p->scale};
    }
    return CACHEGEMM_OK;
}

static cachegemm_status read_bias(call *c, const cachegemm_matrix *given) {
    cg_problem *p = &c->problem;
    const cachegemm_status status = read_repeated(p, given, &p->bias, &c->stack.bias);
    if (status)
        return status;
    const cg_fault fault = cg_check_bias_type(p->bias.type, p->out.type);
    if (fault == CG_DEPENDS_ON_VALUES)
        return check_values(c, given, p->bias) ? CACHEGEMM_BAD_TYPE : CACHEGEMM_OK;
    return status_of(fault);
}

static cachegemm_status read_epilogue(call *c, const cachegemm_options *options) {
    cg_problem *p = &c->problem;
    p->alpha.data = (char *)c->alpha;
    p->alpha.type = p->scale;
    p->beta = c->beta;
    cachegemm_status status = read_factor(p, options->beta, c->beta);
    if (!status)
        status = options->alphas ? read_alphas(c, options->alphas)
                                 : read_factor(p, options->alpha, c->alpha);
    if (!status && options->bias)
        status = read_bias(c, options->bias);
    return status;
}

/* One matrix of the problem, with its part of the stack. */
typedef struct {
    cg_matrix *matrix;
    ptrdiff_t *stack_stride;
    ptrdiff_t sizes[3], strides[3]; /* of the stack, the rows and the columns */
} operand;

CG_INLINE operand operand_of(const call *c, cg_matrix *m, ptrdiff_t *stack_stride, ptrdiff_t rows,
                             ptrdiff_t cols) {
    return (operand){m,
                     stack_stride,
                     {c->stack.size, rows, cols},
                     {*stack_stride, m->row_stride, m->col_stride}};
}

CG_INLINE cg_strided strided(const operand *x) {
    return (cg_strided){x->matrix->data, cg_size_of(x->matrix->type), 3, x->sizes, x->strides};
}

/* Puts a dense copy in an input's place. What a stride of 0 repeats is stored once. */
CG_NOINLINE cachegemm_status replace_with_copy(call *c, const operand *x) {
    cg_matrix *m = x->matrix, from = *m;
    const ptrdiff_t members = x->strides[0] ? x->sizes[0] : 1,
                    rows = x->strides[1] ? x->sizes[1] : 1, cols = x->strides[2] ? x->sizes[2] : 1,
                    size = cg_size_of(m->type);
    const double bytes = (double)members * (double)rows * (double)cols * (double)size;
    m->data = bytes < 0x1p53 ? malloc((size_t)bytes) : NULL;
    if (!m->data)
        return CACHEGEMM_NO_MEMORY;
    c->copies[c->copied++] = m->data;
    const bool by_rows = cg_runs_along_rows(&from, rows, cols);
    m->row_stride = by_rows ? cols * size : size;
    m->col_stride = by_rows ? size : rows * size;
    cg_matrix to = *m;
    to.conjugate = from.conjugate = false; /* the product conjugates the copy */
    for (ptrdiff_t i = 0; i < members; i++) {
        cg_copy(cg_get_settings()->machine.isa->loops, to, from, rows, cols);
        to.data += rows * cols * size;
        from.data += x->strides[0];
    }
    *x->stack_stride = x->strides[0] ? rows * cols * size : 0;
    m->row_stride *= x->strides[1] != 0;
    m->col_stride *= x->strides[2] != 0;
    return CACHEGEMM_OK;
}

CG_NOINLINE cachegemm_status copy_if_shared(call *c, operand input) {
    cg_problem *p = &c->problem;
    const operand out = operand_of(c, &p->out, &c->stack.out, p->m, p->n);
    const bool is_read = !cg_is_empty_sum(p) || input.matrix == &p->bias;
    return is_read && cg_overlap(strided(&out), strided(&input)) ? replace_with_copy(c, &input)
                                                                 : CACHEGEMM_OK;
}

CG_INLINE cachegemm_status separate(call *c, cg_span out, operand input) {
    return cg_spans_meet(out, cg_span_of(strided(&input))) ? copy_if_shared(c, input)
                                                           : CACHEGEMM_OK;
}

/* Leaves the problem with no input that writing out would change. */
static cachegemm_status separate_inputs(call *c) {
    cg_problem *p = &c->problem;
    cg_axis *stack = &c->stack;
    const operand out = operand_of(c, &p->out, &stack->out, p->m, p->n);
    if (cg_overlaps_itself(strided(&out)))
        return CACHEGEMM_OVERLAP;
    const cg_span span = cg_span_of(strided(&out));
    cachegemm_status status = separate(c, span, operand_of(c, &p->a, &stack->a, p->m, p->k));
    if (!status && !c->packed)
        status = separate(c, span, operand_of(c, &p->b, &stack->b, p->k, p->n));
    if (!status && p->bias.data)
        status = separate(c, span, operand_of(c, &p->bias, &stack->bias, p->m, p->n));
    if (!status && !cg_has_one_alpha(p))
        status = separate(c, span, operand_of(c, &p->alpha, &stack->alpha, p->m, p->n));
    return status;
}

/* b has been read, and its shape is in k and n. */
static cachegemm_status read_and_run(call *c, const cachegemm_matrix *a,
                                     const cachegemm_matrix *out,
                                     const cachegemm_options *options) {
    cg_problem *p = &c->problem;
    cachegemm_status status = cg_read_matrix(a, &p->a);
    status = status ? status : cg_read_matrix(out, &p->out);
    status = status ? status : read_options(p, options);
    status = status ? status : choose_types(p);
    if (status)
        return status;
    p->m = a->rows;
    if (a->cols != p->k || out->rows != p->m || out->cols != p->n)
        return CACHEGEMM_BAD_SHAPE;
    c->stack.size = options->stack;
    c->stack.a = a->stack_stride;
    c->stack.out = out->stack_stride;
    p->stack = &c->stack;
    p->axes = options->stack != 1;
    status = read_epilogue(c, options);
    if (status || !p->m || !p->n || !options->stack)
        return status;
    status = separate_inputs(c);
    if (status)
        return status;
    return cg_gemm(p, &cg_get_settings()->machine) == CG_OK ? CACHEGEMM_OK : CACHEGEMM_NO_MEMORY;
}

static cachegemm_status multiply(call *c, const cachegemm_matrix *a, const cachegemm_matrix *out,
                                 const cachegemm_options *options) {
    static const cachegemm_options defaults = CACHEGEMM_DEFAULT_OPTIONS;
    const uint64_t float_mode = cg_use_default_float_mode();
    const cachegemm_status status = read_and_run(c, a, out, options ? options : &defaults);
    cg_restore_float_mode(float_mode);
    while (c->copied)
        free(c->copies[--c->copied]);
    return status;
}

cachegemm_status cachegemm_gemm(const cachegemm_matrix *a, const cachegemm_matrix *b,
                                const cachegemm_matrix *out, const cachegemm_options *options) {
    call c;
    cg_clear(&c, sizeof c);
    const cachegemm_status status = cg_read_matrix(b, &c.problem.b);
    if (status)
        return status;
    c.problem.k = b->rows;
    c.problem.n = b->cols;
    c.stack.b = b->stack_stride;
    return multiply(&c, a, out, options);
}

cachegemm_status cachegemm_gemm_packed(const cachegemm_matrix *a, const cachegemm_packed *b,
                                       const cachegemm_matrix *out,
                                       const cachegemm_options *options) {
    if (!b)
        return CACHEGEMM_NULL_POINTER;
    call c;
    cg_clear(&c, sizeof c);
    c.packed = true;
    c.problem.b = b->stored.matrix;
    c.problem.k = b->stored.k;
    c.problem.n = b->stored.n;
    return multiply(&c, a, out, options);
}

const char *cachegemm_status_text(cachegemm_status status) {
    static const char *const texts[] = {
        [CACHEGEMM_OK] = "no error",
        [CACHEGEMM_NO_MEMORY] = "not enough memory",
        [CACHEGEMM_NULL_POINTER] = "a pointer that is needed is null",
        [CACHEGEMM_BAD_SHAPE] = "a size is negative, or the shapes do not fit each other",
        [CACHEGEMM_BAD_TYPE] =
            "a type is unknown, cannot hold the inputs' values, or is not allowed in its place",
        [CACHEGEMM_BAD_OPTION] =
            "the options' size, activation, mode, threads or stack is out of range",
        [CACHEGEMM_BAD_FACTOR] = "alpha or beta has a value that the result's type cannot take",
        [CACHEGEMM_OVERLAP] = "the strides of out make two of its elements share memory",
        [CACHEGEMM_NOT_REPRODUCIBLE] = "the reproducible mode takes no activation but relu",
        [CACHEGEMM_BAD_QUANTISATION] =
            "bits is not 4 or 8, group is not 16 or a multiple of 32, or a value does not fit",
    };
    return (unsigned)status < sizeof texts / sizeof *texts ? texts[status] : "unknown status";
}
