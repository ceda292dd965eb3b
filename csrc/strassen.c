/* Mode "fast": Strassen's seven products for eight, up to three levels deep, with no temporaries.
 *
 * Every product is an ordinary blocked one. Its operands are sums of blocks, formed while packing,
 * and each of its tiles is added to all the blocks of the result that it belongs to. Rows, columns
 * and terms that do not divide evenly are left to three standard products. */
#include <float.h>
#include <math.h>

#include "arena.h"
#include "job.h"

/* Quadrants are numbered 1 2 over 3 4. A negative one is subtracted, and 0 is none. */
typedef int8_t quadrants[2];
static const struct {
    quadrants a, b, c;
} SEVEN[7] = {
    {{1, 4}, {1, 4}, {1, 4}},  {{3, 4}, {1, 0}, {3, -4}}, {{1, 0}, {2, -4}, {2, 4}},
    {{4, 0}, {3, -1}, {1, 3}}, {{1, 2}, {4, 0}, {-1, 2}}, {{3, -1}, {1, 2}, {4, 0}},
    {{2, -4}, {3, 4}, {1, 0}},
};

/* A signed sum of blocks of a grid that is 2^levels on a side. */
typedef struct {
    int count;
    struct {
        int row, col;
        bool negative;
    } block[CG_MAX_TERMS];
} blocks;

static blocks refine(const blocks *coarse, const quadrants choice) {
    blocks fine = {0};
    for (int i = 0; i < coarse->count; i++)
        for (int q = 0; q < 2 && choice[q]; q++) {
            const int quadrant = (int)cg_abs(choice[q]) - 1;
            fine.block[fine.count].row = 2 * coarse->block[i].row + quadrant / 2;
            fine.block[fine.count].col = 2 * coarse->block[i].col + quadrant % 2;
            fine.block[fine.count++].negative = coarse->block[i].negative != (choice[q] < 0);
        }
    return fine;
}

static cg_terms terms_of(const blocks *sum, cg_matrix m, ptrdiff_t rows, ptrdiff_t cols) {
    cg_terms terms = {.count = sum->count};
    for (int i = 0; i < sum->count; i++) {
        terms.offset[i] =
            cg_from(m, sum->block[i].row * rows, sum->block[i].col * cols).data - m.data;
        terms.subtract[i] = sum->block[i].negative;
    }
    return terms;
}

/* Sets up the core job for one of the 7^levels products. Beta applies where `begun` has no bit. */
static void aim_product(cg_job *core, const cg_problem *p, int levels, int product,
                        uint64_t *begun) {
    blocks a = {.count = 1}, b = a, c = a;
    for (int level = 0; level < levels; level++, product /= 7) {
        a = refine(&a, SEVEN[product % 7].a);
        b = refine(&b, SEVEN[product % 7].b);
        c = refine(&c, SEVEN[product % 7].c);
    }
    core->a_terms = terms_of(&a, p->a, p->m, p->k);
    core->b_terms = terms_of(&b, p->b, p->k, p->n);
    const cg_terms targets = terms_of(&c, p->out, p->m, p->n);
    const double alpha = cg_real_at(p->sum, p->alpha.data), beta = cg_real_at(p->sum, p->beta);
    core->target_count = targets.count;
    for (int i = 0; i < targets.count; i++) {
        const uint64_t bit = (uint64_t)1 << (c.block[i].row * CG_MAX_TERMS + c.block[i].col);
        const cg_scalar factor = cg_scalar_of(p->sum, targets.subtract[i] ? -alpha : alpha);
        core->later[i] = (cg_target){targets.offset[i], factor, cg_scalar_of(p->sum, 1), false};
        core->first[i] = *begun & bit ? core->later[i]
                                      : (cg_target){targets.offset[i], factor,
                                                    cg_scalar_of(p->sum, beta), beta == 0};
        *begun |= bit;
    }
}

/* Whole tiles across, and whole panels of a b that has them. */
static ptrdiff_t column_unit(const cg_job *whole) {
    return whole->problem.b.panel_cols ? whole->problem.b.panel_cols : whole->kernel->lanes;
}

/* In multiply-adds. Each term of a sum, and each target, costs a pass over a block; the price of an
 * element is set so that one level breaks even on sub-products of side `strassen_min`. */
static double cost(const cg_problem *p, int levels, double strassen_min) {
    const double m = (double)(p->m >> levels), n = (double)(p->n >> levels),
                 k = (double)(p->k >> levels);
    return pow(7, levels) * m * n * k +
           pow(12, levels) * strassen_min / 12 * (m * k + k * n + m * n);
}

static ptrdiff_t total_bytes(const cg_job *whole) {
    return whole->route.direct ? 0 : whole->problem.m * whole->problem.n * whole->kernel->word;
}

/* An infinity, met or made, would turn into NaN in blocks that the true product keeps it out of. */
static bool is_safe(const cg_job *whole, int levels) {
    const cg_problem *p = &whole->problem;
    const double room = (cg_real_of(p->sum) == CG_F32 ? FLT_MAX : DBL_MAX) / 4, terms = 1 << levels;
    const double alpha = whole->route.direct ? fabs(cg_real_at(p->sum, p->alpha.data)) : 1;
    const double a = terms * cg_scan(p, false, p->sum, room, whole->kernel->lines, whole->watch);
    const double b = terms * cg_scan(p, true, p->sum, room, whole->kernel->lines, whole->watch);
    return a < room && b < room && a * b * terms * (double)p->k * (alpha + 1) < room;
}

int cg_strassen_levels(const cg_job *whole, const cg_machine *machine) {
    const cg_problem *p = &whole->problem;
    if (p->mode != CG_FAST || cg_is_integer(p->sum) || whole->route.path != CG_BLOCKED ||
        cg_is_gram(p))
        return 0;
    const double operand_bytes = (double)p->m * (double)p->k * (double)cg_size_of(p->a.type) +
                                 (double)p->k * (double)p->n * (double)cg_size_of(p->b.type) +
                                 (double)p->m * (double)p->n * (double)cg_size_of(p->out.type);
    if ((double)total_bytes(whole) > operand_bytes)
        return 0;
    const double shortest = (double)cg_thresholds(machine, p->sum).strassen_min;
    int levels = 0;
    while (levels < CG_MAX_LEVELS &&
           cg_min(cg_min(p->m, p->k), p->n / column_unit(whole)) >> (levels + 1) &&
           cost(p, levels + 1, shortest) < cost(p, levels, shortest))
        levels++;
    return levels && is_safe(whole, levels) ? levels : 0;
}

/* What the kernels compute for one member: all but the epilogue, in out or else in `total`. */
static cg_problem bare_product(const cg_job *whole, ptrdiff_t index, char *total) {
    cg_problem p = cg_member(&whole->problem, index);
    p.mode = CG_STANDARD;
    p.bias.data = NULL;
    p.activation = CG_NO_ACTIVATION;
    return whole->route.direct
               ? p
               : cg_plain_sums(&p, cg_row_major(total, p.sum, p.n * whole->kernel->word), p.sum);
}

static cg_problem sub_product(const cg_job *whole, cg_problem p, int levels) {
    p.m >>= levels;
    p.n = cg_round_down(p.n >> levels, column_unit(whole));
    p.k >>= levels;
    return p;
}

void cg_prepare_strassen_core(cg_job *core, const cg_job *whole, const cg_machine *machine,
                              int levels) {
    const cg_problem sub = sub_product(whole, bare_product(whole, 0, NULL), levels);
    cg_prepare(core, &sub, machine, whole->watch, true);
}

/* The last terms of k, the last columns, and the last rows. Returns false where there are none. */
static bool prepare_fringe(cg_job *job, int which, const cg_job *whole, const cg_problem *p,
                           const cg_machine *machine, int levels) {
    const cg_problem sub = sub_product(whole, *p, levels);
    const ptrdiff_t m = sub.m << levels, n = sub.n << levels, k = sub.k << levels;
    if (which == 0 ? k == p->k : which == 1 ? n == p->n : m == p->m)
        return false;
    cg_problem fringe = which == 0   ? cg_window(p, 0, 0, m, n)
                        : which == 1 ? cg_window(p, 0, n, m, p->n - n)
                                     : cg_window(p, m, 0, p->m - m, p->n);
    if (which == 0) {
        fringe.a = cg_from(fringe.a, 0, k);
        fringe.b = cg_from(fringe.b, k, 0);
        fringe.k -= k;
        fringe.beta = cg_one(fringe.scale);
    }
    cg_prepare(job, &fringe, machine, whole->watch, false);
    return true;
}

typedef struct {
    const cg_job *whole;
    cg_problem member;
    cg_matrix total;
} ending;
enum { FRINGES = 3, ENDING_ROWS = 64 };

static void conclude_rows(void *argument, int seat, ptrdiff_t index) {
    (void)seat;
    const ending *e = argument;
    const cg_problem *p = &e->member;
    const ptrdiff_t i = index * ENDING_ROWS;
    const cg_problem rows = cg_window(p, i, 0, cg_min(ENDING_ROWS, p->m - i), p->n);
    (e->whole->route.direct ? cg_finish : cg_settle)(e->whole->kernel->lines, &rows,
                                                     cg_from(e->total, i, 0));
}

cg_status cg_run_strassen(const cg_job *whole, const cg_machine *machine, int levels) {
    cg_job core, fringe;
    cg_prepare_strassen_core(&core, whole, machine, levels);
    ptrdiff_t bytes = cg_workspace_bytes(&core);
    const cg_problem sample = bare_product(whole, 0, NULL);
    for (int which = 0; which < FRINGES; which++)
        if (prepare_fringe(&fringe, which, whole, &sample, machine, levels))
            bytes = cg_max(bytes, cg_workspace_bytes(&fringe));
    char *workspace = cg_borrow(bytes + total_bytes(whole));
    if (!workspace)
        return CG_OUT_OF_MEMORY;
    const int products = (int)pow(7, levels);
    for (ptrdiff_t index = 0; index < whole->members && !whole->watch->cancelled; index++) {
        const cg_problem p = bare_product(whole, index, workspace + bytes);
        const cg_problem sub = sub_product(whole, p, levels);
        uint64_t begun = 0;
        for (int product = 0; product < products; product++) {
            aim_product(&core, &sub, levels, product, &begun);
            cg_run_blocked(&core, &sub, workspace);
        }
        for (int which = 0; which < FRINGES; which++)
            if (prepare_fringe(&fringe, which, whole, &p, machine, levels))
                cg_run_stack(&fringe, workspace);
        ending e = {whole, cg_member(&whole->problem, index), p.out};
        cg_for_each(cg_team_of(whole, core.plan.threads), cg_ceil_div(p.m, ENDING_ROWS),
                    conclude_rows, &e);
    }
    cg_give_back(workspace);
    return CG_OK;
}
