/* Mode "fast": Strassen's seven products for eight, up to three levels deep.
 *
 * Every product is an ordinary blocked one. Its operands are sums of blocks, formed while packing,
 * and it is then added to all the blocks of the result that it belongs to. Rows, columns and terms
 * that do not divide evenly are left to three standard products.
 *
 * Both passes go along whole rows, before and after the product. Fused into the nest, block by
 * block and tile by tile, they touch memory in short runs, and cost about what two levels save. */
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

/* One of the products, whose operands are being packed. */
typedef struct {
    const cg_job *core;
    const cg_problem *sub; /* the first block of each matrix */
    cg_terms a, b;
    ptrdiff_t a_bands;
} factors;
enum { BAND = 48 }; /* rows that a thread packs at a time */

static ptrdiff_t b_band(const factors *f) {
    return cg_runs_along_rows(&f->sub->b, f->sub->k, f->sub->n) ? BAND : f->core->kernel->nr;
}

static void pack_band(void *argument, int seat, ptrdiff_t index) {
    (void)seat;
    const factors *f = argument;
    const cg_kernel *kernel = f->core->kernel;
    const cg_problem *from = f->sub, *to = &f->core->problem;
    if (index < f->a_bands) {
        const ptrdiff_t i = index * BAND;
        cg_pack_rows(kernel, cg_from(to->a, i, 0).data, to->a.row_stride, cg_from(from->a, i, 0),
                     cg_min(BAND, to->m - i), to->k, &f->a);
        return;
    }
    const bool by_rows = cg_runs_along_rows(&from->b, to->k, to->n);
    const ptrdiff_t start = (index - f->a_bands) * b_band(f), p = by_rows ? start : 0,
                    j = by_rows ? 0 : start;
    cg_pack_panels(kernel, cg_from(to->b, p, j).data, to->b.panel_stride, cg_from(from->b, p, j),
                   by_rows ? cg_min(BAND, to->k - p) : to->k,
                   by_rows ? to->n : cg_min(kernel->nr, to->n - j), &f->b);
}

static void pack_factors(const cg_job *core, const cg_problem *sub, const blocks *a,
                         const blocks *b) {
    factors f = {core, sub, terms_of(a, sub->a, sub->m, sub->k),
                 terms_of(b, sub->b, sub->k, sub->n), cg_ceil_div(sub->m, BAND)};
    const ptrdiff_t length = cg_runs_along_rows(&sub->b, sub->k, sub->n) ? sub->k : sub->n;
    cg_for_each(cg_team_of(core, core->plan.threads), f.a_bands + cg_ceil_div(length, b_band(&f)),
                pack_band, &f);
}

/* A finished product, and the blocks of the result that it goes to. */
typedef struct {
    const cg_job *core;
    cg_matrix out;
    cg_terms blocks;
    cg_update updates[CG_MAX_TERMS];
} shares;

static void distribute_band(void *argument, int seat, ptrdiff_t index) {
    (void)seat;
    const shares *s = argument;
    const cg_problem *p = &s->core->problem;
    for (ptrdiff_t i = index * BAND; i < cg_min((index + 1) * BAND, p->m); i++) {
        char *rows[CG_MAX_TERMS];
        for (int block = 0; block < s->blocks.count; block++)
            rows[block] = s->out.data + i * s->out.row_stride + s->blocks.offset[block];
        s->core->kernel->lines->distribute[cg_real_of(p->sum)](
            rows, s->updates, s->blocks.count, cg_from(p->out, i, 0).data,
            p->n * cg_reals_in(p->sum), s->out.row_stride);
    }
}

/* Beta applies to the blocks for which `begun` has no bit yet. */
static void distribute(const cg_job *core, const cg_problem *sub, const blocks *c,
                       uint64_t *begun) {
    shares s = {.core = core, .out = sub->out, .blocks = terms_of(c, sub->out, sub->m, sub->n)};
    const double alpha = cg_real_at(sub->sum, sub->alpha.data);
    for (int i = 0; i < c->count; i++) {
        const uint64_t bit = (uint64_t)1 << (c->block[i].row * CG_MAX_TERMS + c->block[i].col);
        const double beta = *begun & bit ? 1 : cg_real_at(sub->sum, sub->beta);
        s.updates[i] = (cg_update){cg_scalar_of(sub->sum, c->block[i].negative ? -alpha : alpha),
                                   cg_scalar_of(sub->sum, beta), beta == 0};
        *begun |= bit;
    }
    cg_for_each(cg_team_of(core, core->plan.threads), cg_ceil_div(sub->m, BAND), distribute_band,
                &s);
}

/* `sub` is the first block of each matrix. A product's number, in base 7, is its choice at each
 * level. */
static void run_products(const cg_job *core, const cg_problem *sub, int levels, char *workspace) {
    uint64_t begun = 0;
    for (int product = 0; product < (int)pow(7, levels) && !core->watch->cancelled; product++) {
        blocks a = {.count = 1}, b = a, c = a;
        for (int level = 0, digits = product; level < levels; level++, digits /= 7) {
            a = refine(&a, SEVEN[digits % 7].a);
            b = refine(&b, SEVEN[digits % 7].b);
            c = refine(&c, SEVEN[digits % 7].c);
        }
        pack_factors(core, sub, &a, &b);
        cg_run_blocked(core, &core->problem, workspace);
        distribute(core, sub, &c, &begun);
    }
}

/* Whole tiles across, and whole panels of a b that has them. */
static ptrdiff_t column_unit(const cg_job *whole) {
    return whole->problem.b.panel_cols ? whole->problem.b.panel_cols : whole->kernel->lanes;
}

/* The passes slow down when other programs load the memory, so a smaller gain can become a loss. */
static const double WORTHWHILE = 0.95;

/* In multiply-adds. Each term of a sum, and each target, costs a pass over a block; the price of an
 * element is set so that one level breaks even on sub-products of side `strassen_min`. */
static double cost(const cg_problem *p, int levels, double strassen_min) {
    const double m = (double)(p->m >> levels), n = (double)(p->n >> levels),
                 k = (double)(p->k >> levels);
    return pow(7, levels) * m * n * k + (pow(12, levels) - 1) * strassen_min / 33 *
                                            (m * k + k * n + m * n) / (double)cg_reals_in(p->sum);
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
        whole->route.dot || cg_is_gram(p))
        return 0;
    const double operand_bytes = (double)p->m * (double)p->k * (double)cg_size_of(p->a.type) +
                                 (double)p->k * (double)p->n * (double)cg_size_of(p->b.type) +
                                 (double)p->m * (double)p->n * (double)cg_size_of(p->out.type);

    const double shortest = (double)cg_thresholds(machine, p->sum).strassen_min;
    int levels = 0;
    while (levels < CG_MAX_LEVELS &&
           cg_min(cg_min(p->m, p->k), p->n / column_unit(whole)) >> (levels + 1) &&
           cost(p, levels + 1, shortest) < cost(p, levels, shortest))
        levels++;
    if (cost(p, levels, shortest) > WORTHWHILE * cost(p, 0, shortest))
        return 0;
    const double elements = (double)p->k * (double)(p->m + p->n) + (double)p->m * (double)p->n;
    const double packed_bytes = ldexp(elements * whole->kernel->word, -2 * levels);
    const bool fits = packed_bytes + (double)total_bytes(whole) <= operand_bytes;
    return fits && is_safe(whole, levels) ? levels : 0;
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
    const cg_kernel *kernel = whole->kernel;
    cg_problem sub = sub_product(whole, bare_product(whole, 0, NULL), levels);
    sub = cg_plain_sums(
        &sub, cg_row_major(NULL, sub.sum, cg_padded_bytes(machine, sub.n * kernel->word)), sub.sum);
    sub.a = cg_row_major(NULL, sub.sum, cg_packed_stride(machine, sub.sum, sub.k * kernel->word));
    sub.b = cg_row_major(NULL, sub.sum, (ptrdiff_t)kernel->nr * kernel->word);
    sub.b.panel_cols = kernel->nr;
    sub.b.panel_stride = cg_packed_stride(machine, sub.sum, sub.k * sub.b.row_stride);
    cg_prepare(core, &sub, machine, whole->watch, true);
}

enum { LAST_TERMS, LAST_COLUMNS, LAST_ROWS, FRINGES };

/* Returns false where that part divides evenly. */
static bool prepare_fringe(cg_job *job, int which, const cg_job *whole, const cg_problem *p,
                           const cg_machine *machine, int levels) {
    const cg_problem sub = sub_product(whole, *p, levels);
    const ptrdiff_t m = sub.m << levels, n = sub.n << levels, k = sub.k << levels;
    cg_problem fringe;
    if (which == LAST_TERMS) {
        fringe = cg_window(p, 0, 0, m, n);
        fringe.a = cg_from(fringe.a, 0, k);
        fringe.b = cg_from(fringe.b, k, 0);
        fringe.k -= k;
        fringe.beta = cg_one(fringe.scale);
    } else if (which == LAST_COLUMNS) {
        fringe = cg_window(p, 0, n, m, p->n - n);
    } else {
        fringe = cg_window(p, m, 0, p->m - m, p->n);
    }
    if (!fringe.m || !fringe.n || !fringe.k)
        return false;
    cg_prepare(job, &fringe, machine, whole->watch, false);
    return true;
}

typedef struct {
    const cg_job *whole;
    cg_problem member;
    cg_matrix total;
} ending;
enum { ENDING_ROWS = 64 };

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
    cg_problem *packed = &core.problem;
    const ptrdiff_t a_bytes = cg_round_up(packed->m * packed->a.row_stride, CG_LINE);
    const ptrdiff_t b_bytes = cg_ceil_div(packed->n, packed->b.panel_cols) * packed->b.panel_stride;
    const ptrdiff_t c_bytes = packed->m * packed->out.row_stride;
    char *workspace = cg_borrow(bytes + a_bytes + b_bytes + c_bytes + total_bytes(whole));
    if (!workspace)
        return CG_OUT_OF_MEMORY;
    packed->a.data = workspace + bytes;
    packed->b.data = packed->a.data + a_bytes;
    packed->out.data = packed->b.data + b_bytes;
    for (ptrdiff_t index = 0; index < whole->members && !whole->watch->cancelled; index++) {
        const cg_problem p = bare_product(whole, index, packed->out.data + c_bytes);
        const cg_problem sub = sub_product(whole, p, levels);
        run_products(&core, &sub, levels, workspace);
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
