/* Divides a product among threads. */
#include "plan/division.h"

#include <math.h>

/* These keep a call's memory within its promised bound. */
enum {
    PARTIAL_BYTES = 512 * CG_KIB, /* the largest result that is summed slice by slice at once */
    PARTIALS_BUDGET = 8 * CG_MIB,
    MOST_PARTIALS = 1024,
    NARROWEST_PART = 256, /* columns, so that a part of a larger result is not a sliver */
};

/* Whole words, and whole groups of a stored b's rows, for every kernel. */
enum { SLICE_UNIT = 256 };

static ptrdiff_t at_most(double value, ptrdiff_t limit) {
    return value < (double)limit ? cg_max((ptrdiff_t)value, 1) : limit;
}

/* How many of `threads` to spread over `count` equal items; the rest work within items. */
static int threads_across(ptrdiff_t count, double threads_fed_by_one, int threads,
                          const cg_thread_limits *limits) {
    if (count == 1 || threads_fed_by_one < limits->inner_surplus * threads)
        return (int)cg_min(count, threads);
    int across = threads;
    while (threads % across || (count % across && count < limits->tasks * across))
        across--;
    return across;
}

/* How many threads one member has enough work for. A result that fits in the near caches has to
 * move between cores when it is shared out, which can take longer than a short k's arithmetic. */
static double count_threads_fed(const cg_problem *p, double cycles, const cg_machine *machine) {
    const cg_thread_limits *limits = &machine->arch->threads;
    const double bytes = (double)p->m * (double)p->n * (double)cg_size_of(p->out.type);
    if (!p->axes && bytes <= (double)(limits->moved_l2s * machine->l2.size))
        cycles = fmax(cycles - machine->arch->costs.sharing * bytes, cycles * limits->least_share);
    return limits->work_per_cycle * cycles / (double)cg_thread_work(machine, p->sum);
}

/* Returns the length of a slice, or 0 to leave k whole. */
static ptrdiff_t choose_slice(const cg_problem *p, const cg_route *route, const cg_division *d,
                              const cg_microarch *arch) {
    const cg_thread_limits *limits = &arch->threads;
    const cg_kernel *kernel = route->kernel;
    const bool fixed_runs = cg_has_fixed_runs(p);
    /* This mode applies beta first and alpha to each run. Where the kernel cannot do that in out,
     * each run becomes a slice, so that the epilogue does. */
    if (fixed_runs && !route->direct && !cg_is_unscaled(p))
        return p->k > CG_REPRODUCIBLE_RUN ? CG_REPRODUCIBLE_RUN : 0;
    const bool thin = route->path == CG_THIN;
    const ptrdiff_t row_bytes = p->n * kernel->word;
    const double parts = thin && route->b != CG_PREPACKED
                             ? (double)row_bytes / (double)limits->stream_bytes
                             : (double)cg_ceil_div(p->m, arch->blocks.transposed_rows) *
                                   (double)cg_ceil_div(row_bytes, limits->part_bytes);
    if (parts * (double)d->members >= (double)limits->wanted_parts ||
        p->m * row_bytes > PARTIAL_BYTES)
        return 0;
    /* Slices would break up those streams, so they are made only for want of other tasks. */
    const ptrdiff_t task_cols =
        (route->form == CG_FORM_DECODE ? 1 : arch->blocks.thin_panels) * kernel->nr;
    if (cg_streams_panels(route) &&
        cg_ceil_div(p->n, task_cols) >=
            at_most(route->cycles / (double)limits->task_cycles, limits->wanted_parts / 2))
        return 0;
    const ptrdiff_t shortest =
        (thin ? limits->shortest_thin_slice : limits->shortest_slice) * kernel->group;
    /* A result of one part has nothing else to share out, so a few shorter slices repay. */
    const ptrdiff_t short_ones = parts * (double)d->members <= 1 && !thin
                                     ? cg_min(p->k * limits->tasks / shortest, limits->tasks)
                                     : 0;
    const ptrdiff_t slices = cg_min(
        cg_max(p->k / shortest, short_ones),
        at_most(route->cycles / (double)limits->task_cycles, limits->tasks * limits->wanted_parts));
    if (slices < 2)
        return 0;
    if (fixed_runs) /* any split gives the same bits here, so it is made only for threads */
        return d->threads > 1 ? CG_REPRODUCIBLE_RUN : 0;
    const ptrdiff_t unit =
        (ptrdiff_t)(route->form == CG_FORM_STREAM ? CG_SLAB : CG_TICK) * kernel->group;
    const ptrdiff_t grain =
        cg_depth_grain(p, cg_depth_unit(kernel), arch->blocks.longest_boxed_run);
    return cg_round_up(cg_ceil_div(p->k, slices),
                       route->form == CG_FORM_STREAM || grain == cg_depth_unit(kernel) ? unit
                                                                                       : grain);
}

/* Narrows the division to one slice of one part of the result. */
static void divide_slices(cg_division *d, const cg_problem *p, const cg_kernel *kernel,
                          double threads_fed, const cg_thread_limits *limits) {
    const ptrdiff_t slices = cg_ceil_div(p->k, d->slice), elements = PARTIAL_BYTES / kernel->word;
    if (p->m * p->n > elements)
        d->n = cg_min(p->n, cg_round_down(cg_max(elements / p->m, NARROWEST_PART), kernel->nr));
    d->m = cg_min(p->m, elements / d->n);
    d->k = d->slice;
    d->direct = true;
    d->triangle &= p->triangle || (d->m == p->m && d->n == p->n);
    const ptrdiff_t room =
        PARTIALS_BUDGET / d->member_threads / cg_max(cg_partial_bytes(d, kernel), 1);
    d->slice_batch = cg_min(
        slices, d->threads == 1 ? 1 : cg_round_down(cg_min(room, MOST_PARTIALS), d->threads));
    d->slice_threads =
        threads_across(d->slice_batch, threads_fed / (double)slices, d->threads, limits);
    d->threads /= d->slice_threads;
}

cg_division cg_divide(const cg_problem *p, const cg_route *route, const cg_machine *machine) {
    const cg_thread_limits *limits = &machine->arch->threads;
    cg_division d = {.members = cg_count_members(p),
                     .grain = 1,
                     .slice_threads = 1,
                     .m = p->m,
                     .n = p->n,
                     .k = p->k,
                     .direct = route->direct,
                     .triangle = route->gram};
    const bool small = route->path == CG_SMALL;
    const double threads_fed = count_threads_fed(p, route->cycles, machine);
    const int threads = (int)at_most((double)d.members * threads_fed, p->threads);
    d.brief = (double)d.members * route->cycles < (double)limits->brief_cycles;
    if (p->axes)
        d.grain = at_most((double)(limits->tasks * limits->task_cycles) / route->cycles + 1,
                          cg_ceil_div(d.members, limits->tasks * threads));
    if (route->form == CG_FORM_ACROSS)
        d.grain = cg_round_up(d.grain, CG_LINE / route->kernel->word);
    d.member_threads = threads_across(d.members, small ? 0 : threads_fed, threads, limits);
    d.threads = small ? 1 : threads / d.member_threads;
    /* Slices are added up, which would be wrong for the largest of some values. */
    if (!small && route->path != CG_SCALE && !p->consumer && p->operation != CG_LARGEST_DIFFERENCE)
        d.slice = choose_slice(p, route, &d, machine->arch);
    if (route->most_terms && p->k > route->most_terms) { /* the kernel's sums would overflow */
        const ptrdiff_t longest = cg_round_down(route->most_terms, SLICE_UNIT);
        d.slice = cg_min(d.slice, longest);
        d.k = cg_round_up(cg_ceil_div(p->k, cg_ceil_div(p->k, longest)), SLICE_UNIT);
    }
    if (d.slice)
        divide_slices(&d, p, route->kernel, threads_fed, limits);
    return d;
}
