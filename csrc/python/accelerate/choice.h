/* What the hooks for tensors and for distances need of choice.c, and its memory of decisions.
 *
 * An estimate takes about as long as a plan, which a small call would feel. So decisions are kept
 * under a hash of all that they depend on. Each is one atomic word, and threads need no lock. Two
 * calls with one hash would only share a decision, and either side computes the right values. */
#ifndef CG_ACCELERATE_CHOICE_H
#define CG_ACCELERATE_CHOICE_H

#include "python/accelerate/accelerate.h"

#include <stdatomic.h>

#include "distances/distances.h"
#include "python/einsum/network.h"

enum { CG_DECISION_PLACES = 12, CG_DECISION_BITS = 12, CG_DECIDED_STEPS = CG_DECISION_BITS - 3 };

typedef struct {
    unsigned verdict;  /* a cg_verdict, of the first four */
    bool by_python;    /* an einsum that is taken goes to Python's einsum */
    unsigned by_numpy; /* and otherwise has these of its steps computed by numpy's loop */
} cg_decision;

extern _Atomic uint64_t cg_decisions[1 << CG_DECISION_PLACES];

CG_INLINE uint64_t cg_mix(uint64_t key, ptrdiff_t value) {
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    return (key + (uint64_t)value) * golden_ratio;
}

CG_INLINE uint64_t cg_mix_array(uint64_t key, PyArrayObject *array) {
    key = cg_mix(key, PyArray_TYPE(array) << 8 | PyArray_NDIM(array) << 1 |
                          PyArray_ISBYTESWAPPED(array));
    for (int axis = 0; axis < PyArray_NDIM(array); axis++)
        key = cg_mix(cg_mix(key, PyArray_DIM(array, axis)), PyArray_STRIDE(array, axis));
    return key;
}

/* An array times itself may need only half of the work. */
CG_INLINE uint64_t cg_mix_pair(uint64_t key, PyArrayObject *const *arrays) {
    return cg_mix(key, PyArray_DATA(arrays[0]) == PyArray_DATA(arrays[1]));
}

CG_INLINE uint64_t cg_key_of_settings(cg_mode mode, int threads) {
    const cg_acceleration *x = &cg_accelerating;
    return cg_mix(cg_machine_in_force()->serial << 32, threads << 8 | (int)mode << 3 |
                                                           x->everything << 2 | x->blas_rests << 1 |
                                                           !x->blas_threads);
}

/* The key's top bits are its place, and the word has the others above the decision. */
CG_INLINE bool cg_recall_decision(uint64_t key, cg_decision *decision) {
    const uint64_t word =
        atomic_load_explicit(&cg_decisions[key >> (64 - CG_DECISION_PLACES)], memory_order_relaxed);
    const uint64_t bits = word ^ key << CG_DECISION_BITS;
    *decision = (cg_decision){bits & 3, bits >> 2 & 1, (unsigned)(bits >> 3)};
    return bits >> CG_DECISION_BITS == 0 && !cg_accelerating.weighs_all;
}

/* Returns the decision as it stands where everything is wanted. */
CG_INLINE cg_decision cg_note_decision(uint64_t key, cg_decision decision) {
    decision.verdict = cg_accelerating.everything ? CG_TAKEN : decision.verdict;
    const uint64_t bits =
        decision.by_numpy << 3 | (unsigned)decision.by_python << 2 | decision.verdict;
    atomic_store_explicit(&cg_decisions[key >> (64 - CG_DECISION_PLACES)],
                          key << CG_DECISION_BITS | bits, memory_order_relaxed);
    return decision;
}

CG_INLINE cg_step_runner cg_runner_for_numpy(void) {
    cg_step_runner runner;
    cg_clear(&runner, sizeof runner);
    runner.options.mode = cg_accelerating.mode;
    runner.options.threads = cg_threads_for_numpy();
    runner.machine = cg_machine_in_force();
    return runner;
}

/* Adds the network's steps. `options` has the mode and the threads. A call that is not plain needs
 * Python's einsum. */
cg_decision cg_decide_on_einsum(cg_network *network, const cg_problem *options, bool is_plain);
/* For our own einsum, whose network has its steps. What is left goes to numpy's one loop. */
cg_decision cg_decide_on_own_einsum(cg_network *network, const cg_problem *options);
/* The network has its one step already. */
cg_decision cg_decide_on_tensordot(cg_network *network, const cg_problem *options);
cg_verdict cg_verdict_on_distances(const cg_distances *call, cg_mode mode);

#endif
