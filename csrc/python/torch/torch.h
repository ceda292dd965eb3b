/* What the files that take torch's products share.
 *
 * torch hands its products to a BLAS, to cuBLAS, or for other types to one loop of its own, and
 * reaches each through function pointers. The hooks replace those pointers. They lie below all of
 * torch's checks, its autograd and its compiler, and they also see the products inside its other
 * operators.
 */
#ifndef CG_TORCH_H
#define CG_TORCH_H

#include "python/accelerate/accelerate.h"
#include "runtime/openmp.h"
#include "system/libraries.h"

/* Functions of the loaded torch. `parallel` is NULL if torch has no OpenMP. */
typedef struct {
    int (*threads)(void);
    bool (*in_parallel_region)(void);
    cg_openmp *parallel;
    PyObject *on_cuda; /* `multiply`, of _torch_cuda.py */
    bool on_trial;     /* a product is then taken whatever it gains, and stays out of the report */
} cg_torch_setting;
extern cg_torch_setting cg_torch;

/* c = alpha op(a) op(b) + beta c, in BLAS's terms: by columns, and with distances in elements. */
typedef enum { CG_PLAIN_OPERAND, CG_TRANSPOSED, CG_ADJOINT } cg_operand_form; /* as in torch */
typedef struct {
    const void *data;
    cg_operand_form form;
    ptrdiff_t leading, next; /* to the next column, and to the next member of a batch */
} cg_torch_matrix;

/* How torch would compute a product. The last is float32 that the program lets cuBLAS round. */
typedef enum { CG_BY_LOOP, CG_BY_BLAS, CG_BY_CUBLAS, CG_BY_TF32 } cg_torch_rival;

typedef struct {
    const char *name;
    cg_type type, out_type; /* the first is CG_TYPE_COUNT if we cannot serve the call */
    cg_torch_rival rival;
    ptrdiff_t members, m, n, k;
    cg_torch_matrix a, b, c;
    const void *alpha, *beta; /* of the type that sums have */
    const void *bias;         /* NULL, or one value of c's type for each of its rows */
    cg_activation activation;
} cg_torch_call;

CG_INLINE bool cg_is_on_cuda(const cg_torch_call *call) {
    return call->rival >= CG_BY_CUBLAS;
}

/* cublas_choice.c */
cg_verdict cg_verdict_on_cublas(const cg_torch_call *call);

/* product.c */

/* Computes the call; or gives another verdict than CG_TAKEN, and torch has to. Either way,
 * cg_note_torch follows. */
typedef struct {
    cg_verdict verdict;
    double start;
} cg_torch_outcome;
cg_torch_outcome cg_try_for_torch(const cg_torch_call *call);
void cg_note_torch(const cg_torch_call *call, cg_torch_outcome outcome);

/* A hook's body. It lets the kernels try a call, which is only read if it may gain, and else runs
 * `original_call`. */
#define CG_SERVE(work, original_call, ...)                                                         \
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

#endif
