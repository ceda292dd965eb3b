/* What the files behind `cachegemm.accelerate` share.
 *
 * They put hooks into numpy's tables of C functions: the loops of its ufuncs, the method tables
 * that hold dot, inner and einsum, and the pointers by which Python enters its functions. A hook
 * runs the product, or calls the function that it replaced. No Python object is replaced, since
 * overrides compare numpy's functions by identity. */
#ifndef CG_ACCELERATE_H
#define CG_ACCELERATE_H

#define NO_IMPORT_ARRAY
#include "python/accelerate/entries.h"
#include "system/threads.h"

/* Who runs a product, and why. The report has words for these, in this order. */
typedef enum {
    CG_TAKEN,
    CG_LEFT_AS_FAST,
    CG_LEFT_TO_BLAS, /* which is unknown, or whose workers would compete with ours */
    CG_LEFT_UNSERVED,
} cg_verdict;

/* hooks.c: what Python has asked for. Loops read it without the GIL, a field at a time. */
typedef struct {
    _Atomic bool active;
    _Atomic cg_mode mode;
    _Atomic bool everything; /* take products that gain nothing, too */
    _Atomic bool tallying;
    _Atomic bool screens; /* neither of the last two, so hooks may pass on small products unseen */
    _Atomic bool weighs_all; /* a ledger is open, so no decision is remembered or skipped */
    _Atomic bool blas_rests; /* its idle workers leave the cores alone */
    int (*_Atomic blas_threads)(void); /* NULL if unknown */
    const cg_machine *_Atomic machine;
    PyObject *einsum, *read_labels; /* `as_one_loop` and `numbered`, of cachegemm._ops.einsum */
    PyObject *heeds_underflow;      /* of _hooks.py */
} cg_acceleration;
extern cg_acceleration cg_accelerating;

/* ufunc_loops.c */
/* Counts a product of two arrays of these type numbers, with its stack as one axis. */
void cg_tally_product(const char *function, const cg_problem *p, const int numbers[2],
                      cg_verdict verdict, double seconds);

/* dispatch.c: numpy is only reporting a product's errors. */
extern _Thread_local bool cg_is_replaying;

/* matmul.c and tensordot.c. a and b are plain arrays, and the third value may be NULL. They return
 * an array, and the floating-point errors; or NULL, with no exception set to leave the call to
 * numpy. */
PyObject *cg_try_matmul(PyObject *a, PyObject *b, PyObject *out, int *flags);
PyObject *cg_try_tensordot(PyObject *a, PyObject *b, PyObject *axes, int *flags);

/* dots.c and einsum.c: each hook, with the place where it looks for the function it replaced. */
typedef PyObject *(*cg_fast_call)(PyObject *, PyObject *const *, Py_ssize_t, PyObject *);
typedef struct {
    const char *name;
    bool of_array; /* a method of ndarray, and not a function of the module */
    int flags;
    void (*hook)(void), (*original)(void);
    PyObject *owner; /* the module or the type, once it has been hooked */
} cg_method;
extern cg_method cg_dot, cg_array_dot, cg_inner, cg_vdot, cg_einsum, cg_einsum_of_tuple;

/* choice.c: whether the kernels are clearly faster than another library. */

/* Who would compute a product, and how. */
typedef enum {
    CG_BY_UFUNC,      /* numpy's matmul, from its entry on */
    CG_BY_UFUNC_LOOP, /* the loop of that ufunc or of its kin, once numpy has set it up */
    CG_BY_DOT,        /* numpy's dot, on matrices or vectors */
    CG_BY_ELEMENTS,   /* the same beyond two axes, where it sums each element by itself */
    CG_BY_OPENBLAS,   /* its gemm or syrk, called directly */
    CG_BY_OPENBLAS_GEMV,
    CG_BY_MKL,        /* called by torch */
    CG_BY_TORCH_LOOP, /* on a and b by rows; in the next three, b, a or both are by columns */
    CG_BY_TORCH_DOTS,
    CG_BY_TORCH_TRANSPOSING_A,
    CG_BY_TORCH_TRANSPOSING_BOTH,
} cg_rival;

/* Takes the problem as cg_gemm would, with its threads set; out needs no data. It needs no GIL. */
cg_verdict cg_verdict_on(const cg_problem *p, cg_rival rival);

/* Below a library's own set-up, no product of fewer multiply-adds gains enough to show. The hooks
 * there check that first, so a small one pays nothing. */
enum { CG_LEAST_WORK = 1 << 9 };

CG_INLINE double cg_terms_in(const cg_problem *p) {
    return (double)cg_count_members(p) * (double)p->m * (double)p->n * (double)p->k;
}

CG_INLINE bool cg_may_gain(double work) {
    return cg_accelerating.active && (work >= CG_LEAST_WORK || !cg_accelerating.screens);
}

/* A caller that has switched to flush-to-zero, or to another rounding, gets that from its library.
 */
CG_INLINE bool cg_is_special_float_mode(cg_type type) {
    return !cg_is_integer(type) && cg_float_mode() != CG_DEFAULT_FLOAT_MODE;
}

/* product.c */

/* The type number in which numpy multiplies these arrays, or NPY_NOTYPE if the kernels lack one. */
int cg_common_number(PyArrayObject *const *arrays, int count);
/* numpy's dot takes an operand of one element for a factor. If that is zero it does not read the
 * other, whose infinities and NaNs then give zeros. */
bool cg_is_lone_zero(PyArrayObject *array);

CG_INLINE const cg_machine *cg_machine_in_force(void) {
    const cg_machine *machine = cg_defaults.machine;
    return machine ? machine : cg_accelerating.machine;
}

/* False means no memory, and that out is untouched; that never happens if bits are promised. */
bool cg_gemm_in_place_of_library(const cg_problem *p, const cg_machine *machine);
int cg_threads_for_numpy(void);
/* Completes out = a b, given the sizes, the stack, and the strides and types of the three. */
void cg_set_options_for_numpy(cg_problem *p, cg_mode mode);
/* Computes that. It needs no GIL, and like numpy's own products it lets signals wait. It raises the
 * floating-point flags that the product's own terms call for. False means no memory, as above. */
bool cg_multiply_for_numpy(const cg_problem *p);
/* The same for a caller with the GIL, who gets those flags. False means that numpy has to compute
 * it, for want of memory or for the sake of its NaNs. `arranged` is the same product in a form that
 * is faster to compute, or NULL. */
bool cg_multiply_with_gil(const cg_problem *p, const cg_problem *arranged, int *flags);

/* float_errors.c: FE_OVERFLOW and FE_INVALID, as far as the finished product shows them. */
int cg_errors_in_result(const cg_problem *p);
bool cg_is_result_finite(const cg_problem *p);
/* Whether numpy would say anything of these flags, as far as that is quickly told. It needs the
 * GIL. */
bool cg_is_worth_reporting(int flags);
/* Returns a tuple of two diagonal matrices, whose product raises these flags in numpy. */
PyObject *cg_operands_raising(int flags, int number);

/* tally.c: counts calls and seconds for the report. It needs the GIL, and runs no Python code, in
 * which a signal handler could raise an exception that a loop has no way to pass on. */
/* `operands` is a tuple of (shape, dtype), whose reference this takes over. */
void cg_tally(const char *function, PyObject *operands, cg_verdict verdict, double seconds);
/* This one may run Python code, to describe a value such as a DataFrame. */
void cg_tally_arrays(const char *function, PyObject *const *values, Py_ssize_t count,
                     cg_verdict verdict, double seconds);
/* This one takes the GIL itself, and skips the threads that Python does not know. It knows those
 * of Cython's parallel loops, which `needs_line` skips too. */
typedef struct {
    ptrdiff_t members, m, n, k;
} cg_sizes;
void cg_tally_sizes(const char *function, cg_sizes sizes, cg_type type, cg_verdict verdict,
                    double seconds, bool needs_line);
/* Clears an exception that has no way out, such as Ctrl-C's, for Python to raise a little later. */
void cg_postpone_exception(void);

#endif
