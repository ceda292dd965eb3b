/* Sizes a routed product's blocks, team and workspace. It reads shapes and caches, never data. */
#include <math.h>

#include "job.h"

enum {
    SHARED_BUDGET = 40 * CG_MIB, /* for all blocks of a and scratch that threads share */
    PARTIALS_BUDGET = 8 * CG_MIB,
    PARTIAL_BYTES = 512 * CG_KIB,  /* the largest result that is summed span by span at once */
    CHUNK_BYTES = 32 * CG_KIB,     /* rows of a that are packed and used while in the near caches */
    STREAMED_BYTES = 512 * CG_KIB, /* the same where a is read in place, in a few long streams */
    SCRATCH_BYTES = 128 * CG_KIB,
    SLABS_BYTES = 12 * CG_KIB, /* of b, packed at once and used while in L1 */
    TRANSPOSED_ROWS = 48, /* at least so many, so that each read of a's columns is whole lines */
    LONG_RUN = 4096,      /* words; where no strip of a is reused, L1 does not limit a run */
    STREAM_BYTES = 16 * CG_KIB, /* the least of a row of b that is worth a thread's stream */
    MAX_COLUMN_BLOCKS = 128,
    /* For each thread. More would pack b less often, but each row of the result may lie in a page
       of its own, and a TLB holds 1,500 or so. */
    ROWS_IN_REACH = 1100,
    ROWS_FOR_OWN_B = 8, /* a thread with fewer spends longer copying b again than it saves */
    SHORT_SUMS = 128,   /* up to this k, writing the result takes much of the time */
    /* A product with fewer independent parts than this has its k cut up, on any machine. */
    WANTED_PARTS = 32,
    TASK_CYCLES = 50 * 1000,   /* a claim's cost disappears in this much work */
    BRIEF_CYCLES = 150 * 1000, /* about what it takes a sleeping thread to get to work */
};

/* Returns the offset of `bytes` more in a workspace that has `*used`. A line is left before each
 * buffer: a dot kernel may read that far back. */
static ptrdiff_t reserve(ptrdiff_t *used, ptrdiff_t bytes) {
    if (!bytes)
        return 0;
    const ptrdiff_t offset = *used + CG_LINE;
    *used = offset + cg_round_up(bytes, CG_LINE);
    return offset;
}

/* Cuts `length` in equal parts of at most about `most`, a multiple of `unit` each. */
static ptrdiff_t even_part(ptrdiff_t length, ptrdiff_t most, ptrdiff_t unit) {
    return cg_round_up(cg_ceil_div(length, cg_ceil_div(length, most)), unit);
}

static ptrdiff_t at_most(double value, ptrdiff_t limit) {
    return value < (double)limit ? cg_max((ptrdiff_t)value, 1) : limit;
}

/* How many of `threads` to spread over `count` equal items; the rest work within items. */
static int threads_across(ptrdiff_t count, double threads_fed_by_one, int threads) {
    if (count == 1 || threads_fed_by_one < 16.0 * threads)
        return (int)cg_min(count, threads);
    int across = threads;
    while (threads % across || (count % across && count < 4 * (ptrdiff_t)across))
        across--;
    return across;
}

static void plan_small(cg_job *job) {
    const cg_problem *p = &job->problem;
    const cg_route *route = &job->route;
    cg_plan *plan = &job->plan;
    const ptrdiff_t word = job->kernel->word;
    const ptrdiff_t a = route->a == CG_PRIVATE ? p->m * p->k * word : 0;
    const ptrdiff_t b = route->b == CG_PRIVATE ? p->k * p->n * word : 0;
    const ptrdiff_t c = route->direct ? 0 : p->m * p->n * word;
    plan->kc = plan->depth = p->k;
    plan->chunk = plan->grain;
    const ptrdiff_t member_bytes = cg_max(a + b + p->m * p->n * word, 1);
    if (p->axes && (a + b + c || p->bias.data || p->activation))
        plan->chunk = cg_clamp(CHUNK_BYTES / 2 / member_bytes, 1, plan->grain);
    plan->seat.a = reserve(&plan->seat.bytes, plan->chunk * a);
    plan->seat.b = reserve(&plan->seat.bytes, plan->chunk * b);
    plan->seat.c = reserve(&plan->seat.bytes, plan->chunk * c);
    plan->member.bytes = plan->seat.bytes;
}

/* Returns the length of a span, or 0 to leave k whole. */
static ptrdiff_t choose_span(const cg_job *job, int threads) {
    const cg_problem *p = &job->problem;
    const cg_kernel *kernel = job->kernel;
    const bool fixed_runs = cg_has_fixed_runs(p);
    /* Scratch holds plain sums, but this mode applies alpha to each run and beta before them. */
    if (fixed_runs && !job->route.direct && !cg_is_unscaled(p))
        return p->k > CG_REPRODUCIBLE_RUN ? CG_REPRODUCIBLE_RUN : 0;
    const bool thin = job->route.path == CG_THIN;
    const ptrdiff_t row_bytes = p->n * kernel->word;
    const double parts = thin && job->route.b != CG_PREPACKED
                             ? (double)row_bytes / STREAM_BYTES
                             : ceil((double)p->m / TRANSPOSED_ROWS) * ceil((double)row_bytes / 512);
    if (parts * (double)job->members >= WANTED_PARTS || p->m * row_bytes > PARTIAL_BYTES)
        return 0;
    /* Long enough that adding up the partial results costs about a hundredth of making them. */
    const ptrdiff_t shortest = (thin ? 512 : 2048) * (ptrdiff_t)kernel->group;
    const ptrdiff_t spans =
        cg_min(p->k / shortest, at_most(job->route.cycles / TASK_CYCLES, 4 * WANTED_PARTS));
    if (spans < 2)
        return 0;
    if (fixed_runs) /* any split gives the same bits here, so it is made only for threads */
        return threads > 1 ? CG_REPRODUCIBLE_RUN : 0;
    return cg_round_up(cg_ceil_div(p->k, spans),
                       (ptrdiff_t)(job->route.stream ? CG_SLAB : CG_TICK) * kernel->group);
}

typedef struct {
    ptrdiff_t m, n, k; /* of the product that one team computes */
    bool direct;
    cg_tuning tuning;
    ptrdiff_t budget; /* bytes for what that team shares */
} scope;

static ptrdiff_t choose_run(const cg_job *job, const cg_machine *machine, const scope *s) {
    const cg_problem *p = &job->problem;
    const cg_kernel *kernel = job->kernel;
    const ptrdiff_t unit = (job->route.dot ? kernel->lanes : 1) * (ptrdiff_t)kernel->group;
    if (cg_has_fixed_runs(p))
        return CG_REPRODUCIBLE_RUN;
    if (machine->tuning[p->sum].kc > 0)
        return cg_round_up(s->tuning.kc, unit);
    if (job->route.stream)
        return even_part(s->k, LONG_RUN / 4 * unit, CG_SLAB * unit);
    ptrdiff_t longest = s->tuning.kc + s->tuning.kc / 4; /* rather than one more, short, run */
    const ptrdiff_t step_bytes = (job->route.dot ? s->n : kernel->nr) * (ptrdiff_t)kernel->word;
    const ptrdiff_t fits_l2 = cg_l2_budget(machine) / step_bytes;
    if (job->route.dot && s->n > cg_dot_width(s->n, kernel->parts)) {
        const ptrdiff_t strip_fits_l1 = machine->l1.size / 2 / (job->plan.mr * kernel->word);
        longest = cg_min(strip_fits_l1, fits_l2) * kernel->group;
    } else if (s->n <= kernel->nr && cg_runs_along_rows(&p->a, p->m, p->k)) {
        longest = cg_min(LONG_RUN, fits_l2) * kernel->group;
    } else if (job->route.a == CG_IN_PLACE && p->a.col_stride != kernel->word) {
        longest = s->tuning.kc / 3; /* each step of a strip now takes a line or two of L1 */
    }
    return even_part(s->k, longest, cg_max(unit, 8 * (ptrdiff_t)kernel->group));
}

static ptrdiff_t row_stride_for(const cg_job *job, const cg_machine *machine, ptrdiff_t elements) {
    const ptrdiff_t bytes = cg_words(job->kernel, elements) * job->kernel->word;
    return cg_packed_stride(machine, job->problem.sum, bytes);
}

static ptrdiff_t panel_stride_for(const cg_job *job, const cg_machine *machine,
                                  ptrdiff_t elements) {
    return row_stride_for(job, machine,
                          cg_round_up(elements, job->kernel->group) * job->kernel->nr);
}

static void plan_thin(cg_job *job, const cg_machine *machine, const scope *s) {
    const cg_kernel *kernel = job->kernel;
    const cg_route *route = &job->route;
    cg_plan *plan = &job->plan;
    const ptrdiff_t word = kernel->word, wide = 4 * (ptrdiff_t)kernel->nr;
    const ptrdiff_t column_bytes = s->m * word * kernel->parts;
    /* Whole rows make the longest streams, but the sums, and a packed slab, have to stay in L2. */
    ptrdiff_t widest = 2 * SCRATCH_BYTES / column_bytes;
    if (route->b == CG_PRIVATE)
        widest = cg_min(widest, STREAM_BYTES / word);
    const ptrdiff_t share = cg_ceil_div(
        s->n, plan->threads == 1 ? 1 : plan->threads * (route->b == CG_PREPACKED ? 8 : 1));
    plan->block_cols = even_part(s->n, cg_round_up(cg_min(widest, share), wide), wide);
    plan->nc = route->b == CG_PREPACKED ? wide : plan->block_cols;
    plan->mc = s->m;
    plan->interleave = route->stream && job->problem.mode != CG_REPRODUCIBLE;
    plan->depth = route->a == CG_IN_PLACE
                      ? cg_round_up(s->k, plan->kc)
                      : cg_round_down(SCRATCH_BYTES / column_bytes * kernel->group, plan->kc);
    if (route->a == CG_PRIVATE) {
        plan->a_stride = row_stride_for(job, machine, cg_min(plan->depth, s->k));
        plan->seat.a = reserve(&plan->seat.bytes, s->m * plan->a_stride);
    }
    if (route->b == CG_PRIVATE) {
        /* Narrow slabs are packed several at a time, and dense, so that it is one long copy. */
        const ptrdiff_t row_bytes = cg_min(plan->nc, s->n) * word;
        plan->chunk = cg_max(SLABS_BYTES / (CG_SLAB * row_bytes), 1);
        plan->b_stride =
            plan->chunk > 1 ? row_bytes : cg_packed_stride(machine, job->problem.sum, row_bytes);
        plan->seat.b = reserve(&plan->seat.bytes, plan->chunk * CG_SLAB * plan->b_stride);
    }
    if (route->stream)
        plan->seat.carry = reserve(&plan->seat.bytes, plan->nc * column_bytes);
    if (!s->direct) {
        plan->c_stride = cg_padded_bytes(machine, plan->block_cols * word);
        plan->seat.c = reserve(&plan->seat.bytes, s->m * plan->c_stride);
    }
}

/* Columns are shared out first, since then no two threads pack the same part of b; but each reads
 * all of a, so a tall product is shared out by rows. So is one with a short k, since the
 * result is written fastest in whole rows. */
static ptrdiff_t choose_block_width(const cg_job *job, const cg_machine *machine, const scope *s) {
    const cg_kernel *kernel = job->kernel;
    const cg_plan *plan = &job->plan;
    if (job->route.dot)
        return s->n;
    ptrdiff_t widest = s->tuning.nc;
    if (machine->tuning[job->problem.sum].nc <= 0) { /* the same bytes, for this product's runs */
        const ptrdiff_t run_bytes = cg_words(kernel, cg_min(plan->kc, s->k)) * kernel->word;
        widest = cg_round_up(cg_min(cg_l2_budget(machine) / run_bytes, 4096), kernel->nr);
    }
    ptrdiff_t blocks = cg_ceil_div(s->n, widest);
    const bool by_rows = s->m > 2 * s->n || job->route.gram ||
                         (s->k <= SHORT_SUMS && s->m >= TRANSPOSED_ROWS * (ptrdiff_t)plan->threads);
    if (blocks < 2 * (ptrdiff_t)plan->threads && !by_rows) {
        const ptrdiff_t most = s->n * kernel->word / 256;
        blocks = cg_max(blocks, cg_min(cg_round_up(blocks, plan->threads), most));
    }
    return cg_round_up(cg_ceil_div(s->n, blocks), kernel->nr);
}

static void plan_blocks(cg_job *job, const cg_machine *machine, const scope *s) {
    const cg_problem *p = &job->problem;
    const cg_kernel *kernel = job->kernel;
    cg_route *route = &job->route;
    cg_plan *plan = &job->plan;
    const ptrdiff_t word = kernel->word;
    plan->nc = choose_block_width(job, machine, s);
    if (route->a == CG_PRIVATE && s->n > plan->nc)
        route->a = CG_SHARED;

    /* A narrow block of b has room to go deeper, so a's rows are read in longer stretches. */
    const bool along_k = cg_runs_along_rows(&p->a, p->m, p->k);
    const ptrdiff_t fitting = cg_min(cg_l2_budget(machine) / (plan->nc * word), LONG_RUN);
    const bool deepen = along_k && s->m > 2 * TRANSPOSED_ROWS && route->a != CG_SHARED &&
                        machine->tuning[p->sum].kc <= 0;
    plan->depth = deepen ? cg_round_down(fitting * kernel->group, plan->kc) : plan->kc;
    const ptrdiff_t depth = cg_min(plan->depth, s->k), row_bytes = cg_words(kernel, depth) * word;

    plan->interleave = route->a == CG_IN_PLACE && along_k && plan->look_ahead &&
                       (route->dot || s->n <= kernel->nr) && !route->gram &&
                       !cg_are_points(p->sum, s->n, s->k);
    ptrdiff_t rows = (plan->interleave ? STREAMED_BYTES : CHUNK_BYTES) / row_bytes;
    rows = along_k ? rows : cg_max(rows, TRANSPOSED_ROWS);
    rows = cg_min(rows, (plan->interleave && s->direct ? STREAMED_BYTES : SCRATCH_BYTES) /
                            (plan->nc * word));
    if (plan->threads > 1)
        rows = cg_min(
            rows, cg_ceil_div(s->m * cg_ceil_div(s->n, plan->nc), 4 * (ptrdiff_t)plan->threads));
    plan->chunk = cg_round_up(cg_clamp(rows, 1, s->tuning.mc), plan->mr * (along_k ? 1 : 4));
    if (plan->interleave) /* an odd distance keeps a strip's rows out of each other's sets */
        plan->chunk = (plan->chunk / plan->mr | 1) * plan->mr;

    /* Steps along k follow each other, so a thread with no part of the result could only wait. */
    ptrdiff_t row_parts = cg_ceil_div(s->m, plan->chunk);
    if (route->b == CG_PRIVATE) {
        const bool transposes = !cg_runs_along_rows(&p->b, p->k, p->n);
        row_parts = cg_clamp(s->m / ROWS_FOR_OWN_B / (transposes ? 2 : 1), 1, row_parts);
    }
    plan->threads = (int)cg_min(plan->threads, row_parts * cg_ceil_div(s->n, plan->nc));

    if (route->a != CG_IN_PLACE)
        plan->a_stride = row_stride_for(job, machine, depth);
    if (route->b == CG_PRIVATE)
        plan->b_stride = (route->dot ? row_stride_for : panel_stride_for)(job, machine, depth);

    ptrdiff_t most_rows = s->m, most_cols = MAX_COLUMN_BLOCKS * plan->nc;
    if (route->a == CG_SHARED) {
        most_rows = cg_min(s->tuning.mc, s->budget / 4 / plan->a_stride);
        if (machine->tuning[p->sum].mc <= 0)
            most_rows = cg_min(most_rows, ROWS_IN_REACH * (ptrdiff_t)plan->threads);
    }
    if (!s->direct && s->k > plan->depth) {
        const ptrdiff_t elements = s->budget / 2 / word;
        most_cols = cg_min(most_cols, cg_round_down((ptrdiff_t)sqrt((double)elements), plan->nc));
        most_rows = cg_min(most_rows, elements / cg_min(most_cols, cg_round_up(s->n, plan->nc)));
    }
    plan->mc = even_part(s->m, cg_max(most_rows, 1), plan->chunk);
    plan->block_cols = even_part(s->n, most_cols, plan->nc);
    plan->row_groups =
        cg_min(cg_ceil_div(plan->threads, plan->block_cols / plan->nc), plan->mc / plan->chunk);
}

static void lay_out_blocks(cg_job *job, const cg_machine *machine, const scope *s) {
    const cg_route *route = &job->route;
    cg_plan *plan = &job->plan;
    const ptrdiff_t word = job->kernel->word,
                    lanes = plan->row_groups * (plan->block_cols / plan->nc);
    const ptrdiff_t panels = route->dot ? plan->nc : plan->nc / job->kernel->nr;
    plan->product.lanes = reserve(&plan->product.bytes, lanes * CG_LINE);
    plan->seat.b = reserve(&plan->seat.bytes, panels * plan->b_stride);
    if (route->a == CG_SHARED) {
        const ptrdiff_t copies = plan->threads > 1 ? 2 : 1, chunks = plan->mc / plan->chunk;
        plan->product.stamps =
            reserve(&plan->product.bytes, copies * chunks * (ptrdiff_t)sizeof(atomic_ptrdiff_t));
        plan->product.a = reserve(&plan->product.bytes, copies * plan->mc * plan->a_stride);
    } else {
        plan->seat.a = reserve(&plan->seat.bytes, plan->chunk * plan->a_stride);
    }
    if (!s->direct && s->k > plan->depth) {
        plan->c_stride = cg_padded_bytes(machine, cg_min(plan->block_cols, s->n) * word);
        plan->product.c = reserve(&plan->product.bytes, plan->mc * plan->c_stride);
    } else if (!s->direct) {
        plan->c_stride = cg_padded_bytes(machine, cg_min(plan->nc, s->n) * word);
        plan->seat.c = reserve(&plan->seat.bytes, plan->chunk * plan->c_stride);
    }
}

/* Narrows the scope to one span of one block of the result. */
static void plan_spans(cg_job *job, scope *s, double threads_fed) {
    const cg_problem *p = &job->problem;
    cg_plan *plan = &job->plan;
    const ptrdiff_t word = job->kernel->word, spans = cg_ceil_div(p->k, plan->span);
    const ptrdiff_t elements = PARTIAL_BYTES / word;
    plan->span_cols =
        p->m * p->n <= elements
            ? p->n
            : cg_min(p->n, cg_round_down(cg_max(elements / p->m, 256), job->kernel->nr));
    plan->span_rows = cg_min(p->m, elements / plan->span_cols);
    job->route.gram &= plan->span_rows == p->m && plan->span_cols == p->n;
    *s = (scope){plan->span_rows, plan->span_cols, plan->span, true, s->tuning, s->budget};

    /* A total may be of a wider type than the kernel's sums: 8 bytes at most, for integers. */
    plan->member.total =
        reserve(&plan->member.bytes, s->m * s->n * cg_max(word, cg_size_of(p->sum)));
    plan->member.partial_bytes = cg_round_up(s->m * s->n * word, CG_LINE);
    const ptrdiff_t room =
        PARTIALS_BUDGET / plan->member_threads / cg_max(plan->member.partial_bytes, 1);
    plan->span_batch =
        cg_min(spans, plan->threads == 1 ? 1 : cg_round_down(cg_min(room, 1024), plan->threads));
    plan->member.partials =
        reserve(&plan->member.bytes, plan->span_batch * plan->member.partial_bytes);
    plan->span_threads =
        threads_across(plan->span_batch, threads_fed / (double)spans, plan->threads);
    plan->threads /= plan->span_threads;
}

static void choose_updates(cg_job *job) {
    const cg_problem *p = &job->problem;
    const cg_type sum = job->kernel->sum;
    const cg_scalar one = cg_scalar_of(sum, 1);
    if (job->route.direct && !job->plan.span)
        job->first = cg_first_update(p, sum);
    else /* adding -0 changes nothing, not even a zero's sign */
        job->first = (cg_update){one, cg_scalar_of(sum, -0.0), true};
    job->later = (cg_update){job->first.alpha, one, false};
}

/* How many threads one member has enough work for. A result that fits in the near caches has to
 * move between cores when it is shared out, which can take longer than a short k's arithmetic. */
static double count_threads_fed(const cg_job *job, const cg_machine *machine) {
    static const double MOVING = 0.2; /* cycles a byte */
    const cg_problem *p = &job->problem;
    const double bytes = (double)p->m * (double)p->n * (double)cg_size_of(p->out.type);
    double cycles = job->route.cycles;
    if (!p->axes && bytes <= 4 * (double)machine->l2.size)
        cycles = fmax(cycles - MOVING * bytes, cycles / 64);
    /* The threshold counts multiply-adds as float32 on AVX2 does them, sixteen a cycle. */
    return 16 * cycles / (double)cg_thread_work(machine, p->sum);
}

void cg_make_plan(cg_job *job, const cg_machine *machine) {
    const cg_problem *p = &job->problem;
    const cg_kernel *kernel = job->kernel;
    const cg_route *route = &job->route;
    cg_plan *plan = &job->plan;
    *plan = (cg_plan){.mr = kernel->mr, .span_threads = 1};
    if (route->dot)
        plan->mr = cg_dot_rows(p->n, kernel->parts, kernel->dot_sums);
    if (kernel->group > 1 && (!route->dot || kernel->input == CG_BOOL))
        plan->k_shift = __builtin_ctz((unsigned)kernel->group);

    const double threads_fed = count_threads_fed(job, machine);
    const double members = (double)job->members;
    const int threads = (int)at_most(members * threads_fed, p->threads);
    plan->brief = members * route->cycles < BRIEF_CYCLES;
    plan->grain = p->axes ? at_most(4 * TASK_CYCLES / route->cycles + 1,
                                    cg_ceil_div(job->members, 4 * (ptrdiff_t)threads))
                          : 1;
    plan->member_threads =
        threads_across(job->members, route->path == CG_SMALL ? 0 : threads_fed, threads);
    plan->threads = route->path == CG_SMALL ? 1 : threads / plan->member_threads;
    if (route->path == CG_SMALL)
        plan_small(job);
    if (route->path == CG_SMALL || route->path == CG_SCALE) {
        choose_updates(job);
        return;
    }

    scope s = {p->m, p->n, p->k, route->direct, cg_tuning_for(machine, p->sum, kernel), 0};
    plan->span = choose_span(job, plan->threads);
    if (plan->span)
        plan_spans(job, &s, threads_fed);
    s.budget = SHARED_BUDGET / (plan->member_threads * plan->span_threads);
    const double elements = (double)p->k * (double)(p->m + p->n) + (double)p->m * (double)p->n;
    plan->look_ahead = members * elements * kernel->word > 2 * (double)machine->l2.size;
    const bool result_is_far =
        (double)p->m * (double)p->n * kernel->word > (double)machine->l1.size;
    plan->prefetch_c = job->route.path == CG_BLOCKED && (plan->look_ahead || result_is_far);
    plan->kc = choose_run(job, machine, &s);
    if (route->path == CG_THIN) {
        plan_thin(job, machine, &s);
    } else {
        plan_blocks(job, machine, &s);
        lay_out_blocks(job, machine, &s);
    }
    plan->product.seats = reserve(&plan->product.bytes, plan->threads * plan->seat.bytes);
    plan->member.products = reserve(&plan->member.bytes, plan->span_threads * plan->product.bytes);
    choose_updates(job);
}
