/* The functions that stand in for those which torch calls, and the switch that puts them there. */
#include "python/torch/torch.h"

#include "python/torch/team.h"

// clang-format off
enum {
    SGEMM, DGEMM, CGEMM, ZGEMM, SGEMV, DGEMV, SBATCH, DBATCH, CBATCH, ZBATCH, BF16_TO_F32, F16_TO_F32,
    LOOP, HOOKS
};
enum { BY_NAME = LOOP }; /* those before it are found by their names */
static const char *const names[BY_NAME] = {
    "sgemm_", "dgemm_", "cgemm_", "zgemm_", "sgemv_", "dgemv_",
    "cblas_sgemm_batch", "cblas_dgemm_batch", "cblas_cgemm_batch", "cblas_zgemm_batch",
    "cblas_gemm_bf16bf16f32", "cblas_gemm_f16f16f32"};
// clang-format on

static void *originals[HOOKS];

/* Lets the kernels try a call, which is only read if it may gain, and else runs `original_call`. */
#define SERVE(work, original_call, ...)                                                            \
    do {                                                                                           \
        if (!cg_may_gain(work)) {                                                                  \
            original_call;                                                                         \
            break;                                                                                 \
        }                                                                                          \
        const cg_torch_call call = {__VA_ARGS__};                                                  \
        const cg_torch_outcome outcome = cg_try_for_torch(&call);                                  \
        if (outcome.verdict != CG_TAKEN)                                                           \
            original_call;                                                                         \
        cg_note_torch(&call, outcome);                                                             \
    } while (0)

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
    SERVE((double)*m * *n * *k, ((void (*)(GEMM_PARAMETERS))originals[hook])(GEMM_ARGUMENTS),
          "torch.mm", type, type, true, 1, *m, *n, *k, {a, form_of(*form_a), *lda, 0},
          {b, form_of(*form_b), *ldb, 0}, {c, CG_PLAIN_OPERAND, *ldc, 0}, alpha, beta);
}

#define GEMV_PARAMETERS                                                                            \
    const char *form, const int *m, const int *n, const void *alpha, const void *a,                \
        const int *lda, const void *x, const int *step_x, const void *beta, void *y,               \
        const int *step_y
#define GEMV_ARGUMENTS form, m, n, alpha, a, lda, x, step_x, beta, y, step_y

/* As y' = x' op(a)', in which the vectors are rows, and their steps the distances of columns. */
CG_INLINE void gemv(int hook, cg_type type, GEMV_PARAMETERS) {
    const bool plain = form_of(*form) == CG_PLAIN_OPERAND, forward = *step_x > 0 && *step_y > 0;
    SERVE((double)*m * *n, ((void (*)(GEMV_PARAMETERS))originals[hook])(GEMV_ARGUMENTS), "torch.mv",
          forward ? type : CG_TYPE_COUNT, type, true, 1, 1, plain ? *m : *n, plain ? *n : *m,
          {x, CG_PLAIN_OPERAND, *step_x, 0}, {a, plain ? CG_TRANSPOSED : CG_PLAIN_OPERAND, *lda, 0},
          {y, CG_PLAIN_OPERAND, *step_y, 0}, alpha, beta);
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
        ((void (*)(BATCH_PARAMETERS))originals[hook])(BATCH_ARGUMENTS);
        return;
    }
    SERVE((double)count * *m * *n * *k,
          ((void (*)(BATCH_PARAMETERS))originals[hook])(BATCH_ARGUMENTS), "torch.bmm",
          lie_evenly(a, count) && lie_evenly(b, count) && lie_evenly(c, count) ? type
                                                                               : CG_TYPE_COUNT,
          type, true, count, *m, *n, *k, listed(a, count, type, *form_a, *lda),
          listed(b, count, type, *form_b, *ldb), listed(c, count, type, CBLAS_PLAIN, *ldc), alpha,
          beta);
}

/* MKL's products of a half type with a float32 result, which attention uses. */
#define WIDENING_PARAMETERS                                                                        \
    int layout, int form_a, int form_b, int m, int n, int k, float alpha, const void *a, int lda,  \
        const void *b, int ldb, float beta, float *c, int ldc
#define WIDENING_ARGUMENTS layout, form_a, form_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc

CG_INLINE void widening(int hook, cg_type type, WIDENING_PARAMETERS) {
    SERVE((double)m * n * k, ((void (*)(WIDENING_PARAMETERS))originals[hook])(WIDENING_ARGUMENTS),
          "torch.mm", layout == CBLAS_BY_COLUMNS ? type : CG_TYPE_COUNT, CG_F32, true, 1, m, n, k,
          {a, (cg_operand_form)(form_a - CBLAS_PLAIN), lda, 0},
          {b, (cg_operand_form)(form_b - CBLAS_PLAIN), ldb, 0}, {c, CG_PLAIN_OPERAND, ldc, 0},
          &alpha, &beta);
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
    SERVE((double)m * (double)n * (double)k,
          ((void (*)(LOOP_PARAMETERS))originals[LOOP])(LOOP_ARGUMENTS), "torch.mm", type, type,
          false, 1, m, n, k, {a, form_a, lda, 0}, {b, form_b, ldb, 0},
          {c, CG_PLAIN_OPERAND, ldc, 0}, &factors[0], &factors[1]);
}

// clang-format off
#define FOR_EACH_HOOK(X) \
    X(SGEMM, gemm, GEMM, F32) X(DGEMM, gemm, GEMM, F64) X(CGEMM, gemm, GEMM, C64) \
    X(ZGEMM, gemm, GEMM, C128) X(SGEMV, gemv, GEMV, F32) X(DGEMV, gemv, GEMV, F64) \
    X(SBATCH, batch, BATCH, F32) X(DBATCH, batch, BATCH, F64) X(CBATCH, batch, BATCH, C64) \
    X(ZBATCH, batch, BATCH, C128) X(BF16_TO_F32, widening, WIDENING, BF16) \
    X(F16_TO_F32, widening, WIDENING, F16)
#define DEFINE_HOOK(hook, function, kind, type) \
    static void hook_##hook(kind##_PARAMETERS) { function(hook, CG_##type, kind##_ARGUMENTS); }
#define LIST_HOOK(hook, function, kind, type) [hook] = (void *)hook_##hook,
FOR_EACH_HOOK(DEFINE_HOOK)
static void *const hooks[HOOKS] = {[LOOP] = (void *)loop, FOR_EACH_HOOK(LIST_HOOK)};
// clang-format on

static void **slots[HOOKS];

PyObject *cg_find_torch(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long long threads, in_region, own_loop;
    if (!PyArg_ParseTuple(arguments, "KKK", &threads, &in_region, &own_loop))
        return NULL;
    cg_torch = (cg_torch_setting){(int (*)(void))threads, (bool (*)(void))in_region,
                                  cg_openmp_of((const void *)threads), cg_identify_cpu(), false};
    cg_find_slots((const void *)threads, BY_NAME, names, slots);
    slots[LOOP] = (void **)own_loop;
    return PyBool_FromLong(slots[SGEMM] && slots[DGEMM]);
}

/* Where another's hook has come on top, ours stays under it and passes every call on. */
PyObject *cg_hook_torch(PyObject *module, PyObject *arguments) {
    (void)module;
    static bool hooked[HOOKS];
    int blas, loops, on_trial = false;
    if (!PyArg_ParseTuple(arguments, "pp|p", &blas, &loops, &on_trial))
        return NULL;
    cg_torch.on_trial = on_trial;
    for (int i = 0; i < HOOKS; i++) {
        const bool on = i < BY_NAME ? blas : loops;
        if (!slots[i] || !*slots[i] || on == hooked[i] || (!on && *slots[i] != hooks[i]))
            continue;
        if (on)
            originals[i] = *slots[i];
        __atomic_store_n(slots[i], on ? hooks[i] : originals[i], __ATOMIC_RELEASE);
        hooked[i] = on;
    }
    return PyBool_FromLong(hooked[LOOP]);
}
