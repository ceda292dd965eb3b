/* Mode "fast": Strassen's seven products for eight, two or three levels deep.
 *
 *   for each batch: one choice at each outer level
 *     sum blocks of a and b into the factors of all inner levels       (strassen_sums.c)
 *     multiply these leaves, as an ordinary stack of products
 *     add the products to the blocks of the result                     (strassen_sums.c)
 *
 * An outer level triples the passes over the three matrices, and an inner one only enlarges the
 * workspace, so as many are inner as memory allows. Sums fused into the nest's packing would touch
 * memory in short runs, and cost about what two levels save. Rows, columns and terms that do not
 * divide evenly are left to three standard products. */
#include <float.h>
#include <math.h>

#include "arena.h"
#include "strassen.h"

/* Whole tiles across, and whole panels of a b that has them. */
static ptrdiff_t column_unit(const cg_job *whole) {
    return whole->problem.b.panel_cols ? whole->problem.b.panel_cols : whole->kernel->lanes;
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

/* Returns how many of the levels can be inner ones, or -1 if not even one product has room. A batch
 * is to fit in a workspace that is kept, with a tenth to spare for padding. */
static int inner_levels(const cg_job *whole, int levels) {
    const cg_problem *p = &whole->problem;
    const double m = (double)p->m, n = (double)p->n, k = (double)p->k;
    const double room = m * k * (double)cg_size_of(p->a.type) +
                        k * n * (double)cg_size_of(p->b.type) +
                        m * n * (double)cg_size_of(p->out.type) - (double)total_bytes(whole);
    const double one = ldexp((m * k + k * n + m * n) * whole->kernel->word, -2 * levels);
    int inner = (int)cg_min(levels, CG_MAX_INNER);
    while (inner && one * pow(7, inner) > fmin(room, 0.9 * CG_MAX_SPARE))
        inner--;
    return one <= room ? inner : -1;
}

/* In multiply-adds. The passes over a matrix are the scan, its blocks and its leaves, at a price
 * with which one level breaks even on sub-products of side `strassen_min`. Each leaf also starts on
 * cold caches, which takes as long as a cube of a tenth of that side. */
static double cost(const cg_job *whole, int levels, double strassen_min) {
    const cg_problem *p = &whole->problem;
    const int inner = inner_levels(whole, levels);
    if (inner < 0)
        return INFINITY;
    const double m = (double)p->m, n = (double)p->n, k = (double)p->k;
    const double passes = 1 + pow(3, levels - inner) + pow(7.0 / 4, levels);
    const double price = strassen_min / 12 / (1 + 3 + 7.0 / 4);
    const double overhead =
        passes * price * (m * k + k * n + m * n) + pow(7, levels) * pow(strassen_min / 10, 3);
    return pow(7.0 / 8, levels) * m * n * k + overhead / (double)cg_reals_in(p->sum);
}

/* What a level has to save. It costs accuracy, and its passes slow down when other programs load
 * the memory, so a smaller gain can become a loss. */
static const double WORTHWHILE = 0.97;

int cg_strassen_levels(const cg_job *whole, const cg_machine *machine) {
    const cg_problem *p = &whole->problem;
    if (p->mode != CG_FAST || cg_is_integer(p->sum) || whole->route.path != CG_BLOCKED ||
        whole->route.dot || cg_is_gram(p))
        return 0;
    const double strassen_min = (double)cg_thresholds(machine, p->sum).strassen_min;
    const ptrdiff_t shortest = cg_min(cg_min(p->m, p->k), p->n / column_unit(whole));
    double best = (double)p->m * (double)p->n * (double)p->k;
    int chosen = 0;
    /* One level alone leaves no room for a batch, so where it would pay, two pay more. */
    for (int levels = 2; levels <= CG_MAX_LEVELS && shortest >> levels; levels++) {
        const double price = cost(whole, levels, strassen_min) / pow(WORTHWHILE, levels);
        if (price < best) {
            best = price;
            chosen = levels;
        }
    }
    return chosen && is_safe(whole, chosen) ? chosen : 0;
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

/* Lays out a leaf in rows or in columns, and returns the distance to the next leaf. */
static ptrdiff_t lay_out(cg_matrix *leaf, ptrdiff_t rows, ptrdiff_t cols, bool by_rows,
                         cg_type type, const cg_machine *machine) {
    const ptrdiff_t bytes = (by_rows ? cols : rows) * cg_size_of(type);
    const ptrdiff_t stride = cg_round_up(cg_packed_stride(machine, type, bytes), CG_LINE);
    *leaf = cg_row_major(NULL, type, stride);
    if (!by_rows)
        *leaf = cg_transposed(*leaf);
    return cg_round_up(cg_padded_bytes(machine, stride * (by_rows ? rows : cols)), CG_LINE);
}

static cg_batch plan_batch(const cg_job *whole, const cg_machine *machine, int levels) {
    const cg_plan *plan = &whole->plan;
    const cg_problem p = bare_product(whole, 0, NULL);
    const int inner = inner_levels(whole, levels);
    const ptrdiff_t side = (ptrdiff_t)pow(2, levels);
    cg_problem leaf = cg_plain_sums(&p, p.out, p.sum);
    leaf.m /= side;
    leaf.n = cg_round_down(p.n / side, column_unit(whole));
    leaf.k /= side;
    const cg_axis apart = {
        .size = (ptrdiff_t)pow(7, inner),
        .a = lay_out(&leaf.a, leaf.m, leaf.k, cg_runs_along_rows(&p.a, p.m, p.k), p.sum, machine),
        .b = lay_out(&leaf.b, leaf.k, leaf.n, cg_runs_along_rows(&p.b, p.k, p.n), p.sum, machine),
        .out = lay_out(&leaf.out, leaf.m, leaf.n, true, p.sum, machine),
    };
    leaf.a.data =
        p.a.data; /* until there is a workspace: any address but b's, which means a Gram product */
    return (cg_batch){
        .outer = levels - inner,
        .inner = inner,
        .whole = p,
        .leaves = leaf,
        .apart = apart,
        .lines = whole->kernel->lines,
        .team = cg_team_of(whole, plan->member_threads * plan->span_threads * plan->threads),
    };
}

/* The job refers to `axis`, and may change it. */
static void prepare_core(cg_job *core, cg_axis *axis, const cg_batch *batch,
                         const cg_machine *machine) {
    cg_problem stack = batch->leaves;
    *axis = batch->apart;
    stack.stack = axis;
    stack.axes = batch->inner > 0;
    cg_prepare(core, &stack, machine, batch->team.watch);
}

void cg_prepare_strassen_core(cg_job *core, cg_axis *axis, const cg_job *whole,
                              const cg_machine *machine, int levels) {
    const cg_batch batch = plan_batch(whole, machine, levels);
    prepare_core(core, axis, &batch, machine);
}

enum { LAST_TERMS, LAST_COLUMNS, LAST_ROWS, FRINGES };

/* Returns false where that part divides evenly. */
static bool prepare_fringe(cg_job *job, int which, const cg_batch *batch,
                           const cg_machine *machine) {
    const cg_problem *p = &batch->whole, *leaf = &batch->leaves;
    const int levels = batch->outer + batch->inner;
    const ptrdiff_t m = leaf->m << levels, n = leaf->n << levels, k = leaf->k << levels;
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
    cg_prepare(job, &fringe, machine, batch->team.watch);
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

static void run_batches(cg_batch *batch, const cg_job *core, char *workspace) {
    batch->begun = 0;
    for (batch->number = 0; batch->number < (int)pow(7, batch->outer) && !core->watch->cancelled;
         batch->number++) {
        cg_sum_factors(batch);
        cg_run_stack(core, workspace);
        cg_add_products(batch);
    }
}

cg_status cg_run_strassen(const cg_job *whole, const cg_machine *machine, int levels) {
    cg_job core, fringe;
    cg_axis axis;
    cg_batch batch = plan_batch(whole, machine, levels);
    prepare_core(&core, &axis, &batch, machine);
    /* The passes, the leaves' products and the fringes take turns at the workspace's first part. */
    ptrdiff_t bytes =
        cg_max(cg_workspace_bytes(&core), (ptrdiff_t)batch.team.threads * CG_BATCH_SEAT);
    for (int which = 0; which < FRINGES; which++)
        if (prepare_fringe(&fringe, which, &batch, machine))
            bytes = cg_max(bytes, cg_workspace_bytes(&fringe));
    const cg_axis apart = batch.apart;
    const ptrdiff_t leaf_bytes = apart.size * (apart.a + apart.b + apart.out);
    char *workspace = cg_borrow(bytes + leaf_bytes + total_bytes(whole));
    if (!workspace)
        return CG_OUT_OF_MEMORY;
    batch.seats = workspace;
    batch.leaves.a.data = workspace + bytes;
    batch.leaves.b.data = batch.leaves.a.data + apart.size * apart.a;
    batch.leaves.out.data = batch.leaves.b.data + apart.size * apart.b;
    prepare_core(&core, &axis, &batch, machine);
    for (ptrdiff_t index = 0; index < whole->members && !whole->watch->cancelled; index++) {
        batch.whole = bare_product(whole, index, workspace + bytes + leaf_bytes);
        run_batches(&batch, &core, workspace);
        for (int which = 0; which < FRINGES; which++)
            if (prepare_fringe(&fringe, which, &batch, machine))
                cg_run_stack(&fringe, workspace);
        ending e = {whole, cg_member(&whole->problem, index), batch.whole.out};
        cg_for_each(batch.team, cg_ceil_div(batch.whole.m, ENDING_ROWS), conclude_rows, &e);
    }
    cg_give_back(workspace);
    return CG_OK;
}
