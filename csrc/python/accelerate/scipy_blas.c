/* The hooks for gemm, gemv, syrk and herk, where scipy's modules call those in their BLAS.
 *
 * They may run on any thread, and without the GIL, as in scikit-learn's OpenMP loops. A call that
 * is at fault goes on to the BLAS, which has the words for it. */
#include "python/accelerate/accelerate.h"

#include "core/blas_call.h"
#include "core/overlap.h"
#include "python/accelerate/entries.h"
#include "system/libraries.h"

// clang-format off
#define FOR_EACH_ROUTINE(X, module) \
    X(module, sgemm, GEMM, F32) X(module, dgemm, GEMM, F64) \
    X(module, cgemm, GEMM, C64) X(module, zgemm, GEMM, C128) \
    X(module, sgemv, GEMV, F32) X(module, dgemv, GEMV, F64) \
    X(module, cgemv, GEMV, C64) X(module, zgemv, GEMV, C128) \
    X(module, ssyrk, SYRK, F32) X(module, dsyrk, SYRK, F64) \
    X(module, csyrk, SYRK, C64) X(module, zsyrk, SYRK, C128) \
    X(module, cherk, HERK, C64) X(module, zherk, HERK, C128)
/* Each of _scipy_blas.MODULES has hooks of its own. */
#define FOR_EACH_HOOK(X) FOR_EACH_ROUTINE(X, 0) FOR_EACH_ROUTINE(X, 1) FOR_EACH_ROUTINE(X, 2)
#define NUMBER(module, routine, kind, type) AT_##routine,
enum { FOR_EACH_ROUTINE(NUMBER, 0) ROUTINES };
enum { MODULES = 3 };
// clang-format on

/* The names have this prefix in scipy's wheels. A BLAS with 64-bit integers has yet other names. */
#define PREFIX "scipy_"

/* On fewer multiply-adds, even a look at the call would cost more than the kernels can gain. */
enum { LEAST_WORK = 1 << 9, LEAST_VECTOR_WORK = 1 << 12 };

static cg_hook hooks[MODULES][ROUTINES];
static int (*_Atomic blas_threads)(void); /* of scipy's own copy of OpenBLAS; NULL if unknown */
static _Atomic bool is_openblas;

static cg_verdict verdict_on(const cg_problem *p, bool gemv) {
    if (!is_openblas && !cg_accelerating.everything)
        return CG_LEFT_TO_BLAS;
    return cg_verdict_on(p, gemv ? CG_BY_OPENBLAS_GEMV : CG_BY_OPENBLAS);
}

CG_INLINE bool overlaps_out(const cg_problem *p, const cg_matrix *x, ptrdiff_t rows,
                            ptrdiff_t cols) {
    const ptrdiff_t size = cg_size_of(p->sum), sizes[][2] = {{p->m, p->n}, {rows, cols}};
    const ptrdiff_t strides[][2] = {{p->out.row_stride, p->out.col_stride},
                                    {x->row_stride, x->col_stride}};
    const cg_strided out = {p->out.data, size, 2, sizes[0], strides[0]};
    const cg_strided factor = {x->data, size, 2, sizes[1], strides[1]};
    return cg_spans_meet(cg_span_of(out), cg_span_of(factor)) && cg_overlap(out, factor);
}

/* Points x at a copy of itself, and returns that for the caller to free. */
static void *set_apart(cg_matrix *x, ptrdiff_t rows, ptrdiff_t cols) {
    const ptrdiff_t size = cg_size_of(x->type);
    char *copy = malloc((size_t)(rows * cols * size));
    for (ptrdiff_t i = 0; copy && i < rows * cols; i++)
        memcpy(copy + i * size, x->data + i / cols * x->row_stride + i % cols * x->col_stride,
               (size_t)size);
    x->data = copy;
    x->row_stride = cols * size;
    x->col_stride = size;
    return copy;
}

static int raise_memory_error(void *unused) {
    (void)unused;
    PyErr_SetString(PyExc_MemoryError, "no memory for a product whose result overlaps a factor");
    return -1;
}

/* BLAS forbids a result that overlaps a factor, but does not check, so a program may count on what
 * its BLAS makes of one. Where bits are promised, they are those of copies. */
static bool multiply(cg_problem *p) {
    const cg_machine *machine = cg_machine_in_force();
    if (!overlaps_out(p, &p->a, p->m, p->k) && !overlaps_out(p, &p->b, p->k, p->n))
        return cg_gemm_in_place_of_library(p, machine);
    if (!cg_promises_bits(p->mode))
        return false;
    void *a = set_apart(&p->a, p->m, p->k), *b = set_apart(&p->b, p->k, p->n);
    if (a && b)
        cg_gemm_in_place_of_library(p, machine);
    else
        Py_AddPendingCall(raise_memory_error, NULL);
    free(a);
    free(b);
    return true;
}

static cg_verdict try_call(const cg_blas_call *call) {
    const bool gemv = call->entry.routine == CG_GEMV;
    /* With a factor of 0 there is no product, and each BLAS has its own rules for what is left. */
    if ((gemv ? cg_check_gemv(call) : cg_check_gemm(call)) || !call->m || !call->n ||
        (!gemv && !call->k) || cg_equals(call->entry.type, call->alpha, 0))
        return CG_LEFT_UNSERVED;
    cg_problem p;
    if (gemv)
        cg_set_gemv_problem(&p, call);
    else
        cg_set_gemm_problem(&p, call);
    int (*const own_limit)(void) = blas_threads;
    p.threads = cg_threads_for_numpy();
    p.threads = own_limit ? (int)cg_clamp(own_limit(), 1, p.threads) : p.threads;
    p.mode = cg_accelerating.mode;
    const cg_verdict verdict = verdict_on(&p, gemv);
    if (verdict != CG_TAKEN)
        return verdict;
    const uint64_t float_mode = cg_use_default_float_mode();
    const bool done = multiply(&p);
    cg_restore_float_mode(float_mode);
    if (done && call->entry.routine == CG_HERK)
        cg_make_diagonal_real(&p);
    return done ? CG_TAKEN : CG_LEFT_UNSERVED;
}

static void tally(const char *name, const cg_blas_call *call, cg_verdict verdict, double seconds) {
    const bool gemv = call->entry.routine == CG_GEMV, turned = cg_transposes(call->trans_a);
    const cg_sizes sizes =
        gemv ? (cg_sizes){1, turned ? call->n : call->m, 1, turned ? call->m : call->n}
             : (cg_sizes){1, call->m, call->n, call->k};
    cg_tally_sizes(name, sizes, call->entry.type, verdict, seconds, true);
}

/* Each kind of routine has Fortran's parameters, and a function that reads them. */

#define GEMM_PARAMETERS                                                                            \
    const char *trans_a, const char *trans_b, const int *m, const int *n, const int *k,            \
        const void *alpha, const void *a, const int *lda, const void *b, const int *ldb,           \
        const void *beta, void *c, const int *ldc
#define GEMM_ARGUMENTS trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc
#define GEMM_IS_TINY ((double)*m * *n * *k < LEAST_WORK)

#define GEMV_PARAMETERS                                                                            \
    const char *trans, const int *m, const int *n, const void *alpha, const void *a,               \
        const int *lda, const void *x, const int *step_x, const void *beta, void *y,               \
        const int *step_y
#define GEMV_ARGUMENTS trans, m, n, alpha, a, lda, x, step_x, beta, y, step_y
#define GEMV_IS_TINY ((double)*m * *n < LEAST_VECTOR_WORK)

#define SYRK_PARAMETERS                                                                            \
    const char *uplo, const char *trans, const int *n, const int *k, const void *alpha,            \
        const void *a, const int *lda, const void *beta, void *c, const int *ldc
#define SYRK_ARGUMENTS uplo, trans, n, k, alpha, a, lda, beta, c, ldc
#define SYRK_IS_TINY ((double)*n * *n * *k < LEAST_WORK)

#define HERK_PARAMETERS SYRK_PARAMETERS
#define HERK_ARGUMENTS SYRK_ARGUMENTS
#define HERK_IS_TINY SYRK_IS_TINY

/* Lets the kernels try a call, or else makes it in the BLAS. */
#define SERVE(kind, call)                                                                          \
    do {                                                                                           \
        const bool tallying = cg_accelerating.tallying;                                            \
        const double start = tallying ? cg_seconds() : 0;                                          \
        const bool passes = kind##_IS_TINY && !cg_accelerating.everything;                         \
        const cg_verdict verdict = passes ? CG_LEFT_AS_FAST : try_call(call);                      \
        if (verdict != CG_TAKEN)                                                                   \
            ((void (*)(kind##_PARAMETERS))original)(kind##_ARGUMENTS);                             \
        if (tallying)                                                                              \
            tally(name, call, verdict, cg_seconds() - start);                                      \
    } while (0)

CG_NOINLINE void serve_GEMM(const char *name, cg_entry entry, void *original, GEMM_PARAMETERS) {
    const cg_blas_call call = cg_fortran_gemm(entry, GEMM_ARGUMENTS);
    SERVE(GEMM, &call);
}

CG_NOINLINE void serve_GEMV(const char *name, cg_entry entry, void *original, GEMV_PARAMETERS) {
    const cg_blas_call call = cg_fortran_gemv(entry, GEMV_ARGUMENTS);
    SERVE(GEMV, &call);
}

CG_NOINLINE void serve_SYRK(const char *name, cg_entry entry, void *original, SYRK_PARAMETERS) {
    cg_blas_call call = cg_fortran_syrk(entry, SYRK_ARGUMENTS);
    cg_complete_syrk(&call);
    SERVE(SYRK, &call);
}

/* Its two scalars are real. */
CG_NOINLINE void serve_HERK(const char *name, cg_entry entry, void *original, HERK_PARAMETERS) {
    double scalars[2][2] = {{0}};
    memcpy(scalars[0], alpha, (size_t)cg_size_of(entry.type) / 2);
    memcpy(scalars[1], beta, (size_t)cg_size_of(entry.type) / 2);
    cg_blas_call call =
        cg_fortran_syrk(entry, uplo, trans, n, k, scalars[0], a, lda, scalars[1], c, ldc);
    cg_complete_syrk(&call);
    SERVE(HERK, &call);
}

// clang-format off
#define DEFINE_HOOK(module, routine, kind, type) \
    static void hook_##module##_##routine(kind##_PARAMETERS) { \
        void *original = hooks[module][AT_##routine].original; \
        if (!cg_accelerating.active || (kind##_IS_TINY && cg_accelerating.screens)) \
            ((void (*)(kind##_PARAMETERS))original)(kind##_ARGUMENTS); \
        else \
            serve_##kind("scipy." #routine, (cg_entry){CG_##kind, CG_##type, false}, original, \
                         kind##_ARGUMENTS); \
    }
#define LIST_HOOK(module, routine, kind, type) \
    [module][AT_##routine] = {.name = PREFIX #routine "_", .function = (void *)hook_##module##_##routine},
FOR_EACH_HOOK(DEFINE_HOOK)
static cg_hook hooks[MODULES][ROUTINES] = {FOR_EACH_HOOK(LIST_HOOK)};
// clang-format on

/* After sys.setdlopenflags(RTLD_LAZY), a slot leads to code that would fill it in, over the hook.
 */
static void bind_now(cg_hook *hook, const void *address) {
    if (!hook->slot || !cg_in_same_library(*hook->slot, address))
        return;
    void *library = cg_library_at(address), *function = cg_global_symbol(hook->name);
    function = function || !library ? function : cg_symbol(library, hook->name);
    *hook->slot = function ? function : *hook->slot;
    if (library)
        cg_close_library(library);
}

PyObject *cg_find_scipys_blas(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned int index;
    unsigned long long address;
    if (!PyArg_ParseTuple(arguments, "IK", &index, &address))
        return NULL;
    cg_hook *own = hooks[index % MODULES], plain[ROUTINES];
    for (int i = 0; i < ROUTINES; i++)
        plain[i] = (cg_hook){.name = own[i].name + strlen(PREFIX)};
    cg_find_slots((const void *)address, ROUTINES, own);
    cg_find_slots((const void *)address, ROUTINES, plain);
    int found = 0;
    for (int i = 0; i < ROUTINES; i++) {
        bind_now(own[i].slot ? &own[i] : &plain[i], (const void *)address);
        own[i].slot = own[i].slot ? own[i].slot : plain[i].slot;
        found += own[i].slot != NULL;
    }
    return PyBool_FromLong(found == ROUTINES);
}

PyObject *cg_hook_scipys_blas(PyObject *module, PyObject *arguments) {
    (void)module;
    int on, known;
    unsigned long long threads;
    if (!PyArg_ParseTuple(arguments, "ppK", &on, &known, &threads))
        return NULL;
    is_openblas = known;
    blas_threads = (int (*)(void))threads;
    for (int i = 0; i < MODULES; i++)
        cg_switch_hooks(ROUTINES, hooks[i], on);
    return Py_NewRef(Py_None);
}
