/* Decides what to take from numpy, scipy and torch on the CPU: that which the kernels are expected
 * to do clearly faster.
 *
 * Both sides' work is counted from the types, shapes and strides, and priced by the machine's
 * table. Nothing is timed, so a program gets the same bits in every run. `python -m bench.choices`
 * checks the outcome. */
#include "python/accelerate/choice.h"

#include <math.h>

#include "include/cachegemm.h"
#include "kernels/catalogue.h"
#include "python/accelerate/entries.h"
#include "python/accelerate/work.h"
#include "runtime/stack_room.h"

/* The prices come from one thread and two. With more on both sides, a small lead is not trusted. */
static const double MANY_THREADS_MARGIN = 1.15;
/* A BLAS's time is better known from so many nanoseconds on, where arithmetic or memory is all of
 * it. The margin is then smaller by so much. */
static const double LONG_PRODUCT = 2e5, LONG_ALLOWANCE = 0.07;
/* The nanoseconds in the price of our call that a direct call of the BLAS does not add: its hook
 * has spent a third of them by the time it asks, and the rest go to numpy's arrays. */
static const double BLAS_HOOK = 200;
/* What it takes to read a call of numpy and to look up its verdict. That is in the price of our
 * call, but is spent whoever computes. */
static const double NUMPY_HOOK = 120;
/* What Python's einsum takes to plan a step of a call that it has not seen, in nanoseconds. */
static const double PYTHON_STEP = 3e5;

_Atomic uint64_t cg_decisions[1 << CG_DECISION_PLACES];

/* For `bench/microarch`: the counts of our side by cg_way, and then those of the other. */
static cg_work *_Atomic ledger;

PyObject *cg_open_ledger(PyObject *module, PyObject *address) {
    (void)module;
    ledger = PyLong_AsVoidPtr(address);
    cg_accelerating.weighs_all = ledger != NULL;
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

typedef struct {
    cg_bill ours, theirs;
    const cg_rivals *rivals;
    int flags_before;
} weighing;

/* The estimates may overflow or meet an infinity, and numpy must not take that for the product's.
 */
static weighing begin_weighing(void) {
    const cg_machine *machine = cg_machine_in_force();
    cg_work *counts = ledger;
    return (weighing){{machine, .threads = 1, .ledger = counts},
                      {machine, .threads = 1, .ledger = counts ? counts + CG_WAY_COUNT : NULL},
                      machine->arch->rivals,
                      fetestexcept(FE_ALL_EXCEPT)};
}

static void end_weighing(const weighing *w) {
    const int raised = fetestexcept(CG_FLOAT_ERRORS | FE_DIVBYZERO) & ~w->flags_before;
    if (raised)
        feclearexcept(raised);
}

/* What the call costs whoever computes, such as making the result. A call that does more around the
 * product, as addmm and pdist do, counts as one of the `members`, and its result as `along`. */
static void charge_both(weighing *w, cg_way way, double result_bytes, bool does_more) {
    const cg_work work = {.calls = 1,
                          .members = does_more,
                          .along = does_more * result_bytes,
                          .written = result_bytes,
                          .far = cg_far_bytes(&w->ours, result_bytes, 1)};
    cg_charge(&w->ours, way, &work);
    cg_charge(&w->theirs, way, &work);
}

static cg_verdict taken_if(bool gains) {
    return gains ? CG_TAKEN : CG_LEFT_AS_FAST;
}

static bool beats_blas(const weighing *w, double margin) {
    return w->theirs.time >=
           (margin - (w->ours.time > LONG_PRODUCT ? LONG_ALLOWANCE : 0)) * w->ours.time;
}

/* Any other BLAS than OpenBLAS is unknown, in its speed and in its threads. And OpenBLAS's idle
 * workers may be spinning on the cores that ours need. Then we take only what would gain even if
 * the BLAS's arithmetic were free. */
static cg_verdict against_numpy(const weighing *w) {
    const double ours = w->ours.time, theirs = w->theirs.time;
    if (theirs - w->theirs.in_blas >= w->rivals->loop_margin * ours)
        return CG_TAKEN;
    const double margin =
        w->rivals->openblas_margin * (w->theirs.threads > 2 ? MANY_THREADS_MARGIN : 1);
    if (w->theirs.in_blas == 0 || !beats_blas(w, margin))
        return CG_LEFT_AS_FAST;
    const bool alone = cg_accelerating.blas_threads && w->ours.threads == 1;
    return cg_accelerating.blas_rests || alone ? CG_TAKEN : CG_LEFT_TO_BLAS;
}

static cg_verdict against_mkl(const weighing *w, const cg_problem *p) {
    enum { BATCH_SHARE = 4 }; /* torch has a loop of its own for the smallest batches */
    return taken_if(cg_terms_in(p) >= w->rivals->mkl_sure_work * (p->axes ? BATCH_SHARE : 1) ||
                    beats_blas(w, w->rivals->mkl_margin));
}

CG_NOINLINE cg_verdict weigh_product(const cg_problem *p, cg_rival rival, ptrdiff_t depth) {
    enum { SOON_TRUE = 4, FIRST_TERMS = 64 };
    weighing w = begin_weighing();
    const bool in_torch = rival >= CG_BY_MKL;
    charge_both(&w,
                in_torch                  ? CG_TORCH_CALL
                : rival >= CG_BY_OPENBLAS ? CG_SCIPY_BLAS_CALL
                                          : CG_NUMPY_CALL,
                (double)cg_count_members(p) * cg_bytes_of(&p->out, p->m, p->n), !cg_is_unscaled(p));
    if (rival == CG_BY_OPENBLAS || rival == CG_BY_OPENBLAS_GEMV) { /* most callers are compiled */
        w.ours.time = 0;
        w.theirs.time = BLAS_HOOK;
    }
    if (rival == CG_BY_UFUNC_LOOP) /* numpy has done its set-up by now */
        cg_charge(&w.ours, CG_NUMPY_UFUNC, &(cg_work){.calls = 1});
    if (rival < CG_BY_OPENBLAS)
        w.theirs.time += NUMPY_HOOK;
    cg_problem own = *p; /* a lone product of bools ends early too, if all of it is soon true */
    own.k = depth < p->k && depth <= SOON_TRUE && !p->axes ? cg_min(p->k, FIRST_TERMS) : p->k;
    cg_pair *pair = rival == CG_BY_ELEMENTS ? cg_new_rearranged(p, w.ours.machine) : NULL;
    if (pair)
        cg_charge(&w.ours, CG_OWN_TENSORDOT, &(cg_work){.calls = 1, .members = p->axes + 1});
    cg_charge_own_product(&w.ours, pair ? &pair->problem : &own);
    free(pair);
    cg_charge_rival(&w.theirs, p, rival, depth);
    const cg_verdict verdict =
        !in_torch            ? against_numpy(&w)
        : rival == CG_BY_MKL ? against_mkl(&w, p)
                             : taken_if(w.theirs.time >= w.rivals->torch_margin * w.ours.time);
    end_weighing(&w);
    return verdict;
}

/* numpy ends a sum of bools at its first true term. This follows a few of the sums, up to where
 * they would cost more than our reading of the operands, and returns their mean length as a power
 * of two. The result is the same whoever computes it. */
CG_NOINLINE ptrdiff_t depth_of_bools(const cg_problem *p) {
    enum { SUMS_FOR_A_SAMPLE = 16, MOST_SAMPLES = 8, ALWAYS_FOLLOWED = 128, SCATTER = 7919 };
    enum {
        READ_FOR_A_TERM = 256
    }; /* of our own reading, so that following takes a twentieth of it */
    const double sums = (double)cg_count_members(p) * (double)p->m * (double)p->n;
    const ptrdiff_t samples = (ptrdiff_t)fmin(sums / SUMS_FOR_A_SAMPLE + 1, MOST_SAMPLES);
    const ptrdiff_t break_even = 2 * sums < SUMS_FOR_A_SAMPLE ? 0 : (p->k / p->m + p->k / p->n) / 4;
    /* A few long sums, as of an empty row, can be most of numpy's time. */
    const ptrdiff_t affordable =
        (ptrdiff_t)((double)(p->m + p->n) * (double)p->k / (double)(READ_FOR_A_TERM * samples));
    const ptrdiff_t followed =
        cg_min(p->k, cg_max(cg_max(break_even, affordable), ALWAYS_FOLLOWED));
    ptrdiff_t terms = 0, found = 0;
    for (ptrdiff_t sample = 0; sample < samples; sample++) {
        const char *a = p->a.data + cg_mod(sample * SCATTER, p->m) * p->a.row_stride;
        const char *b = p->b.data + cg_mod(sample * (SCATTER + 2), p->n) * p->b.col_stride;
        for (const cg_axis *axis = p->stack; axis < p->stack + p->axes; axis++) {
            const ptrdiff_t member = cg_mod(sample * (SCATTER + 4), axis->size);
            a += member * axis->a;
            b += member * axis->b;
        }
        bool is_true = false;
        for (ptrdiff_t i = 0; i < followed && !is_true; i++, terms++)
            is_true = a[i * p->a.col_stride] && b[i * p->b.row_stride];
        found += is_true;
    }
    const ptrdiff_t mean = found ? terms / found : 4 * terms;
    return cg_min((ptrdiff_t)1 << (63 - __builtin_clzll((uint64_t)mean)), p->k);
}

CG_INLINE uint64_t mix_matrix(uint64_t key, const cg_matrix *m) {
    return cg_mix(cg_mix(key, m->row_stride), m->col_stride);
}

CG_INLINE ptrdiff_t kind_of(const cg_matrix *m) {
    return m->type << 2 | m->swapped << 1 | m->conjugate;
}

CG_INLINE uint64_t key_of(const cg_problem *p, cg_rival rival, ptrdiff_t depth) {
    const ptrdiff_t kinds = kind_of(&p->a) << 24 | kind_of(&p->b) << 16 | kind_of(&p->out) << 8 |
                            rival << 4 | p->triangle << 2 | (p->a.data == p->b.data) << 1 |
                            (rival >= CG_BY_OPENBLAS && !cg_is_unscaled(p));
    uint64_t key = cg_mix(cg_key_of_settings(p->mode, p->threads), kinds);
    key = cg_mix(cg_mix(cg_mix(cg_mix(key, p->m), p->n), p->k), depth);
    key = mix_matrix(mix_matrix(mix_matrix(key, &p->a), &p->b), &p->out);
    for (const cg_axis *axis = p->stack; axis < p->stack + p->axes; axis++)
        key = cg_mix(cg_mix(cg_mix(cg_mix(key, axis->size), axis->a), axis->b), axis->out);
    return key;
}

/* Whether numpy's set-up alone outlasts a product of two plain matrices, however badly they suit
 * the kernels. These are the calls that would feel an estimate most, if their shapes are new. */
CG_INLINE bool is_done_before_numpy_starts(const cg_problem *p, cg_rival rival) {
    static const double SLOWEST_BYTE = 0.03; /* nanoseconds for a term, and each of its bytes */
    const cg_type type = p->out.type;
    if ((rival != CG_BY_UFUNC && rival != CG_BY_DOT) || p->axes || p->a.type != type ||
        p->b.type != type || (type != CG_F32 && type != CG_F64) || p->a.swapped || p->b.swapped ||
        cg_accelerating.weighs_all)
        return false;
    const cg_rivals *rivals = cg_machine_in_force()->arch->rivals;
    const double ours = rivals->prices[CG_OWN_CALL].calls +
                        SLOWEST_BYTE * (double)cg_size_of(type) * cg_terms_in(p);
    return rivals->prices[rival == CG_BY_DOT ? CG_NUMPY_DOT : CG_NUMPY_UFUNC].calls >=
           rivals->loop_margin * ours;
}

cg_verdict cg_verdict_on(const cg_problem *p, cg_rival rival) {
    if (!p->m || !p->n || !p->k || !cg_count_members(p))
        return CG_LEFT_AS_FAST;
    if (cg_accelerating.everything && !cg_accelerating.weighs_all)
        return CG_TAKEN;
    const bool after_set_up = rival == CG_BY_UFUNC_LOOP || rival >= CG_BY_OPENBLAS;
    if (after_set_up && !cg_accelerating.everything && cg_terms_in(p) < CG_LEAST_WORK)
        return CG_LEFT_AS_FAST; /* as the hooks do by themselves, unless they count */
    if (cg_is_special_float_mode(p->out.type))
        return CG_LEFT_UNSERVED;
    if (is_done_before_numpy_starts(p, rival))
        return CG_TAKEN;
    const ptrdiff_t depth = p->out.type == CG_BOOL ? depth_of_bools(p) : p->k;
    const uint64_t key = key_of(p, rival, depth);
    cg_decision decision;
    if (cg_recall_decision(key, &decision))
        return (cg_verdict)decision.verdict;
    if (!cg_has_stack_room())
        return CG_LEFT_UNSERVED;
    return (cg_verdict)cg_note_decision(key,
                                        (cg_decision){.verdict = weigh_product(p, rival, depth)})
        .verdict;
}

/* Where a stack only scales a tensor, the kernels walk it in narrow strips. With so little
 * arithmetic they wait for every line that L2 lacks, while numpy's loop runs along the memory. */
static void charge_step(cg_bill *bill, const cg_problem *p) {
    static const double FAR_BYTE = 0.045; /* nanoseconds */
    cg_charge_own_product(bill, p);
    if (p->k > 1 || cg_min(p->m, p->n) > 1 || p->m == p->n)
        return;
    const double bytes = (double)cg_count_members(p) * cg_bytes_of(&p->out, p->m, p->n);
    for (int i = 0; i < p->axes; i++)
        if (p->stack[i].out == cg_size_of(p->out.type) &&
            p->stack[i].size * p->stack[i].out > CG_LINE)
            bill->time += FAR_BYTE * cg_far_bytes(bill, 2 * bytes, 1);
}

/* Each step goes to whichever side is expected to be faster, the kernels or numpy's loop. Returns a
 * bit for each of the latter. Without `options->threads`, a long step counts as shared by two. */
static unsigned charge_steps(weighing *w, cg_network *network, const cg_problem *options,
                             bool may_pass_on) {
    static const double SHARING_COSTS = 8e3;
    cg_problem assumed = *options;
    assumed.threads = (int)cg_max(options->threads, 1);
    unsigned by_numpy = 0;
    for (int i = 0; i < network->steps; i++) {
        const cg_tensor *step = cg_step(network, i);
        const double before = w->ours.time;
        if (step->inputs > 2) /* which only numpy's loop computes */
            continue;
        charge_step(&w->ours, cg_product_of(network, step, &assumed, w->ours.machine));
        if (!options->threads)
            w->ours.time = fmin(w->ours.time, (before + w->ours.time) / 2 + SHARING_COSTS);
        if (network->steps == 1 || i >= CG_DECIDED_STEPS || !may_pass_on ||
            !cg_numpy_can_run(network, step))
            continue;
        cg_bill loop = {w->ours.machine, .time = before};
        cg_charge_einsum(&loop, network, step);
        by_numpy |= (unsigned)(loop.time < w->ours.time) << i;
        w->ours.time = fmin(loop.time, w->ours.time);
    }
    return by_numpy;
}

/* `members` are the steps, `lines` the operands whose order is searched, `written` the
 * intermediates, and `along` what the check of the range reads. */
static void charge_network(cg_bill *bill, cg_network *network) {
    double between = 0;
    for (int i = 0; i < network->steps - 1; i++)
        between += cg_extent_of(network, cg_step(network, i)->labels);
    const cg_tensor *last = cg_step(network, network->steps - 1);
    const double size = (double)cg_size_of(last->type);
    const double checked = fmin(cg_extent_of(network, last->labels),
                                cg_extent_of(network, last->input[0]->labels) +
                                    cg_extent_of(network, last->input[1]->labels));
    cg_charge(
        bill, CG_OWN_EINSUM,
        &(cg_work){.calls = 1,
                   .members = network->steps,
                   .lines = network->operands - 2,
                   .along = network->steps > 1 && !cg_is_integer(last->type) ? checked * size : 0,
                   .written = between * size,
                   .far = cg_far_bytes(bill, between * size, 1)});
}

/* A call that we leave goes straight to numpy's loop, without the Python that is in its price. */
static void charge_one_loop(weighing *w, const cg_network *network) {
    static const double SHARE_OF_PYTHON = 0.35;
    cg_charge_einsum(&w->theirs, network, NULL);
    w->theirs.time -= SHARE_OF_PYTHON * w->rivals->prices[CG_EINSUM_CALL].calls;
}

cg_decision cg_decide_on_einsum(cg_network *network, const cg_problem *options, bool is_plain) {
    weighing w = begin_weighing();
    const cg_tensor *result = &network->result;
    charge_both(&w, CG_NUMPY_CALL,
                cg_extent_of(network, result->labels) * (double)cg_size_of(result->type), false);
    charge_one_loop(&w, network);
    cg_decision decision = {.verdict = CG_LEFT_AS_FAST,
                            .by_python = !cg_add_steps(network) || !is_plain};
    charge_network(&w.ours, network);
    w.ours.time += decision.by_python * network->steps * PYTHON_STEP;
    /* Where starting the steps takes too long already, they need no plans. */
    if (w.theirs.time >= w.rivals->loop_margin * w.ours.time || cg_accelerating.everything) {
        decision.by_numpy = charge_steps(&w, network, options, !cg_accelerating.everything);
        decision.verdict = taken_if(w.theirs.time >= w.rivals->loop_margin * w.ours.time);
    }
    end_weighing(&w);
    return decision;
}

/* The thread count must not change a bit of the result. So where the two sides round differently,
 * the estimate does not know it. Half types are summed in float32 only on the
 * kernels. */
cg_decision cg_decide_on_own_einsum(cg_network *network, const cg_problem *options) {
    static const double BEYOND_ANY_MEMORY = 0x1p50;
    cg_decision decision = {.verdict = CG_TAKEN};
    if (cg_accelerating.everything || !cg_has_stack_room() ||
        cg_intermediate_bytes(network) > BEYOND_ANY_MEMORY)
        return decision;
    const cg_type type = network->result.type;
    const bool one_term = network->steps == 1 && network->any == network->result.labels;
    cg_problem assumed = *options;
    if (!cg_is_integer(type) && (cg_is_complex(type) || !one_term))
        assumed.threads = 0;
    else if (!assumed.threads)
        assumed.threads = cachegemm_get_num_threads();
    weighing w = begin_weighing();
    w.ours.ledger = w.theirs.ledger = NULL;
    decision.by_numpy = charge_steps(&w, network, &assumed, true);
    if (type != CG_F16 && type != CG_BF16 && network->operands < NPY_MAXARGS &&
        cg_step(network, network->steps - 1)->inputs == 2) {
        charge_network(&w.ours, network);
        charge_one_loop(&w, network);
        decision.verdict = taken_if(w.theirs.time >= w.ours.time);
    }
    end_weighing(&w);
    return decision;
}

cg_decision cg_decide_on_tensordot(cg_network *network, const cg_problem *options) {
    weighing w = begin_weighing();
    const cg_tensor *result = &network->result;
    charge_both(&w, CG_NUMPY_CALL,
                cg_extent_of(network, result->labels) * (double)cg_size_of(result->type), false);
    const cg_problem *p = cg_product_of(network, cg_step(network, 0), options, w.ours.machine);
    cg_charge(&w.ours, CG_OWN_TENSORDOT, &(cg_work){.calls = 1, .members = network->labels});
    cg_charge_own_product(&w.ours, p);
    cg_charge_tensordot(&w.theirs, network, p);
    const cg_decision decision = {.verdict = against_numpy(&w)};
    end_weighing(&w);
    return decision;
}

cg_verdict cg_verdict_on_distances(const cg_distances *call, cg_mode mode) {
    if (cg_accelerating.everything && !cg_accelerating.weighs_all)
        return CG_TAKEN;
    if (call->m < 1 || call->n < 1)
        return taken_if(cg_accelerating.everything);
    const ptrdiff_t kinds =
        kind_of(&call->x) << 16 | kind_of(&call->y) << 8 | call->metric << 1 | call->condensed;
    uint64_t key = cg_mix(cg_key_of_settings(mode, call->threads), -kinds - 1);
    key = mix_matrix(mix_matrix(cg_mix(cg_mix(cg_mix(key, call->m), call->n), call->d), &call->x),
                     &call->y);
    cg_decision decision;
    if (cg_recall_decision(key, &decision))
        return (cg_verdict)decision.verdict;
    weighing w = begin_weighing();
    charge_both(&w, CG_SCIPY_CALL,
                (double)call->m * (double)call->n * sizeof(double) / (call->condensed ? 2 : 1),
                call->condensed);
    cg_charge_own_distances(&w.ours, call);
    cg_charge_scipy(&w.theirs, call);
    end_weighing(&w);
    decision =
        (cg_decision){.verdict = taken_if(w.theirs.time >= w.rivals->loop_margin * w.ours.time)};
    return (cg_verdict)cg_note_decision(key, decision).verdict;
}

/* What a search costs depends on the data, through the precision that its filter needs. So it has
 * no prices, but limits beyond which random searches on a Zen 3 gained, whatever their data. */
PyObject *cg_takes_search(PyObject *module, PyObject *arguments) {
    (void)module;
    enum {
        LEAST_POINTS = 1024,
        POINTS_FOR_A_NEIGHBOUR = 64, /* with fewer, reranking costs more than the filter saves */
        POINTS_FOR_A_FEATURE = 4,
        LEAST_QUERIES = 256, /* which make up for the sample that looks for ties */
    };
    Py_ssize_t m, n, d, k;
    if (!PyArg_ParseTuple(arguments, "nnnn", &m, &n, &d, &k))
        return NULL;
    const bool gains = n >= LEAST_POINTS && n / POINTS_FOR_A_NEIGHBOUR >= k &&
                       n / POINTS_FOR_A_FEATURE >= d && (k == 1 || m >= LEAST_QUERIES);
    const bool is_timed = strncmp(cg_isa_name(cg_machine_in_force()), "avx", 3) == 0;
    return PyBool_FromLong(cg_accelerating.everything ||
                           (gains && is_timed && !cg_is_special_float_mode(CG_F64)));
}
