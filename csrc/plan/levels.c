/* The cost model of Strassen's method. */
#include "plan/levels.h"

#include <math.h>

#include "runtime/arena.h"

/* A batch is to fit in a workspace that is kept, with a tenth to spare for padding. */
enum { BATCH_BYTES = CG_MAX_SPARE / 10 * 9 };

/* A level has seven products for the eight of four quadrants. */
static const double PRODUCTS = 7, USUAL_PRODUCTS = 8, QUADRANTS = 4;
/* An outer level multiplies the passes over a matrix by three. a, b and out have 12 quadrants. */
static const double OUTER_PASSES = 3, ALL_QUADRANTS = 12;

int cg_inner_levels(const cg_plan *whole, int levels) {
    const cg_problem *p = &whole->problem;
    const double m = (double)p->m, n = (double)p->n, k = (double)p->k;
    const double room = m * k * (double)cg_size_of(p->a.type) +
                        k * n * (double)cg_size_of(p->b.type) +
                        m * n * (double)cg_size_of(p->out.type) - (double)cg_total_bytes(whole);
    const double one = ldexp((m * k + k * n + m * n) * whole->route.kernel->word, -2 * levels);
    int inner = (int)cg_min(levels, CG_MAX_INNER);
    while (inner && one * pow(PRODUCTS, inner) > fmin(room, BATCH_BYTES))
        inner--;
    return one <= room ? inner : -1;
}

/* In multiply-adds. The passes over a matrix are the scan, its blocks and its leaves, at a price
 * with which one level breaks even on sub-products of the tuned side. Each leaf also starts on
 * cold caches. */
static double cost(const cg_plan *whole, int levels, const cg_machine *machine) {
    const cg_problem *p = &whole->problem;
    const int inner = cg_inner_levels(whole, levels);
    if (inner < 0)
        return INFINITY;
    const double m = (double)p->m, n = (double)p->n, k = (double)p->k;
    const double side = (double)cg_strassen_side(machine, p->sum);
    const double passes = 1 + pow(OUTER_PASSES, levels - inner) + pow(PRODUCTS / QUADRANTS, levels);
    const double price = side / ALL_QUADRANTS / (1 + OUTER_PASSES + PRODUCTS / QUADRANTS);
    const double cold = side * machine->arch->strassen.cold_share;
    const double overhead =
        passes * price * (m * k + k * n + m * n) + pow(PRODUCTS, levels) * cold * cold * cold;
    /* A complex term is four times the work on twice the bytes. With three real products it is
     * less, and leaves repay their longer packing worse. */
    const double work_per_byte =
        whole->route.kernel->needs_full_lines ? 1 : (double)cg_reals_in(p->sum);
    return pow(PRODUCTS / USUAL_PRODUCTS, levels) * m * n * k + overhead / work_per_byte;
}

int cg_paying_levels(const cg_plan *whole, const cg_machine *machine, int most) {
    const cg_problem *p = &whole->problem;
    if (p->mode != CG_FAST || cg_is_integer(p->sum) || whole->route.path != CG_BLOCKED ||
        whole->route.kernel->group > 1 || whole->route.form == CG_FORM_DOT ||
        p->operation != CG_SUM_OF_PRODUCTS || p->b.quantised || cg_is_gram(p) || p->triangle ||
        cg_has_scattered_input(p) || whole->route.kernel->uses & CG_RIVAL)
        return 0;
    const ptrdiff_t shortest = cg_min(cg_min(p->m, p->k), p->n / cg_leaf_unit(whole));
    double best = (double)p->m * (double)p->n * (double)p->k;
    int chosen = 0;
    /* One level alone leaves no room for a batch, so where it would pay, two pay more. */
    for (int levels = 2; levels <= most && shortest >> levels; levels++) {
        const double price =
            cost(whole, levels, machine) / pow(machine->arch->strassen.worthwhile, levels);
        if (price < best) {
            best = price;
            chosen = levels;
        }
    }
    return chosen;
}
