/* Decides which products to take from numpy: only those on which the kernels are clearly faster.
 *
 * It goes by type and shape, and never by timing, so that a program gets the same bits in every
 * run. Work is counted in multiply-adds. `python -m bench.choices` checks the limits. */
#include "python/accelerate/accelerate.h"

#include "kernels/registry.h"
#include "machine/microarch.h"

enum {
    /* Against numpy's own loops, which take a nanosecond or two for each term, and several times
     * that in float16. This much work repays the planning. */
    LOOP_WORK = 1 << 13,
    AWKWARD_LOOP_WORK = 1 << 16, /* for a stack, or a result of a few elements */
    HALF_WORK = CG_LEAST_WORK,
    /* A stack's members are converted one by one, which the smallest do not repay. */
    LOOP_MEMBER_RESULT = 16,
    HALF_MEMBER_WORK = 16,
    /* numpy ends a boolean sum at its first true term, so only the result's size is sure work.
     * Reading the operands has to cost less than that. */
    BOOLEAN_RESULT = 1 << 10,
    BOOLEAN_DEPTH = 16, /* k, in multiples of the result's shorter side */

    /* Against a BLAS. OpenBLAS has fine kernels of its own for up to a million multiply-adds. */
    BLAS_WORK = 1 << 22,
    THIN_WORK = 1 << 21,
    THIN_SIDE = 16,
    LARGE_SIDE = 256,                /* from here on, any good library runs close to the peak */
    OUTER_WORK = CG_LEAST_BLAS_WORK, /* with k = 1, numpy does without the BLAS */
    /* numpy calls the BLAS once for each member of a stack, and on one thread. */
    MANY_MEMBERS = 128,
    MANY_VECTORS = 1024, /* members whose result is a vector gain less */
    TINY_MEMBER_WORK = 1 << 10,
    TINY_MEMBER_DEPTH = 32,
    SHARED_STACK_WORK = 1 << 23,
    SHARED_STACK_SIDE = 8,
    /* For strides that the BLAS cannot take, numpy copies two matrices, or sums a vector itself. */
    STRIDED_WORK = 1 << 18,
    /* Beyond two axes, dot calls the BLAS once for each element. */
    ELEMENTS_WORK = 1 << 16,
    ELEMENTS_RESULT = 1 << 8,

    /* Against einsum's loop, which is vectorised, and keeps up where no element is used twice. */
    EINSUM_WORK = CG_LEAST_EINSUM_WORK,
    EINSUM_SIDE = 3,
    CHAIN_TURNS = 1 << 20,
    CHAIN_REUSE = 32, /* turns for each element of the largest array */
};

CG_INLINE double least(double x, double y) {
    return x < y ? x : y;
}

static bool beats_loop(const cg_outline *x, double work) {
    const double result = x->m * x->n;
    if (x->type == CG_F16)
        return result * x->k >= HALF_MEMBER_WORK;
    const bool too_small = x->members > 1 && (result < LOOP_MEMBER_RESULT || x->k < 3);
    const bool awkward = x->members > 1 || result < LOOP_MEMBER_RESULT;
    if (work < (awkward ? AWKWARD_LOOP_WORK : LOOP_WORK) ||
        (too_small && result * x->k < LOOP_WORK))
        return false;
    return x->type != CG_BOOL ||
           (result >= BOOLEAN_RESULT && x->k <= BOOLEAN_DEPTH * least(x->m, x->n));
}

/* From this side on, mode "fast" saves multiplications. */
static double fast_side(cg_type type) {
    const cg_microarch *arch = cg_machine_in_force()->arch;
    return least(2 * (double)arch->strassen.side, 1.25 * (double)cg_winograd_side(arch, type));
}

static bool beats_blas(cg_type type, double m, double n, double k) {
    const double work = m * n * k, side = least(least(m, n), k);
    if (least(m, n) < 2) /* a matrix times a vector waits for memory, whoever runs it */
        return false;
    if (side >= LARGE_SIDE)
        return cg_accelerating.mode == CG_FAST && side >= fast_side(type);
    return work >= (k == 1 ? OUTER_WORK : side <= THIN_SIDE ? THIN_WORK : BLAS_WORK);
}

static cg_verdict verdict_on_floats(const cg_outline *x, double work) {
    const double member_work = x->m * x->n * x->k;
    if (x->rival == CG_BY_ELEMENTS)
        return work >= ELEMENTS_WORK && work / x->k >= ELEMENTS_RESULT ? CG_TAKEN : CG_LEFT_AS_FAST;
    const bool vectors = least(x->m, x->n) < 2;
    if (x->members >= (vectors ? MANY_VECTORS : MANY_MEMBERS) && member_work <= TINY_MEMBER_WORK &&
        x->k > 1 && x->k <= TINY_MEMBER_DEPTH)
        return CG_TAKEN;
    const bool gains =
        beats_blas(x->type, x->m, x->n, x->k) ||
        (x->strided && member_work >= (vectors ? STRIDED_WORK : BLAS_WORK) && x->m * x->n > 1) ||
        (x->joins_rows && beats_blas(x->type, x->members * x->m, x->n, x->k)) ||
        (x->joins_cols && beats_blas(x->type, x->m, x->members * x->n, x->k)) ||
        (work >= SHARED_STACK_WORK && member_work < BLAS_WORK &&
         least(least(x->m, x->n), x->k) >= SHARED_STACK_SIDE && cg_threads_for_numpy() > 1);
    if (!gains)
        return CG_LEFT_AS_FAST;
    /* Any other BLAS than OpenBLAS is unknown, in its speed and in its threads. */
    const bool alone = cg_accelerating.blas_threads && cg_threads_for_numpy() == 1;
    return cg_accelerating.blas_rests || alone ? CG_TAKEN : CG_LEFT_TO_BLAS;
}

/* A caller that has switched to flush-to-zero, or to another rounding, gets that from numpy. */
static cg_verdict unless_mode_is_special(cg_verdict verdict, cg_type type) {
    const bool special = !cg_is_integer(type) && cg_float_mode() != CG_DEFAULT_FLOAT_MODE;
    return verdict == CG_TAKEN && special ? CG_LEFT_UNSERVED : verdict;
}

static bool beats_einsum(const cg_outline *x, double work) {
    const bool reuses = least(x->m, x->n) >= EINSUM_SIDE && x->k >= EINSUM_SIDE;
    return work >= EINSUM_WORK && reuses && (cg_is_full_float(x->type) || beats_loop(x, work));
}

cg_verdict cg_verdict_on(const cg_outline *x) {
    if (x->type == CG_TYPE_COUNT)
        return CG_LEFT_UNSERVED;
    const double work = x->members * x->m * x->n * x->k;
    if (cg_accelerating.everything && work > 0)
        return CG_TAKEN;
    if (work < HALF_WORK)
        return CG_LEFT_AS_FAST;
    if (x->rival != CG_BY_EINSUM && cg_is_full_float(x->type))
        return unless_mode_is_special(verdict_on_floats(x, work), x->type);
    const bool gains = x->rival == CG_BY_EINSUM ? beats_einsum(x, work) : beats_loop(x, work);
    return unless_mode_is_special(gains ? CG_TAKEN : CG_LEFT_AS_FAST, x->type);
}

cg_verdict cg_verdict_on_chain(double turns, double largest, cg_type type) {
    if (type == CG_TYPE_COUNT)
        return CG_LEFT_UNSERVED;
    const bool gains = turns >= CHAIN_TURNS && turns >= CHAIN_REUSE * largest;
    return unless_mode_is_special(gains ? CG_TAKEN : CG_LEFT_AS_FAST, type);
}
