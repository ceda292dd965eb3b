/* Prices work, and counts our own, from the plan that it would get. */
#include "python/accelerate/work.h"

#include <math.h>

#include "distances/plan.h"
#include "drivers/plan_cache.h"
#include "plan/levels.h"
#include "plan/parts.h"

/* clang-format off */
#define FOR_EACH_COUNT(X) \
    X(calls) X(members) X(lines) X(steps) X(slow_steps) X(tails) X(along) X(across) X(written) \
    X(far) X(distant) X(teams) X(serial) X(shared)
/* clang-format on */

double cg_charge(cg_bill *bill, cg_way way, const cg_work *work) {
    const cg_work *prices = &bill->machine->arch->rivals->prices[way];
#define PRICED(count) +prices->count * work->count
    const double time = 0 FOR_EACH_COUNT(PRICED);
    bill->time += time;
#define NOTED(count) bill->ledger[way].count += work->count;
    if (bill->ledger) {
        FOR_EACH_COUNT(NOTED)
    }
    return time;
}

void cg_share(cg_bill *bill, cg_work *work, int threads, double calls) {
    /* L3 is shared with other programs, so it starts to miss long before it is full. */
    const double room = (double)bill->machine->l3.size / 4;
    work->distant = work->far * fmin(fmax(work->far - room, 0) / (2 * room + 1), 1);
    if (threads < 2)
        return;
    const double part = 1.0 / threads;
    bill->threads = (int)cg_max(bill->threads, threads);
    work->teams = calls;
    work->serial = work->steps * (1 - part);
    work->shared = (work->along + work->across + work->written) * (1 - part);
    work->lines *= part;
    work->steps *= part;
    work->slow_steps *= part;
    work->tails *= part;
    work->along *= part;
    work->across *= part;
    work->written *= part;
    work->far *= part;
    work->distant *= part;
}

double cg_far_bytes(const cg_bill *bill, double bytes, int threads) {
    return fmax(bytes - (double)(threads * bill->machine->l2.size), 0);
}

/* Gaps between the elements are read too, up to a line each. */
static double spread_of(const cg_matrix *m, ptrdiff_t rows, ptrdiff_t cols) {
    const ptrdiff_t stride =
        cg_abs(cg_runs_along_rows(m, rows, cols) ? m->col_stride : m->row_stride);
    return (double)rows * (double)cols * (double)cg_clamp(stride, cg_size_of(m->type), CG_LINE);
}

double cg_footprint(const cg_problem *p) {
    double a = spread_of(&p->a, p->m, p->k), b = spread_of(&p->b, p->k, p->n);
    for (int i = 0; i < p->axes; i++) {
        a *= p->stack[i].a ? (double)p->stack[i].size : 1;
        b *= p->stack[i].b ? (double)p->stack[i].size : 1;
    }
    return a + (cg_is_gram(p) ? 0 : b) +
           (double)cg_count_members(p) * cg_bytes_of(&p->out, p->m, p->n);
}

static cg_way way_of(const cg_plan *plan) {
    enum { TINY_SIDE = 4 };
    const cg_route *route = &plan->route;
    const cg_problem *p = &plan->problem;
    if (route->form == CG_FORM_ACROSS || route->form == CG_FORM_TALL)
        return route->form == CG_FORM_TALL ? CG_OWN_TALL : CG_OWN_ACROSS;
    if (route->form == CG_FORM_DOT && !p->axes && cg_are_points(p->sum, p->n, p->k))
        return CG_OWN_POINTS;
    if (route->form == CG_FORM_DOT)
        return route->path == CG_SMALL && p->axes ? CG_OWN_SMALL_DOTS : CG_OWN_DOTS;
    if (route->path == CG_SMALL && p->axes)
        return route->form == CG_FORM_MEMBERS && cg_max(p->n, p->k) <= TINY_SIDE
                   ? CG_OWN_TINY_MEMBERS
                   : CG_OWN_MEMBERS;
    if (route->path == CG_SMALL)
        return CG_OWN_SMALL;
    return route->path == CG_THIN || p->m == 1 ? CG_OWN_FEW_ROWS : CG_OWN_TILES;
}

/* The pieces of work that a thread starts. Small members go in batches along the innermost axis. */
static double count_batches(const cg_plan *plan) {
    const cg_problem *p = &plan->problem;
    const ptrdiff_t together =
        plan->route.path == CG_SMALL && p->axes ? p->stack[p->axes - 1].size : 1;
    return fmax((double)plan->division.members / (double)(together * plan->division.member_threads),
                1);
}

/* The elements in each of the pieces in which a scattered matrix is copied into rows: the axis
 * along which its memory runs, times the first of its columns' or else the next in its memory. */
static double face_of(const cg_extent *rows, const cg_extent *cols) {
    const cg_extent none = {1, PTRDIFF_MAX}, *nearest = &none, *next = &none;
    for (int side = 0; side < 2; side++)
        for (const cg_extent *axis = side ? cols : rows; axis->size; axis++) {
            const ptrdiff_t stride = axis->stride ? cg_abs(axis->stride) : PTRDIFF_MAX;
            if (stride < cg_abs(nearest->stride)) {
                next = nearest;
                nearest = axis;
            } else if (stride < cg_abs(next->stride)) {
                next = axis;
            }
        }
    return (double)nearest->size * (double)(cols->size && nearest != cols ? cols : next)->size;
}

/* Counts the copy of a matrix into rows, or out of them. `calls` are the pieces that are copied by
 * themselves, `members` the faces of a scattered matrix, and `lines` the straight walks. The
 * elements are `steps` if they are converted, `slow_steps` if they are taken one by one, `tails` if
 * they are transposed, and `written` if they go by a table. */
static void count_copy(cg_work *work, const cg_plan *plan, const cg_matrix *m, ptrdiff_t rows,
                       ptrdiff_t cols, ptrdiff_t next, cg_type type) {
    enum { TABLED_FACE = 48 };
    const bool small_stack = plan->route.path == CG_SMALL && plan->problem.axes;
    const bool across = plan->route.form == CG_FORM_ACROSS,
               along = cg_runs_along_rows(m, rows, cols);
    const double batches = count_batches(plan);
    const double copies =
        small_stack && !next && !across ? batches : (double)plan->division.members;
    const double elements = copies * (double)rows * (double)cols;
    const ptrdiff_t size = cg_size_of(m->type), stride = along ? m->col_stride : m->row_stride;
    const bool converts = cg_signed_of(m->type) != cg_signed_of(type);
    const bool joins = small_stack && !cg_is_scattered(m) &&
                       (across || rows == 1 || next == rows * m->row_stride ||
                        (m != &plan->problem.out && cg_stages_side_by_side(m, rows, cols, next)));
    work->calls +=
        joins ? batches * (double)(across ? rows : 1) : copies / plan->division.member_threads;
    double run = (double)(along ? cols : rows);
    if (m->row_axes && m->col_axes) {
        const double face = face_of(m->row_axes, m->col_axes);
        if (!converts && face < TABLED_FACE) {
            work->written += elements;
            return;
        }
        work->members += elements / face;
        run = (double)cg_max((along ? m->col_axes : m->row_axes)->size, 1);
    }
    work->lines += across || cg_is_dense(m, rows, cols) ? 0 : elements / run;
    work->steps += converts ? elements : 0;
    work->slow_steps += stride == size || (across && next == size) ? 0 : elements;
    work->tails += along && !across ? 0 : elements;
    *(along && !across ? &work->along : &work->across) += elements * (double)size;
}

static void charge_copies(cg_bill *bill, const cg_plan *plan) {
    const cg_problem *p = &plan->problem;
    const cg_route *route = &plan->route;
    const cg_axis axis = p->axes ? p->stack[p->axes - 1] : (cg_axis){0};
    const cg_matrix columns = cg_transposed(p->b);
    cg_work work = {0};
    if (route->a == CG_PACKED)
        count_copy(&work, plan, &p->a, p->m, p->k, axis.a, route->kernel->a.type);
    if (route->b == CG_PACKED && route->form == CG_FORM_DOT)
        count_copy(&work, plan, &columns, p->n, p->k, axis.b, route->kernel->b.type);
    else if (route->b == CG_PACKED)
        count_copy(&work, plan, &p->b, p->k, p->n, axis.b, route->kernel->b.type);
    if (!route->direct)
        count_copy(&work, plan, &p->out, p->m, p->n, axis.out, route->kernel->sum);
    work.members /= cg_count_threads(plan);
    cg_share(bill, &work, cg_count_threads(plan), 0);
    cg_charge(bill, route->path == CG_SMALL && p->axes ? CG_OWN_SMALL_COPIES : CG_OWN_COPIES,
              &work);
}

/* What is left of the arithmetic in mode "fast". Winograd's kernels save about as much as a level
 * of Strassen's method does. */
static double share_of_multiplications(const cg_plan *plan, const cg_machine *machine) {
    static const double LEVEL = 7.0 / 8;
    if (plan->problem.mode != CG_FAST)
        return 1;
    return pow(LEVEL, cg_paying_levels(plan, machine, CG_MAX_LEVELS) +
                          plan->route.kernel->needs_full_lines);
}

/* The kernel's calls, or what stands for them: tiles, sums of a dot kernel, or rows that stream. */
static double count_starts(const cg_plan *plan) {
    const cg_problem *p = &plan->problem;
    const cg_kernel *kernel = plan->route.kernel;
    switch (plan->route.form) {
    case CG_FORM_DOT:
    case CG_FORM_TALL: return (double)p->m * (double)p->n;
    case CG_FORM_ACROSS: return (double)p->m * (double)p->n / kernel->lanes;
    case CG_FORM_STREAM: return (double)p->m * (double)p->k;
    default: return (double)cg_ceil_div(p->m, kernel->mr) * (double)cg_ceil_div(p->n, kernel->nr);
    }
}

/* The `steps` are the planner's cycles. That only has to rank routes, so what it is vague about is
 * counted once more: `slow_steps` are the vector instructions that the terms need, and `tails`
 * those of whole tiles beyond that. The operands are `along` if they are read in place, else
 * `across`. */
static void charge_kernel(cg_bill *bill, const cg_plan *plan) {
    const cg_problem *p = &plan->problem;
    const cg_route *route = &plan->route;
    const cg_kernel *kernel = route->kernel;
    const double members = (double)plan->division.members, sums = (double)p->m * (double)p->n;
    const double a = members * cg_bytes_of(&p->a, p->m, p->k),
                 b = members * cg_bytes_of(&p->b, p->k, p->n);
    const double share = share_of_multiplications(plan, bill->machine);
    const double depth =
        members * share * (route->gram ? 0.5 : 1) * (double)p->k / cg_terms_at_once(kernel);
    const bool in_tiles = route->form == CG_FORM_TILE || route->form == CG_FORM_MEMBERS;
    const double covered = route->form == CG_FORM_MEMBERS
                               ? (double)p->m * (double)cg_round_up(p->n, kernel->lanes)
                               : count_starts(plan) * kernel->mr * kernel->nr;
    const int threads = cg_count_threads(plan);
    const double packed = a * (route->a == CG_PACKED) + b * (route->b == CG_PACKED);
    cg_work work = {.calls = count_batches(plan),
                    .members = (p->axes ? members : 0) / plan->division.member_threads,
                    .lines = members * count_starts(plan),
                    .steps = members * share * route->cycles,
                    .slow_steps = depth * sums,
                    .tails = in_tiles ? depth * (covered - sums)
                                      : members * sums * (p->k % kernel->lanes > 0),
                    .along = a + b - packed,
                    .across = packed,
                    .written = members * cg_bytes_of(&p->out, p->m, p->n),
                    .far = cg_far_bytes(bill, cg_footprint(p), threads)};
    cg_share(bill, &work, threads, plan->division.member_threads > 1 ? 1 : members);
    cg_charge(bill, way_of(plan), &work);
    if (!cg_is_integer(kernel->sum))
        return;
    /* Their multiplications are slower, the more so in 64 bits, and bools are packed into bits. */
    const double steps = work.slow_steps + in_tiles * work.tails / 2;
    cg_charge(bill, CG_OWN_INTEGERS,
              &(cg_work){.calls = 1,
                         .steps = kernel->word == sizeof(int64_t) ? 0 : steps,
                         .slow_steps = kernel->word == sizeof(int64_t) ? steps : 0,
                         .along = kernel->group > 1 && !cg_is_bits(&kernel->a) ? work.across : 0,
                         .across = cg_is_bits(&kernel->a) ? work.across : 0,
                         .written = p->out.type == CG_BOOL ? work.written : 0});
}

/* `members` is 1 where the plan is made afresh, `lines` where it is weighed against a product of
 * real parts, and `tails` where it needs a workspace. `serial` is 1 with a stack, and `slow_steps`
 * are the scattered matrices. A result that is mirrored is `across`, with its rows as `steps`, and
 * one that is checked is `written`. */
static void charge_call(cg_bill *bill, const cg_problem *given, const cg_plan *plan) {
    const cg_problem *p = &plan->problem;
    const double result = (double)plan->division.members * cg_bytes_of(&p->out, p->m, p->n);
    const int scattered =
        cg_is_scattered(&p->a) + cg_is_scattered(&p->b) + cg_is_scattered(&p->out);
    const bool mixed = cg_is_complex(given->a.type) != cg_is_complex(given->b.type);
    cg_charge(bill, CG_OWN_CALL,
              &(cg_work){.calls = 1,
                         .members = p->axes || scattered || p->triangle ||
                                    !cg_is_worth_caching(p->m, p->n, p->k),
                         .lines = mixed,
                         .serial = given->axes > 0,
                         .steps = plan->route.gram && !p->triangle ? (double)p->m : 0,
                         .slow_steps = scattered,
                         .tails = plan->layout.bytes > 0,
                         .across = plan->route.gram && !p->triangle ? result : 0,
                         .written = mixed ? result : 0});
}

/* A scan of floats is taken to find what is usual. */
void cg_charge_own_product(cg_bill *bill, const cg_problem *problem) {
    cg_axis axes[CG_MAX_AXES];
    cg_part_axes parts;
    cg_problem p = *problem;
    cg_simplify(&p, axes);
    if (cg_is_complex(p.sum))
        cg_view_parts(&p, axes, &parts, bill->machine);
    const bool scans = !cg_is_integer(p.sum) && cg_scan_before_route(&p, bill->machine).limit;
    cg_plan plan;
    cg_make_plan(&plan, &p, axes, scans ? (cg_bounds){1, 1} : cg_bounds_of_types(&p),
                 bill->machine);
    charge_call(bill, problem, &plan);
    charge_copies(bill, &plan);
    charge_kernel(bill, &plan);
}

/* `members` are the points, `lines` the pairs, and `slow_steps` the terms of whole tiles. */
void cg_charge_own_distances(cg_bill *bill, const cg_distances *call) {
    enum { TILE_SIDE = 4 };
    const cg_distances turned = cg_turned_for_speed(call);
    const cg_distance_plan plan = cg_plan_distances(&turned, bill->machine, CG_UNFIT);
    const double half = call->condensed ? 0.5 : 1, m = (double)turned.m, n = (double)turned.n;
    const double x = cg_bytes_of(&turned.x, turned.m, call->d),
                 y = cg_bytes_of(&turned.y, call->d, turned.n);
    cg_work work = {.calls = 1,
                    .members = (m + n) / plan.threads,
                    .lines = half * m * n,
                    .steps = plan.cycles,
                    .slow_steps = half * (double)cg_max(turned.m, TILE_SIDE) *
                                  (double)cg_round_up(turned.n, TILE_SIDE) *
                                  (double)cg_words_of_point(plan.form, call->d),
                    .along = x,
                    .across = y,
                    .far = cg_far_bytes(bill, x + y, plan.threads)};
    cg_share(bill, &work, plan.threads, 1);
    const bool in_words = plan.form == CG_ITS_FLAGS || plan.form == CG_ITS_BYTES;
    cg_charge(bill,
              in_words                       ? CG_OWN_BITS
              : plan.finish == CG_BY_LENGTHS ? CG_OWN_COSINES
                                             : CG_OWN_DIFFERENCES,
              &work);
}
