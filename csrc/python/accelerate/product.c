/* Runs a product in numpy's place. */
#include "python/accelerate/accelerate.h"

#include <fenv.h>

#include "drivers/drivers.h"
#include "include/cachegemm.h"

int cg_common_number(PyArrayObject *const *arrays, int count) {
    int number = NPY_NOTYPE;
    for (int i = 0; i < count; i++) {
        const int own = PyArray_TYPE(arrays[i]);
        if (cg_type_of(own) == CG_TYPE_COUNT)
            return NPY_NOTYPE;
        number = !i || own == number ? own : PyArray_ObjectType((PyObject *)arrays[i], number);
    }
    return number;
}

/* A program that has limited its BLAS, perhaps through a variable that we do not read, means us. */
int cg_threads_for_numpy(void) {
    int (*const blas_threads)(void) = cg_accelerating.blas_threads;
    const int own = cachegemm_get_num_threads();
    return blas_threads ? (int)cg_clamp(blas_threads(), 1, own) : own;
}

/* The flags are only a hint: the zeros that pad a tile raise "invalid" when they meet an infinity,
 * and the planner computes with floats too. Without F16C, float16 overflows without one. */
static void settle_flags(const cg_problem *p, int before) {
    const int doubtful = fetestexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO) & ~before;
    if (!doubtful && p->out.type != CG_F16)
        return;
    const int found = cg_is_integer(p->out.type) ? 0 : cg_errors_in_result(p);
    const int raised = fetestexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO) & ~before;
    if (raised & ~found)
        feclearexcept(raised & ~found);
    if (found & ~raised)
        feraiseexcept(found & ~raised);
}

const cg_machine *cg_machine_in_force(void) {
    const cg_machine *machine = cg_defaults.machine;
    return machine ? machine : cg_accelerating.machine;
}

bool cg_gemm_in_place_of_library(const cg_problem *p, const cg_machine *machine) {
    if (cg_counted_gemm(p, machine) == CG_OK)
        return true;
    if (cg_promises_bits(p->mode)) /* the library would give other bits */
        cg_run_in_reserve(p, machine);
    return cg_promises_bits(p->mode);
}

bool cg_multiply_for_numpy(cg_problem *p, cg_mode mode) {
    static const double zero[2];
    p->sum = p->scale = cg_types_like_numpy(p->out.type, p->out.type).sum;
    p->alpha = (cg_matrix){.data = (char *)cg_one(p->scale), .type = p->scale};
    p->beta = zero;
    p->mode = mode;
    p->threads = cg_threads_for_numpy();
    const uint64_t float_mode = cg_use_default_float_mode();
    const int before = fetestexcept(FE_ALL_EXCEPT);
    const bool done = cg_gemm_in_place_of_library(p, cg_machine_in_force());
    if (done)
        settle_flags(p, before);
    cg_restore_float_mode(float_mode);
    return done;
}
