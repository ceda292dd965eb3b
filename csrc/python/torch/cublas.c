/* The functions that stand in for those of cuBLAS which torch calls.
 *
 * A kernel in torch's dispatcher would cost every product microseconds, which a program that keeps
 * the host busy would feel. Here one that stays with cuBLAS costs some tens of nanoseconds. The
 * numbers below are part of cuBLAS's binary interface. */
#include "python/torch/torch.h"

// clang-format off
enum { SGEMM, DGEMM, CGEMM, ZGEMM, SBATCH, DBATCH, CBATCH, ZBATCH, ANY, ANY_BATCH, LT, HOOKS };
static cg_hook hooks[HOOKS];

enum { MATH_KIND = 0xF, MATH_TF32 = 3, COMPUTE_32F = 68, COMPUTE_64F = 70, COMPUTE_TF32 = 77 };
enum { COMPUTE_TYPE = 0, POINTER_MODE = 2, FORM_A = 3, FORM_B = 4, EPILOGUE = 7, BIAS = 8, SM_COUNT = 15 };
enum { ELEMENT_TYPE, ORDER, ROWS, COLS, LEADING, MEMBERS, NEXT };
enum { WITH_RELU = 2, WITH_BIAS = 4, WITH_GELU = 32 };
// clang-format on

typedef int reader(const void *owner, int attribute, void *value, size_t size, size_t *written);
static int (*get_math_mode)(void *handle, int *mode);
static reader *get_of_product, *get_of_matrix;

static cg_type type_of(int code) {
    enum { REAL_32F = 0, REAL_64F = 1, REAL_16F = 2, REAL_16BF = 14 };
    switch (code) {
    case REAL_32F: return CG_F32;
    case REAL_64F: return CG_F64;
    case REAL_16F: return CG_F16;
    case REAL_16BF: return CG_BF16;
    default: return CG_TYPE_COUNT;
    }
}

/* The inputs' type, if we sum it as the program has asked cuBLAS to. */
static cg_type served_type(int a, int b, int out, int compute) {
    const cg_type type = type_of(a), out_type = type_of(out);
    const bool is_usual =
        type == CG_F64 ? compute == COMPUTE_64F : compute == COMPUTE_32F || compute == COMPUTE_TF32;
    return a == b && is_usual && (out == a || out_type == CG_F32) ? type : CG_TYPE_COUNT;
}

/* Any other kind of arithmetic is one that the program has chosen for its speed, as TF32 is. */
static cg_torch_rival rival_of(void *handle, cg_type type) {
    int mode = 0;
    get_math_mode(handle, &mode);
    mode &= MATH_KIND;
    const bool applies = mode != MATH_TF32 || type == CG_F32 || type == CG_C64;
    return mode && applies ? CG_BY_TF32 : CG_BY_CUBLAS;
}

/* The four kinds of call differ only in whether each matrix has a type, and a distance to the next.
 */
#define NOTHING(...)
#define AND(...) , __VA_ARGS__
#define PARAMETERS(TYPED, BATCHED)                                                                 \
    void *handle, cg_operand_form form_a, cg_operand_form form_b, int m, int n, int k,             \
        const void *alpha, const void *a TYPED(int type_a), int lda BATCHED(long long next_a),     \
        const void *b TYPED(int type_b), int ldb BATCHED(long long next_b), const void *beta,      \
        void *c TYPED(int type_c),                                                                 \
        int ldc BATCHED(long long next_c, int members) TYPED(int compute, int algorithm)
#define ARGUMENTS(TYPED, BATCHED)                                                                  \
    handle, form_a, form_b, m, n, k, alpha, a TYPED(type_a), lda BATCHED(next_a), b TYPED(type_b), \
        ldb BATCHED(next_b), beta, c TYPED(type_c),                                                \
        ldc BATCHED(next_c, members) TYPED(compute, algorithm)

#define ONE_MEMBER const int members = 1, next_a = 0, next_b = 0, next_c = 0

/* A hook's body, which reads the parameters above. */
#define SERVE(hook, TYPED, BATCHED, type, out_type)                                                \
    int (*original)(PARAMETERS(TYPED, BATCHED)) = hooks[hook].original, status = 0;                \
    CG_SERVE((double)members * m * n * k, status = original(ARGUMENTS(TYPED, BATCHED)),            \
             members > 1 ? "torch.bmm on CUDA" : "torch.mm on CUDA", type, out_type,               \
             rival_of(handle, type), members, m, n, k, {a, form_a, lda, next_a},                   \
             {b, form_b, ldb, next_b}, {c, CG_PLAIN_OPERAND, ldc, next_c}, alpha, beta,            \
             .bias = NULL);                                                                        \
    return status

#define DEFINE_HOOKS(letter, type)                                                                 \
    static int gemm_##letter(PARAMETERS(NOTHING, NOTHING)) {                                       \
        ONE_MEMBER;                                                                                \
        SERVE(letter##GEMM, NOTHING, NOTHING, type, type);                                         \
    }                                                                                              \
    static int batch_##letter(PARAMETERS(NOTHING, AND)) {                                          \
        SERVE(letter##BATCH, NOTHING, AND, type, type);                                            \
    }
DEFINE_HOOKS(S, CG_F32)
DEFINE_HOOKS(D, CG_F64)
DEFINE_HOOKS(C, CG_C64)
DEFINE_HOOKS(Z, CG_C128)

static int any_gemm(PARAMETERS(AND, NOTHING)) {
    ONE_MEMBER;
    SERVE(ANY, AND, NOTHING, served_type(type_a, type_b, type_c, compute), type_of(type_c));
}

static int any_batch(PARAMETERS(AND, AND)) {
    SERVE(ANY_BATCH, AND, AND, served_type(type_a, type_b, type_c, compute), type_of(type_c));
}

/* cuBLASLt, which torch calls for a product with a bias, keeps the sizes in descriptors. */

static int int_of(reader *get, const void *owner, int attribute) {
    int32_t value = -1;
    get(owner, attribute, &value, sizeof value, &(size_t){0});
    return value;
}

static ptrdiff_t long_of(reader *get, const void *owner, int attribute) {
    int64_t value = 0;
    get(owner, attribute, &value, sizeof value, &(size_t){0});
    return value;
}

static cg_torch_matrix described(const void *data, int form, const void *layout) {
    return (cg_torch_matrix){data, (cg_operand_form)form, long_of(get_of_matrix, layout, LEADING),
                             long_of(get_of_matrix, layout, NEXT)};
}

#define LT_PARAMETERS                                                                              \
    void *handle, const void *product, const void *alpha, const void *a, const void *layout_a,     \
        const void *b, const void *layout_b, const void *beta, const void *c,                      \
        const void *layout_c, void *d, const void *layout_d, const void *algorithm,                \
        void *workspace, size_t workspace_size, void *stream
#define LT_ARGUMENTS                                                                               \
    handle, product, alpha, a, layout_a, b, layout_b, beta, c, layout_c, d, layout_d, algorithm,   \
        workspace, workspace_size, stream

/* d = epilogue(alpha op(a) op(b) + beta c). We take only a beta of 0, so c does not matter. */
static int lt_matmul(LT_PARAMETERS) {
    const void *const layouts[] = {layout_a, layout_b, layout_d};
    const int members = int_of(get_of_matrix, layout_d, MEMBERS);
    const int epilogue = int_of(get_of_product, product, EPILOGUE), last = epilogue & ~WITH_BIAS;
    bool is_plain = (last <= WITH_RELU || last == WITH_GELU) &&
                    int_of(get_of_product, product, POINTER_MODE) == 0 &&
                    int_of(get_of_product, product, SM_COUNT) == 0;
    int types[3];
    for (int i = 0; i < 3; i++) {
        types[i] = int_of(get_of_matrix, layouts[i], ELEMENT_TYPE);
        is_plain &= types[i] == types[0] && int_of(get_of_matrix, layouts[i], ORDER) == 0 &&
                    int_of(get_of_matrix, layouts[i], MEMBERS) == members;
    }
    const int compute = int_of(get_of_product, product, COMPUTE_TYPE);
    const int form_a = int_of(get_of_product, product, FORM_A);
    const ptrdiff_t m = long_of(get_of_matrix, layout_d, ROWS),
                    n = long_of(get_of_matrix, layout_d, COLS),
                    k = long_of(get_of_matrix, layout_a, form_a == CG_PLAIN_OPERAND ? COLS : ROWS);
    int (*original)(LT_PARAMETERS) = hooks[LT].original, status = 0;
    CG_SERVE((double)members * (double)m * (double)n * (double)k, status = original(LT_ARGUMENTS),
             "torch.addmm on CUDA",
             is_plain ? served_type(types[0], types[1], types[2], compute) : CG_TYPE_COUNT,
             type_of(types[2]), compute == COMPUTE_TF32 ? CG_BY_TF32 : CG_BY_CUBLAS, members, m, n,
             k, described(a, form_a, layout_a),
             described(b, int_of(get_of_product, product, FORM_B), layout_b),
             described(d, CG_PLAIN_OPERAND, layout_d), alpha, beta,
             epilogue & WITH_BIAS ? (const void *)long_of(get_of_product, product, BIAS) : NULL,
             last == WITH_RELU   ? CG_RELU
             : last == WITH_GELU ? CG_GELU_TANH
                                 : CG_NO_ACTIVATION);
    return status;
}

// clang-format off
#define HOOK(symbol, body) {.name = symbol, .function = (void *)(body)}
#define LIST_HOOKS(letter) \
    [letter##GEMM] = HOOK("cublas" #letter "gemm_v2", gemm_##letter), \
    [letter##BATCH] = HOOK("cublas" #letter "gemmStridedBatched", batch_##letter)
static cg_hook hooks[HOOKS] = {
    LIST_HOOKS(S), LIST_HOOKS(D), LIST_HOOKS(C), LIST_HOOKS(Z),
    [ANY] = HOOK("cublasGemmEx", any_gemm),
    [ANY_BATCH] = HOOK("cublasGemmStridedBatchedEx", any_batch),
    [LT] = HOOK("cublasLtMatmul", lt_matmul)};
// clang-format on

PyObject *cg_find_cublas(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long long caller, math_mode, of_product, of_matrix;
    if (!PyArg_ParseTuple(arguments, "OKKKK", &cg_torch.on_cuda, &caller, &math_mode, &of_product,
                          &of_matrix))
        return NULL;
    Py_INCREF(cg_torch.on_cuda); /* for good */
    get_math_mode = (int (*)(void *, int *))math_mode;
    get_of_product = (reader *)of_product;
    get_of_matrix = (reader *)of_matrix;
    cg_find_slots((const void *)caller, HOOKS, hooks);
    return PyBool_FromLong(hooks[SGEMM].slot && hooks[ANY].slot && hooks[LT].slot);
}

PyObject *cg_hook_cublas(PyObject *module, PyObject *on) {
    (void)module;
    cg_switch_hooks(HOOKS, hooks, on == Py_True);
    return Py_NewRef(Py_None);
}
