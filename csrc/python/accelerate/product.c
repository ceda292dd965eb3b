/* Runs a product in numpy's place. */
#include "python/accelerate/accelerate.h"

#include <fenv.h>

#include "drivers/drivers.h"
#include "include/cachegemm.h"
#include "python/einsum/network.h"

/* Promotion is not associative: int16 with uint16 needs float64 beside a float32, and neither does
 * alone. So numpy has to see all of the types at once. */
CG_NOINLINE int promote_together(PyArrayObject *const *arrays, int count) {
    PyArray_Descr *types[CG_MOST_OPERANDS];
    for (int i = 0; i < count; i++)
        types[i] = PyArray_DESCR(arrays[i]);
    PyArray_Descr *common = PyArray_ResultType(0, NULL, count, types);
    const int number = common ? common->type_num : NPY_NOTYPE;
    Py_XDECREF((PyObject *)common);
    return number;
}

int cg_common_number(PyArrayObject *const *arrays, int count) {
    int number = NPY_NOTYPE, changes = 0;
    for (int i = 0; i < count; i++) {
        const int own = PyArray_TYPE(arrays[i]);
        if (cg_type_of(own) == CG_TYPE_COUNT)
            return NPY_NOTYPE;
        changes += i && own != number;
        number = !i || own == number ? own : PyArray_ObjectType((PyObject *)arrays[i], number);
    }
    return changes > 1 ? promote_together(arrays, count) : number;
}

bool cg_is_lone_zero(PyArrayObject *array) {
    return PyArray_SIZE(array) == 1 && PyArray_CountNonzero(array) == 0;
}

/* A program that has limited its BLAS, perhaps through a variable that we do not read, means us. */
int cg_threads_for_numpy(void) {
    int (*const blas_threads)(void) = cg_accelerating.blas_threads;
    const int own = cachegemm_get_num_threads();
    return blas_threads ? (int)cg_clamp(blas_threads(), 1, own) : own;
}

/* The flags are only a hint: the zeros that pad a tile raise "invalid" when they meet an infinity,
 * and the planner computes with floats too. */
enum { DOUBTFUL_FLAGS = FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO };

CG_INLINE int settle_flags(const cg_problem *p, int before) {
    const int hint = fetestexcept(FE_ALL_EXCEPT) & ~before,
              underflow = cg_is_integer(p->sum) ? 0 : hint & FE_UNDERFLOW;
    if (!(hint & DOUBTFUL_FLAGS))
        return underflow;
    const int found =
        cg_is_integer(p->out.type) || cg_is_result_finite(p) ? 0 : cg_errors_in_result(p);
    const int raised = fetestexcept(DOUBTFUL_FLAGS) & ~before;
    if (raised & ~found)
        feclearexcept(raised & ~found);
    if (found & ~raised)
        feraiseexcept(found & ~raised);
    return found | underflow;
}

bool cg_gemm_in_place_of_library(const cg_problem *p, const cg_machine *machine) {
    if (cg_counted_gemm(p, machine) == CG_OK)
        return true;
    if (cg_promises_bits(p->mode)) /* the library would give other bits */
        cg_run_in_reserve(p, machine);
    return cg_promises_bits(p->mode);
}

void cg_set_options_for_numpy(cg_problem *p, cg_mode mode) {
    static const double zero[2];
    const cg_type type = p->out.type;
    p->sum = p->scale = p->alpha.type =
        cg_is_full_float(type) ? type : cg_choose_types(type, type, type).sum;
    p->alpha.data = (char *)cg_one(p->scale);
    p->beta = zero;
    p->mode = mode;
    p->threads = cg_threads_for_numpy();
}

/* Returns the product's own flags, or -1 for want of memory. */
CG_INLINE int multiply(const cg_problem *p, const cg_problem *arranged, int before) {
    const uint64_t float_mode = cg_use_default_float_mode();
    const cg_machine *machine = cg_machine_in_force();
    const bool done = (arranged && cg_counted_gemm(arranged, machine) == CG_OK) ||
                      cg_gemm_in_place_of_library(p, machine);
    const int flags = done ? settle_flags(p, before) : -1;
    cg_restore_float_mode(float_mode);
    return flags;
}

bool cg_multiply_for_numpy(const cg_problem *p) {
    return multiply(p, NULL, fetestexcept(FE_ALL_EXCEPT)) >= 0;
}

bool cg_multiply_with_gil(const cg_problem *p, const cg_problem *arranged, int *flags) {
    PyThreadState *thread = cg_terms_in(p) > CG_KEEP_GIL_WORK ? PyEval_SaveThread() : NULL;
    if (fetestexcept(DOUBTFUL_FLAGS | FE_UNDERFLOW))
        feclearexcept(DOUBTFUL_FLAGS | FE_UNDERFLOW);
    *flags = multiply(p, arranged, 0);
    /* numpy gives a real operand imaginary zeros, which make NaN of the other's infinities. We may
     * not have multiplied by those. */
    const bool mixed =
        cg_is_complex(p->a.type) != cg_is_complex(p->b.type) && !cg_promises_bits(p->mode);
    const bool done = *flags >= 0 && (!mixed || cg_is_result_finite(p));
    if (thread)
        PyEval_RestoreThread(thread);
    return done;
}
