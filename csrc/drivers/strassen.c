/* Mode "fast": Strassen's seven products for eight, two or three levels deep.
 *
 *   find the factors that scale all rows and columns to like norms     (strassen_scales.c)
 *   for each batch: one choice at each outer level
 *     sum blocks of a and b into the factors of all inner levels       (strassen_sums.c)
 *     multiply these leaves, as an ordinary stack of products
 *     add the products to the blocks of the result                     (strassen_sums.c)
 *
 * An outer level triples the passes over the three matrices, and an inner one only enlarges the
 * workspace, so as many are inner as memory allows. Sums fused into the nest's packing would touch
 * memory in short runs, and cost about what two levels save. Rows, columns and terms that do not
 * divide evenly are left to three ordinary products. */
#include "drivers/strassen.h"

#include <math.h>
#include <stdlib.h>

#include "drivers/drivers.h"
#include "drivers/strassen_sums.h"
#include "output/epilogue.h"
#include "pack/fullness.h"
#include "runtime/arena.h"

cg_strassen cg_choose_strassen(const cg_plan *whole, const cg_machine *machine) {
    const cg_problem *p = &whole->problem;
    const ptrdiff_t lines = p->m + p->n, members = whole->division.members;
    /* Three real products for a complex one cost nearly as much accuracy as a level does. */
    const bool in_threes = cg_is_complex(p->sum) && whole->route.kernel->needs_full_lines;
    cg_strassen chosen = {cg_paying_levels(whole, machine, CG_MAX_LEVELS - in_threes), NULL};
    if (chosen.levels)
        chosen.sizes = malloc((size_t)(members * lines) * sizeof *chosen.sizes);
    double overlap = chosen.sizes ? 1 : 0;
    for (ptrdiff_t index = 0; index < members && overlap >= CG_STRASSEN_OVERLAP; index++) {
        const cg_problem member = cg_member(p, index);
        overlap = fmin(overlap, cg_least_overlap(&member, whole->route.kernel->loops,
                                                 chosen.sizes + index * lines));
    }
    if (overlap < CG_THIRD_LEVEL_OVERLAP)
        chosen.levels = overlap < CG_STRASSEN_OVERLAP ? 0 : cg_paying_levels(whole, machine, 2);
    return chosen;
}

/* What the kernels compute for one member: all but the epilogue, in out or else in `total`. */
static cg_problem bare_product(const cg_plan *whole, ptrdiff_t index, char *total) {
    cg_problem p = cg_member(&whole->problem, index);
    p.bias.data = NULL;
    p.activation = CG_NO_ACTIVATION;
    return whole->route.direct
               ? p
               : cg_plain_sums(&p, cg_row_major(total, p.sum, p.n * whole->route.kernel->word),
                               p.sum);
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

static cg_batch plan_batch(const cg_plan *whole, const cg_machine *machine, int levels) {
    const cg_problem p = bare_product(whole, 0, NULL);
    const int inner = cg_inner_levels(whole, levels);
    const ptrdiff_t side = (ptrdiff_t)pow(2, levels);
    cg_problem leaf = cg_plain_sums(&p, p.out, p.sum);
    leaf.m /= side;
    leaf.n = cg_round_down(p.n / side, cg_leaf_unit(whole));
    leaf.k /= side;
    const cg_axis apart = {
        .size = (ptrdiff_t)pow(7, inner),
        .a = lay_out(&leaf.a, leaf.m, leaf.k, cg_runs_along_rows(&p.a, p.m, p.k), p.sum, machine),
        .b = lay_out(&leaf.b, leaf.k, leaf.n, cg_runs_along_rows(&p.b, p.k, p.n), p.sum, machine),
        .out = lay_out(&leaf.out, leaf.m, leaf.n, true, p.sum, machine),
    };
    /* Until there is a workspace, any address will do but b's, which would mean a Gram product. */
    leaf.a.data = p.a.data;
    return (cg_batch){
        .outer = levels - inner,
        .inner = inner,
        .whole = p,
        .leaves = leaf,
        .apart = apart,
        .far = apart.size * (apart.a + apart.b + apart.out) > machine->l3.size / 2,
        .loops = whole->route.kernel->loops,
        .team = cg_team_of(whole, cg_count_threads(whole)),
    };
}

/* The plan refers to `axis`, and may change it. */
static void plan_core(cg_plan *core, cg_axis *axis, const cg_batch *batch,
                      const cg_machine *machine) {
    cg_problem stack = batch->leaves;
    *axis = batch->apart;
    stack.stack = axis;
    stack.axes = batch->inner > 0;
    cg_make_plan(core, &stack, axis, cg_bounds_of_types(&stack), machine);
}

void cg_plan_strassen_core(cg_plan *core, cg_axis *axis, const cg_plan *whole,
                           const cg_machine *machine, int levels) {
    const cg_batch batch = plan_batch(whole, machine, levels);
    plan_core(core, axis, &batch, machine);
}

enum { LAST_TERMS, LAST_COLUMNS, LAST_ROWS, FRINGES };

/* Returns false where that part divides evenly. */
static bool plan_fringe(cg_plan *plan, int which, const cg_batch *batch,
                        const cg_machine *machine) {
    const cg_problem *p = &batch->whole, *leaf = &batch->leaves;
    const int levels = batch->outer + batch->inner;
    const ptrdiff_t m = leaf->m << levels, n = leaf->n << levels, k = leaf->k << levels;
    cg_problem fringe;
    if (which == LAST_TERMS) {
        fringe = cg_window(p, 0, 0, m, n);
        fringe = cg_slice(&fringe, k, p->k - k);
        fringe.beta = cg_one(fringe.scale);
    } else if (which == LAST_COLUMNS) {
        fringe = cg_window(p, 0, n, m, p->n - n);
    } else {
        fringe = cg_window(p, m, 0, p->m - m, p->n);
    }
    if (!fringe.m || !fringe.n || !fringe.k)
        return false;
    cg_make_plan(plan, &fringe, NULL, cg_bounds_of_types(&fringe), machine);
    return true;
}

typedef struct {
    const cg_plan *whole;
    cg_problem member;
    cg_matrix total;
} ending;
enum { ENDING_ROWS = 64 };

static void output_rows(void *argument, int thread, ptrdiff_t index) {
    (void)thread;
    const ending *e = argument;
    const cg_problem *p = &e->member;
    const ptrdiff_t i = index * ENDING_ROWS;
    const cg_problem rows = cg_window(p, i, 0, cg_min(ENDING_ROWS, p->m - i), p->n);
    (e->whole->route.direct ? cg_epilogue_of_scaled : cg_epilogue)(e->whole->route.kernel->loops,
                                                                   &rows, cg_from(e->total, i, 0));
}

static void run_batches(cg_batch *batch, const cg_plan *core, char *workspace) {
    batch->begun = 0;
    for (batch->number = 0;
         batch->number < (int)pow(7, batch->outer) && !core->problem.watch->cancelled;
         batch->number++) {
        cg_sum_factors(batch);
        cg_run_stack(core, workspace);
        cg_add_products(batch);
    }
}

cg_status cg_run_strassen(const cg_plan *whole, const cg_machine *machine, cg_strassen chosen) {
    cg_plan core, fringe;
    cg_axis axis;
    cg_batch batch = plan_batch(whole, machine, chosen.levels);
    plan_core(&core, &axis, &batch, machine);
    /* The passes, the leaves' products and the fringes take turns at the workspace's first part. */
    ptrdiff_t bytes = cg_max(core.layout.bytes, (ptrdiff_t)batch.team.threads * CG_BATCH_SCRATCH);
    for (int which = 0; which < FRINGES; which++)
        if (plan_fringe(&fringe, which, &batch, machine))
            bytes = cg_max(bytes, fringe.layout.bytes);
    const ptrdiff_t scales_at = bytes;
    bytes += cg_scales_bytes(&batch.whole);
    const cg_axis apart = batch.apart;
    const ptrdiff_t leaf_bytes = apart.size * (apart.a + apart.b + apart.out);
    char *workspace = cg_borrow(bytes + leaf_bytes + cg_total_bytes(whole));
    if (!workspace)
        return CG_OUT_OF_MEMORY;
    batch.scratch = workspace;
    batch.leaves.a.data = workspace + bytes;
    batch.leaves.b.data = batch.leaves.a.data + apart.size * apart.a;
    batch.leaves.out.data = batch.leaves.b.data + apart.size * apart.b;
    plan_core(&core, &axis, &batch, machine);
    for (ptrdiff_t index = 0; index < whole->division.members && !whole->problem.watch->cancelled;
         index++) {
        batch.whole = bare_product(whole, index, workspace + bytes + leaf_bytes);
        batch.scales =
            cg_make_scales(&batch.whole, chosen.sizes + index * (batch.whole.m + batch.whole.n),
                           workspace + scales_at);
        run_batches(&batch, &core, workspace);
        for (int which = 0; which < FRINGES; which++)
            if (plan_fringe(&fringe, which, &batch, machine))
                cg_run_stack(&fringe, workspace);
        ending e = {whole, cg_member(&whole->problem, index), batch.whole.out};
        cg_for_each(batch.team, cg_ceil_div(batch.whole.m, ENDING_ROWS), output_rows, &e);
    }
    cg_give_back(workspace);
    return CG_OK;
}
