/* The functions that stand in for those which torch calls on the CPU, and the switch that puts them
 * there. */
#include "python/torch/torch.h"

#include "python/torch/team.h"

// clang-format off
enum {
    SGEMM, DGEMM, CGEMM, ZGEMM, SGEMV, DGEMV, SBATCH, DBATCH, CBATCH, ZBATCH, BF16_TO_F32, F16_TO_F32,
    LOOP, HOOKS
};
// clang-format on
enum { BY_NAME = LOOP }; /* those before it are found by their names */
static cg_hook hooks[HOOKS];

enum { CBLAS_BY_COLUMNS = 102, CBLAS_PLAIN = 111 };

static cg_operand_form form_of(char letter) {
    return (letter | 0x20) == 'n'   ? CG_PLAIN_OPERAND
           : (letter | 0x20) == 't' ? CG_TRANSPOSED
                                    : CG_ADJOINT;
}

#define GEMM_PARAMETERS                                                                            \
    const char *form_a, const char *form_b, const int *m, const int *n, const int *k,              \
        const void *alpha, const void *a, const int *lda, const void *b, const int *ldb,           \
        const void *beta, void *c, const int *ldc
#define GEMM_ARGUMENTS form_a, form_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc

CG_INLINE void gemm(int hook, cg_type type, GEMM_PARAMETERS) {
    CG_SERVE(
        (double)*m * *n * *k, ((void (*)(GEMM_PARAMETERS))hooks[hook].original)(GEMM_ARGUMENTS),
        "torch.mm", type, type, CG_BY_BLAS, 1, *m, *n, *k, {a, form_of(*form_a), *lda, 0},
        {b, form_of(*form_b), *ldb, 0}, {c, CG_PLAIN_OPERAND, *ldc, 0}, alpha, beta, .bias = NULL);
}

#define GEMV_PARAMETERS                                                                            \
    const char *form, const int *m, const int *n, const void *alpha, const void *a,                \
        const int *lda, const void *x, const int *step_x, const void *beta, void *y,               \
        const int *step_y
#define GEMV_ARGUMENTS form, m, n, alpha, a, lda, x, step_x, beta, y, step_y

/* As y' = x' op(a)', in which the vectors are rows, and their steps the distances of columns. */
CG_INLINE void gemv(int hook, cg_type type, GEMV_PARAMETERS) {
    const bool plain = form_of(*form) == CG_PLAIN_OPERAND, forward = *step_x > 0 && *step_y > 0;
    CG_SERVE((double)*m * *n, ((void (*)(GEMV_PARAMETERS))hooks[hook].original)(GEMV_ARGUMENTS),
             "torch.mv", forward ? type : CG_TYPE_COUNT, type, CG_BY_BLAS, 1, 1, plain ? *m : *n,
             plain ? *n : *m, {x, CG_PLAIN_OPERAND, *step_x, 0},
             {a, plain ? CG_TRANSPOSED : CG_PLAIN_OPERAND, *lda, 0},
             {y, CG_PLAIN_OPERAND, *step_y, 0}, alpha, beta, .bias = NULL);
}

#define BATCH_PARAMETERS                                                                           \
    int layout, const int *form_a, const int *form_b, const int *m, const int *n, const int *k,    \
        const void *alpha, const char *const *a, const int *lda, const char *const *b,             \
        const int *ldb, const void *beta, const char *const *c, const int *ldc, int groups,        \
        const int *members
#define BATCH_ARGUMENTS                                                                            \
    layout, form_a, form_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, groups, members

static bool lie_evenly(const char *const *list, int count) {
    for (int i = 2; i < count; i++)
        if (list[i] - list[i - 1] != list[1] - list[0])
            return false;
    return true;
}

static cg_torch_matrix listed(const char *const *list, int count, cg_type type, int form, int ld) {
    return (cg_torch_matrix){list[0], (cg_operand_form)(form - CBLAS_PLAIN), ld,
                             count > 1 ? (list[1] - list[0]) / cg_size_of(type) : 0};
}

/* torch lists the members of one strided batch. */
CG_INLINE void batch(int hook, cg_type type, BATCH_PARAMETERS) {
    const int count = groups == 1 && layout == CBLAS_BY_COLUMNS ? *members : 0;
    if (count < 1) {
        ((void (*)(BATCH_PARAMETERS))hooks[hook].original)(BATCH_ARGUMENTS);
        return;
    }
    CG_SERVE((double)count * *m * *n * *k,
             ((void (*)(BATCH_PARAMETERS))hooks[hook].original)(BATCH_ARGUMENTS), "torch.bmm",
             lie_evenly(a, count) && lie_evenly(b, count) && lie_evenly(c, count) ? type
                                                                                  : CG_TYPE_COUNT,
             type, CG_BY_BLAS, count, *m, *n, *k, listed(a, count, type, *form_a, *lda),
             listed(b, count, type, *form_b, *ldb), listed(c, count, type, CBLAS_PLAIN, *ldc),
             alpha, beta, .bias = NULL);
}

/* MKL's products of a half type with a float32 result, which attention uses. */
#define WIDENING_PARAMETERS                                                                        \
    int layout, int form_a, int form_b, int m, int n, int k, float alpha, const void *a, int lda,  \
        const void *b, int ldb, float beta, float *c, int ldc
#define WIDENING_ARGUMENTS layout, form_a, form_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc

CG_INLINE void widening(int hook, cg_type type, WIDENING_PARAMETERS) {
    CG_SERVE((double)m * n * k,
             ((void (*)(WIDENING_PARAMETERS))hooks[hook].original)(WIDENING_ARGUMENTS), "torch.mm",
             layout == CBLAS_BY_COLUMNS ? type : CG_TYPE_COUNT, CG_F32, CG_BY_BLAS, 1, m, n, k,
             {a, (cg_operand_form)(form_a - CBLAS_PLAIN), lda, 0},
             {b, (cg_operand_form)(form_b - CBLAS_PLAIN), ldb, 0}, {c, CG_PLAIN_OPERAND, ldc, 0},
             &alpha, &beta, .bias = NULL);
}

/* A c10::Scalar. The trial of the hook checks that it still looks like this. */
typedef struct {
    enum { HOLDS_DOUBLE, HOLDS_INTEGER } tag;
    _Alignas(16) union {
        double real;
        int64_t whole;
    };
} scalar;

/* By c10::ScalarType, for the types that no BLAS has. */
static cg_type loop_type(int8_t code, const scalar *alpha, const scalar *beta) {
    enum { TORCH_BFLOAT16 = 15 };
    static const cg_type first[] = {CG_U8, CG_I8, CG_I16, CG_I32, CG_I64, CG_F16};
    const bool listed = code >= 0 && code < (int)(sizeof first / sizeof *first);
    const cg_type type = listed ? first[code] : code == TORCH_BFLOAT16 ? CG_BF16 : CG_TYPE_COUNT;
    if (type == CG_TYPE_COUNT)
        return type;
    const unsigned tag = cg_is_integer(type) ? HOLDS_INTEGER : HOLDS_DOUBLE;
    return alpha->tag == tag && beta->tag == tag ? type : CG_TYPE_COUNT;
}

static cg_scalar factor(const scalar *x, cg_type type) {
    if (x->tag == HOLDS_DOUBLE)
        return (cg_scalar){.f32 = (float)x->real};
    return type == CG_I64 ? (cg_scalar){.i64 = (uint64_t)x->whole}
                          : (cg_scalar){.i32 = (uint32_t)x->whole};
}

#define LOOP_PARAMETERS                                                                            \
    int8_t code, cg_operand_form form_a, cg_operand_form form_b, int64_t m, int64_t n, int64_t k,  \
        const scalar *alpha, const void *a, int64_t lda, const void *b, int64_t ldb,               \
        const scalar *beta, void *c, int64_t ldc
#define LOOP_ARGUMENTS code, form_a, form_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc

static void loop(LOOP_PARAMETERS) {
    const cg_type type = loop_type(code, alpha, beta);
    const cg_scalar factors[] = {factor(alpha, type), factor(beta, type)};
    CG_SERVE((double)m * (double)n * (double)k,
             ((void (*)(LOOP_PARAMETERS))hooks[LOOP].original)(LOOP_ARGUMENTS), "torch.mm", type,
             type, CG_BY_LOOP, 1, m, n, k, {a, form_a, lda, 0}, {b, form_b, ldb, 0},
             {c, CG_PLAIN_OPERAND, ldc, 0}, &factors[0], &factors[1], .bias = NULL);
}

// clang-format off
#define FOR_EACH_HOOK(X) \
    X(SGEMM, sgemm_, gemm, GEMM, F32) X(DGEMM, dgemm_, gemm, GEMM, F64) \
    X(CGEMM, cgemm_, gemm, GEMM, C64) X(ZGEMM, zgemm_, gemm, GEMM, C128) \
    X(SGEMV, sgemv_, gemv, GEMV, F32) X(DGEMV, dgemv_, gemv, GEMV, F64) \
    X(SBATCH, cblas_sgemm_batch, batch, BATCH, F32) X(DBATCH, cblas_dgemm_batch, batch, BATCH, F64) \
    X(CBATCH, cblas_cgemm_batch, batch, BATCH, C64) X(ZBATCH, cblas_zgemm_batch, batch, BATCH, C128) \
    X(BF16_TO_F32, cblas_gemm_bf16bf16f32, widening, WIDENING, BF16) \
    X(F16_TO_F32, cblas_gemm_f16f16f32, widening, WIDENING, F16)
#define DEFINE_HOOK(hook, symbol, body, kind, type) \
    static void hook_##hook(kind##_PARAMETERS) { body(hook, CG_##type, kind##_ARGUMENTS); }
#define LIST_HOOK(hook, symbol, body, kind, type) \
    [hook] = {.name = #symbol, .function = (void *)hook_##hook},
FOR_EACH_HOOK(DEFINE_HOOK)
static cg_hook hooks[HOOKS] = {[LOOP] = {.function = (void *)loop}, FOR_EACH_HOOK(LIST_HOOK)};
// clang-format on

PyObject *cg_find_torch(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long long threads, in_region, own_loop;
    if (!PyArg_ParseTuple(arguments, "KKK", &threads, &in_region, &own_loop))
        return NULL;
    cg_torch.threads = (int (*)(void))threads;
    cg_torch.in_parallel_region = (bool (*)(void))in_region;
    cg_torch.parallel = cg_openmp_of((const void *)threads);
    cg_find_slots((const void *)threads, BY_NAME, hooks);
    hooks[LOOP].slot = (void **)own_loop;
    return PyBool_FromLong(hooks[SGEMM].slot && hooks[DGEMM].slot);
}

PyObject *cg_hook_torch(PyObject *module, PyObject *arguments) {
    (void)module;
    int blas, loops, on_trial = false;
    if (!PyArg_ParseTuple(arguments, "pp|p", &blas, &loops, &on_trial))
        return NULL;
    cg_torch.on_trial = on_trial;
    cg_switch_hooks(BY_NAME, hooks, blas);
    cg_switch_hooks(1, &hooks[LOOP], loops);
    return PyBool_FromLong(hooks[LOOP].in_place);
}
