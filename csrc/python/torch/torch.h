/* What the files that take torch's products on the CPU share.
 *
 * torch hands its products to a BLAS, or for other types to one loop of its own, and reaches both
 * through function pointers. The hooks replace those pointers. They lie below all of torch's
 * checks, its autograd and its compiler, and they also see the products inside its other operators.
 */
#ifndef CG_TORCH_H
#define CG_TORCH_H

#include "machine/features.h"
#include "python/accelerate/accelerate.h"
#include "runtime/openmp.h"

/* slots.c: for each name, finds the pointer through which the library that holds `address` calls
 * that function, or NULL. Each one that it finds can be written. */
void cg_find_slots(const void *address, int count, const char *const *names, void **slots[]);

/* Functions of the loaded torch, and the CPU. `parallel` is NULL if torch has no OpenMP. */
typedef struct {
    int (*threads)(void);
    bool (*in_parallel_region)(void);
    cg_openmp *parallel;
    cg_cpu_id cpu;
    bool on_trial; /* a product is then none of the program's, and stays out of its report */
} cg_torch_setting;
extern cg_torch_setting cg_torch;

/* c = alpha op(a) op(b) + beta c, in BLAS's terms: by columns, and with distances in elements. */
typedef enum { CG_PLAIN_OPERAND, CG_TRANSPOSED, CG_ADJOINT } cg_operand_form; /* as in torch */
typedef struct {
    const void *data;
    cg_operand_form form;
    ptrdiff_t leading, next; /* to the next column, and to the next member of a batch */
} cg_torch_matrix;

typedef struct {
    const char *name;
    cg_type type, out_type;
    bool by_blas; /* else torch would run its own loop */
    ptrdiff_t members, m, n, k;
    cg_torch_matrix a, b, c;
    const void *alpha, *beta; /* of the type that sums have */
} cg_torch_call;

/* product.c */

/* No product of fewer multiply-adds gains. Hooks check that first, so a small one pays nothing. */
enum { CG_LEAST_TORCH_WORK = 1 << 11 };

CG_INLINE bool cg_may_gain(double work) {
    return cg_accelerating.active && (work >= CG_LEAST_TORCH_WORK || !cg_accelerating.screens);
}

/* Computes the call and returns true; or returns false, and torch has to. Either way, cg_note_torch
 * follows, with the time that this gave. */
typedef struct {
    cg_verdict verdict;
    double start;
} cg_torch_outcome;
cg_torch_outcome cg_try_for_torch(const cg_torch_call *call);
void cg_note_torch(const cg_torch_call *call, cg_torch_outcome outcome);

#endif
