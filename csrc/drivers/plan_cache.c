/* Makes cached plans, and keeps the cache for the products that come as a cg_problem. */
#include "drivers/plan_cache.h"

#include "drivers/drivers.h"
#include "output/epilogue.h"
#include "plan/levels.h"
#include "plan/packing.h"
#include "runtime/stack_room.h"

/* A blocked plan qualifies if it has one block, one thread, and nothing to fetch ahead. That of
 * integers may rest on a scan of their values. */
static bool is_one_run(const cg_plan *plan, const cg_machine *machine) {
    const cg_route *route = &plan->route;
    const cg_problem *p = &plan->problem;
    if (route->a != CG_IN_PLACE || route->b != CG_IN_PLACE ||
        (!route->direct && p->m * p->n * route->kernel->word > CG_PIECE))
        return false;
    return route->path == CG_SMALL ||
           (route->path == CG_BLOCKED && !cg_is_integer(p->sum) && cg_count_threads(plan) == 1 &&
            !plan->division.slice && p->k <= plan->blocks.kc && p->n <= plan->blocks.nc &&
            !plan->blocks.prefetch_c && !cg_paying_levels(plan, machine, CG_MAX_LEVELS));
}

CG_NOINLINE void describe(cg_cached_plan *to, const cg_problem *problem,
                          const cg_machine *machine) {
    cg_problem simple = *problem;
    cg_plan plan;
    simple.threads = cg_threads_for(problem);
    cg_simplify(&simple, NULL);
    cg_make_plan(&plan, &simple, NULL, cg_bounds_of_types(&simple), machine);
    const cg_problem *p = &plan.problem;
    const cg_matrix buffer = cg_row_major(NULL, p->sum, p->n * cg_size_of(p->sum));
    to->kernel = is_one_run(&plan, machine) ? cg_kernel_entry(&plan) : NULL;
    to->rows = p->m;
    to->mr = plan.blocks.mr;
    to->whole_strips = cg_whole_strips(&plan, p->m);
    to->transposed = plan.route.transposed;
    to->direct = plan.route.direct;
    to->tiles.cols = p->n;
    to->tiles.k = p->k;
    cg_start_tiles(&plan, &to->tiles);
    cg_aim_a(&plan, &to->tiles, &p->a, NULL);
    cg_aim_b(&plan, &to->tiles, &p->b, NULL);
    cg_aim_c(&to->tiles, to->direct ? &p->out : &buffer);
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

CG_INLINE bool is_plain(const cg_matrix *m, cg_type type) {
    return m->type == type && !m->swapped && !m->conjugate && !m->panel_cols && !m->row_axes;
}

/* Whether the key below says all that the plan depends on. */
CG_INLINE bool has_key(const cg_problem *p) {
    const cg_type type = p->sum;
    return !p->axes && !p->triangle && !p->consumer && !p->cold &&
           p->operation == CG_SUM_OF_PRODUCTS && cg_is_worth_caching(p->m, p->n, p->k) &&
           is_plain(&p->a, type) && is_plain(&p->b, type) && is_plain(&p->out, type) &&
           p->b.bound == 0 && !cg_is_empty_sum(p);
}

CG_NOINLINE void run_through_buffer(cg_cached_plan *r, const cg_problem *p, const cg_loops *loops) {
    cg_piece buffer;
    const cg_update plain = cg_plain_update(p->sum);
    const cg_matrix sums = cg_row_major(buffer.bytes, p->sum, r->tiles.c_row);
    cg_run_cached_plan(r, p->a.data, p->b.data, buffer.bytes, &plain);
    cg_epilogue(loops, p, r->transposed ? cg_transposed(sums) : sums);
}

static cg_plan_cache table;

/* `type` is that of the sums. */
CG_INLINE bool try_as(const cg_type type, const cg_problem *p, const cg_machine *machine) {
    if (!has_key(p))
        return false;
    const bool simple = cg_kernel_can_scale(p), has_epilogue = p->bias.data || p->activation;
    /* What else decides whether a triangle is mirrored is not in the key. */
    if (p->a.data == p->b.data && p->n >= machine->arch->paths.gram_side)
        return false;
    const uint64_t kind = p->sum << 3 | p->mode << 1 | simple;
    const uint64_t key[CG_MOST_KEY_WORDS] = {cg_sides_key(p->m, p->n, p->k) | kind,
                                             (uint64_t)p->a.row_stride,
                                             (uint64_t)p->a.col_stride,
                                             (uint64_t)p->b.row_stride,
                                             (uint64_t)p->b.col_stride,
                                             (uint64_t)p->out.row_stride,
                                             (uint64_t)p->out.col_stride,
                                             machine->serial * (CG_MAX_THREADS + 1) +
                                                 (size_t)cg_threads_for(p)};
    cg_plan_entry *e = cg_entry_for(table, (uint64_t[]){key[0], key[1] + 3 * key[3] + 5 * key[5]});
    cg_cached_plan r;
    if (!cg_recall(e, key, CG_MOST_KEY_WORDS, &r) &&
        !cg_cache_plan(e, key, CG_MOST_KEY_WORDS, p, machine, &r))
        return false;
    if (!r.kernel || ((has_epilogue || !r.direct) && !cg_has_stack_room()))
        return false;
    if (!r.direct) {
        run_through_buffer(&r, p, machine->isa->loops);
        return true;
    }
    const cg_update update = cg_update_by(type, p->alpha.data, p->beta);
    cg_run_cached_plan(&r, p->a.data, p->b.data, p->out.data, &update);
    if (has_epilogue)
        cg_epilogue_of_scaled(machine->isa->loops, p, p->out);
    return true;
}

/* The usual types get a copy each, in which their traits are constants. */
bool cg_try_cached_plan(const cg_problem *p, const cg_machine *machine) {
    if (p->sum == CG_F32 && p->scale == CG_F32)
        return try_as(CG_F32, p, machine);
    if (p->sum == CG_F64 && p->scale == CG_F64)
        return try_as(CG_F64, p, machine);
    return try_as(p->sum, p, machine);
}
