/* Makes cached plans, and keeps the cache for the products that come as a cg_problem. */
#include "drivers/plan_cache.h"

#include "drivers/drivers.h"
#include "drivers/plan_key.h"
#include "output/epilogue.h"
#include "plan/levels.h"
#include "plan/packing.h"
#include "runtime/stack_room.h"

static bool can_copy(const cg_plan *plan, const cg_matrix *m, ptrdiff_t rows, ptrdiff_t cols) {
    return plan->route.path == CG_SMALL && cg_holds(m, plan->route.kernel->sum) &&
           rows * cols * cg_size_of(m->type) <= CG_PIECE &&
           (cg_abs(m->row_stride) | cg_abs(m->col_stride)) <= INT32_MAX;
}

/* A blocked plan qualifies if it has one block, one thread, and nothing to fetch ahead. That of
 * integers may rest on a scan of their values. */
static bool is_one_run(const cg_plan *plan, const cg_machine *machine) {
    const cg_route *route = &plan->route;
    const cg_problem *p = &plan->problem;
    if ((route->a != CG_IN_PLACE && !can_copy(plan, &p->a, p->m, p->k)) ||
        (route->b != CG_IN_PLACE && !can_copy(plan, &p->b, p->k, p->n)) ||
        (!route->direct && p->m * p->n * route->kernel->word > CG_PIECE))
        return false;
    return route->path == CG_SMALL ||
           (route->path == CG_BLOCKED && !cg_is_integer(p->sum) && cg_count_threads(plan) == 1 &&
            !plan->division.slice && p->k <= plan->blocks.kc && p->n <= plan->blocks.nc &&
            !plan->blocks.prefetch_c && !cg_paying_levels(plan, machine, CG_MAX_LEVELS));
}

static uint64_t strides_of(cg_matrix m) {
    return (uint64_t)m.row_stride << 32 | (uint32_t)m.col_stride;
}

CG_NOINLINE void describe(cg_cached_plan *to, const cg_problem *problem,
                          const cg_machine *machine) {
    cg_problem simple = *problem;
    cg_plan plan;
    simple.threads = cg_threads_for(problem);
    cg_simplify(&simple, NULL);
    cg_make_plan(&plan, &simple, NULL, cg_bounds_of_types(&simple), machine);
    const cg_problem *p = &plan.problem;
    const cg_route *route = &plan.route;
    const cg_matrix rows_of_k = cg_row_major(NULL, p->sum, p->k * cg_size_of(p->sum)),
                    rows_of_n = cg_row_major(NULL, p->sum, p->n * cg_size_of(p->sum)),
                    columns_of_k = cg_transposed(rows_of_k);
    const bool by_columns = route->form == CG_FORM_DOT;
    const int b_copy = route->b == CG_IN_PLACE ? 0
                       : by_columns            ? CG_COPIES_B_BY_COLUMNS
                                               : CG_COPIES_B;
    to->copies = (unsigned char)((route->a != CG_IN_PLACE) * CG_COPIES_A | b_copy |
                                 !route->direct * CG_COPIES_SUMS);
    to->type = (unsigned char)p->sum;
    to->a_source = strides_of(p->a);
    to->b_source = strides_of(by_columns ? cg_transposed(p->b) : p->b);
    to->kernel = is_one_run(&plan, machine) ? cg_kernel_entry(&plan) : NULL;
    to->rows = p->m;
    to->mr = plan.blocks.mr;
    to->whole_strips = cg_whole_strips(&plan, p->m);
    to->transposed = route->transposed;
    to->tiles.cols = p->n;
    to->tiles.k = p->k;
    cg_start_tiles(&plan, &to->tiles);
    cg_aim_a(&plan, &to->tiles, to->copies & CG_COPIES_A ? &rows_of_k : &p->a, NULL);
    cg_aim_b(&plan, &to->tiles, !b_copy ? &p->b : by_columns ? &columns_of_k : &rows_of_n, NULL);
    cg_aim_c(&to->tiles, route->direct ? &p->out : &rows_of_n);
}

bool cg_cache_plan(cg_plan_entry *e, const uint64_t *key, int words, const cg_problem *p,
                   const cg_machine *machine, cg_cached_plan *to) {
    if (!cg_has_stack_room())
        return false;
    describe(to, p, machine);
    size_t version = atomic_load_explicit(&e->version, memory_order_relaxed);
    if (version & 1 || !atomic_compare_exchange_strong(&e->version, &version, version + 1))
        return true;
    for (int i = 0; i < words; i++)
        atomic_store_explicit(&e->key[i], key[i], memory_order_release);
#define STORED(name, type, place) atomic_store_explicit(&e->name, to->place, memory_order_release);
    CG_CACHED_FIELDS(STORED)
    atomic_store_explicit(&e->version, version + 2, memory_order_release);
    return true;
}

CG_INLINE const void *copied(const cg_loops *loops, cg_piece *to, const void *from, cg_type type,
                             uint64_t strides, ptrdiff_t rows, ptrdiff_t cols) {
    cg_gather(loops, to->bytes, from, type, (int32_t)(strides >> 32), (int32_t)strides, rows, cols);
    return to->bytes;
}

bool cg_run_with_copies(cg_cached_plan *r, const void *a, const void *b, void *c,
                        const cg_update *update, const cg_loops *loops) {
    if (!cg_has_stack_room())
        return false;
    cg_piece a_copy, b_copy;
    const void **left = r->transposed ? &b : &a, **right = r->transposed ? &a : &b;
    const ptrdiff_t k = r->tiles.k, n = r->tiles.cols;
    if (r->copies & CG_COPIES_A)
        *left = copied(loops, &a_copy, *left, r->type, r->a_source, r->rows, k);
    if (r->copies & CG_COPIES_B)
        *right = copied(loops, &b_copy, *right, r->type, r->b_source, k, n);
    if (r->copies & CG_COPIES_B_BY_COLUMNS)
        *right = copied(loops, &b_copy, *right, r->type, r->b_source, n, k);
    cg_run_cached_plan(r, a, b, c, update);
    return true;
}

CG_INLINE bool is_plain(const cg_matrix *m, cg_type type) {
    return m->type == type && !m->conjugate;
}

CG_NOINLINE bool run_through_buffer(cg_cached_plan *r, const cg_problem *p, const cg_loops *loops) {
    cg_piece buffer;
    const cg_update plain = cg_plain_update(p->sum);
    const cg_matrix sums = cg_row_major(buffer.bytes, p->sum, r->tiles.c_row);
    if (!cg_run_with_copies(r, p->a.data, p->b.data, buffer.bytes, &plain, loops))
        return false;
    cg_epilogue(loops, p, r->transposed ? cg_transposed(sums) : sums);
    return true;
}

static cg_plan_cache table;

/* `type` is that of the sums. */
CG_INLINE bool try_as(const cg_type type, const cg_problem *p, const cg_machine *machine) {
    if (!is_plain(&p->a, type) || !is_plain(&p->b, type) || !is_plain(&p->out, type) ||
        p->b.bound != 0 || !cg_has_plan_key(p, machine))
        return false;
    const bool has_epilogue = p->bias.data || p->activation;
    uint64_t key[CG_MOST_KEY_WORDS];
    cg_make_plan_key(key, p, machine);
    cg_plan_entry *e = &table[cg_place_of_plan(key)];
    cg_cached_plan r;
    if (!cg_recall(e, key, CG_MOST_KEY_WORDS, &r) &&
        !cg_cache_plan(e, key, CG_MOST_KEY_WORDS, p, machine, &r))
        return false;
    if (!r.kernel || ((has_epilogue || r.copies) && !cg_has_stack_room()))
        return false;
    if (r.copies & CG_COPIES_SUMS)
        return run_through_buffer(&r, p, machine->isa->loops);
    const cg_update update = cg_update_by(type, p->alpha.data, p->beta);
    if (!r.copies)
        cg_run_cached_plan(&r, p->a.data, p->b.data, p->out.data, &update);
    else if (!cg_run_with_copies(&r, p->a.data, p->b.data, p->out.data, &update,
                                 machine->isa->loops))
        return false;
    if (has_epilogue)
        cg_epilogue_of_scaled(machine->isa->loops, p, p->out);
    return true;
}

/* The usual types get a copy each, in which their traits are constants. gcc sees that only if it
 * compares each of the two fields by itself. */
bool cg_try_cached_plan(const cg_problem *p, const cg_machine *machine) {
    switch (p->scale) {
    case CG_F32: return p->sum == CG_F32 && try_as(CG_F32, p, machine);
    case CG_F64: return p->sum == CG_F64 && try_as(CG_F64, p, machine);
    default: return try_as(p->sum, p, machine);
    }
}
