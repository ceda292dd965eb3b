/* Sizes a routed product's blocks. It reads shapes and caches, never data. */
#include "plan/blocks.h"

#include <math.h>

#include "core/consumer.h"

/* These keep a call's memory within its promised bound. */
enum {
    SHARED_BUDGET = 40 * CG_MIB, /* for all blocks of a and scratch that threads share */
    MOST_COLUMN_BLOCKS = 128,
};

/* What the choice rests on. */
typedef struct {
    const cg_problem *p;
    const cg_route *route;
    const cg_kernel *kernel;
    const cg_division *part;
    const cg_machine *machine;
    const cg_block_limits *limits;
    const cg_tuning *asked;
    cg_tuning tuning;
} facts;

/* Cuts `length` in equal parts of at most about `most`, a multiple of `unit` each. */
static ptrdiff_t even_part(ptrdiff_t length, ptrdiff_t most, ptrdiff_t unit) {
    return cg_round_up(cg_ceil_div(length, cg_ceil_div(length, most)), unit);
}

/* Members that are staged, or pass through the epilogue, go in batches that stay in L1. */
static void size_small(cg_blocks *blocks, const cg_problem *p, const cg_route *route,
                       ptrdiff_t grain, const cg_block_limits *limits) {
    const ptrdiff_t staged =
        (route->a == CG_PACKED ? p->m * p->k : 0) + (route->b == CG_PACKED ? p->k * p->n : 0);
    blocks->kc = blocks->depth = p->k;
    blocks->chunk = grain;
    if (route->form ==
        CG_FORM_ACROSS) { /* an odd number of lines, so that staged elements spread over the sets */
        const ptrdiff_t elements = p->m * p->k + p->k * p->n + p->m * p->n;
        const ptrdiff_t in_line = CG_LINE / route->kernel->word;
        blocks->chunk =
            (cg_min(limits->across_bytes / CG_LINE / elements, grain / in_line) | 1) * in_line;
    } else if (p->axes && (staged || !route->direct || p->bias.data || p->activation)) {
        const ptrdiff_t member_bytes = cg_max((staged + p->m * p->n) * route->kernel->word, 1);
        blocks->chunk = cg_clamp(limits->chunk_bytes / 2 / member_bytes, 1, grain);
    }
}

static ptrdiff_t choose_run(const facts *f, ptrdiff_t mr) {
    const cg_problem *p = f->p;
    const cg_kernel *kernel = f->kernel;
    const cg_route *route = f->route;
    const ptrdiff_t unit =
        p->b.quantised ? CG_BLOCK
                       : (route->form == CG_FORM_DOT ? kernel->lanes : 1) * cg_depth_unit(kernel);
    const ptrdiff_t n = f->part->n;
    if (cg_has_fixed_runs(p))
        return CG_REPRODUCIBLE_RUN;
    if (f->asked->kc > 0)
        return cg_round_up(f->tuning.kc, unit);
    if (route->form == CG_FORM_DECODE)
        return even_part(f->part->k, f->limits->streamed_run, unit);
    if (cg_streams_panels(route)) {
        const ptrdiff_t fitting = f->limits->scratch_bytes / (f->part->m * kernel->word);
        const ptrdiff_t words = cg_min(f->limits->streamed_run, fitting);
        return even_part(f->part->k, words * kernel->group, CG_TICK * unit);
    }
    if (route->form == CG_FORM_STREAM)
        return even_part(f->part->k, f->limits->streamed_run * unit, CG_SLAB * unit);
    ptrdiff_t longest = (ptrdiff_t)((double)f->tuning.kc * f->limits->run_stretch);
    const ptrdiff_t step_bytes =
        (route->form == CG_FORM_DOT ? n : kernel->nr) * (ptrdiff_t)kernel->word;
    const ptrdiff_t fits_l2 = cg_l2_budget(f->machine) / step_bytes;
    const bool one_stream = cg_abs(p->a.col_stride) <= f->machine->arch->packing.dense_bytes &&
                            f->part->m <= mr && !cg_is_scattered(&p->a);
    if (route->form == CG_FORM_DOT && n > cg_dot_width(n, kernel->parts)) {
        const ptrdiff_t strip_fits_l1 = f->machine->l1.size / 2 / (mr * kernel->word);
        longest = cg_min(strip_fits_l1, fits_l2) * kernel->group;
    } else if (n <= kernel->nr && (cg_runs_along_rows(&p->a, p->m, p->k) || one_stream ||
                                   route->form == CG_FORM_TALL)) {
        longest = cg_min(f->limits->unreused_run, fits_l2) * kernel->group;
    } else if (route->a == CG_IN_PLACE && p->a.col_stride * kernel->group != kernel->word) {
        /* With so few bytes in a step, a run that fits in L1 would be mostly its set-up. */
        const bool slim =
            cg_abs(p->a.col_stride) + n * kernel->word <= f->machine->arch->packing.dense_bytes;
        longest = slim ? f->limits->streamed_run : f->tuning.kc / f->limits->strided_run_parts;
    }
    const ptrdiff_t step = cg_max(unit, CG_SHORTEST_TICK * (ptrdiff_t)kernel->group);
    return even_part(f->part->k, longest, cg_depth_grain(p, step, f->limits->longest_boxed_run));
}

/* The distance between packed lines of so many elements, or between panels of `lines` of them. */
static ptrdiff_t stride_for(const facts *f, const cg_format *format, ptrdiff_t lines,
                            ptrdiff_t elements, ptrdiff_t run) {
    return cg_packed_stride(f->machine, f->p->sum,
                            lines * cg_line_bytes(f->kernel, format, elements, run));
}

static void size_thin(cg_blocks *blocks, const facts *f) {
    const cg_kernel *kernel = f->kernel;
    const cg_route *route = f->route;
    const cg_division *part = f->part;
    const cg_thread_limits *sharing = &f->machine->arch->threads;
    const ptrdiff_t word = kernel->word,
                    wide =
                        (route->form == CG_FORM_DECODE ? 1 : f->limits->thin_panels) * kernel->nr;
    const ptrdiff_t column_bytes = part->m * word * kernel->parts;
    /* Whole rows make the longest streams, but the sums, and a packed slab, have to stay in L2. */
    ptrdiff_t widest = 2 * f->limits->scratch_bytes / column_bytes;
    if (route->b == CG_PACKED)
        widest = cg_min(widest, sharing->stream_bytes / word);
    /* With a short k, writing the result is much of the work, and threads do that fastest apart. */
    ptrdiff_t most_tasks = cg_clamp(2 * part->k / f->limits->short_sums, 1, sharing->thin_tasks);
    if (route->form == CG_FORM_DECODE && route->a == CG_PACKED) {
        const bool brief = route->cycles < (double)(part->threads * sharing->brief_cycles);
        most_tasks = brief ? 1 : sharing->quantised_tasks;
    }
    const ptrdiff_t tasks = route->b == CG_PREPACKED && part->threads > 1 ? most_tasks : 1;
    const ptrdiff_t share = cg_ceil_div(part->n, part->threads * tasks);
    blocks->block_cols = even_part(part->n, cg_round_up(cg_min(widest, share), wide), wide);
    blocks->nc = route->b == CG_PREPACKED ? wide : blocks->block_cols;
    blocks->mc = part->m;
    blocks->look_ahead &= part->m > f->limits->unfetched_rows;
    blocks->interleave = route->form == CG_FORM_STREAM && !cg_promises_bits(f->p->mode);
    blocks->depth =
        route->a == CG_IN_PLACE
            ? cg_round_up(part->k, blocks->kc)
            : cg_round_down(f->limits->scratch_bytes / column_bytes * kernel->group, blocks->kc);
    if (route->a == CG_PACKED)
        blocks->a_stride = stride_for(f, &kernel->a, 1, cg_min(blocks->depth, part->k), blocks->kc);
    if (route->b == CG_PACKED) {
        /* Narrow slabs are packed several at a time, and dense, so that it is one long copy. */
        const ptrdiff_t row_bytes = cg_min(blocks->nc, part->n) * word;
        blocks->chunk = cg_max(f->limits->slabs_bytes / (CG_SLAB * row_bytes), 1);
        blocks->b_stride =
            blocks->chunk > 1 ? row_bytes : cg_packed_stride(f->machine, f->p->sum, row_bytes);
    }
    if (!part->direct)
        blocks->c_stride = cg_padded_bytes(f->machine, blocks->block_cols * word);
}

/* How many threads work side by side; the others take other rows. Each column of macro-tiles reads
 * all of a, and each row of them copies all of b, which counts twice. */
static ptrdiff_t threads_abreast(const cg_division *part) {
    int groups = 1;
    for (int more = 2; more <= part->threads; more++)
        if (part->threads % more == 0 && 2 * part->n * more * groups <= part->m * part->threads)
            groups = more;
    return part->threads / groups;
}

/* Columns are shared out first, since then no two threads pack the same part of b; but each reads
 * all of a, so a tall product is shared out by rows. So is one with a short k, since the
 * result is written fastest in whole rows. */
static ptrdiff_t choose_block_width(const facts *f, const cg_blocks *blocks) {
    const cg_kernel *kernel = f->kernel;
    const cg_division *part = f->part;
    if (f->route->form == CG_FORM_DOT)
        return part->n;
    ptrdiff_t widest = f->tuning.nc;
    if (f->asked->nc <= 0) { /* the same bytes, for this product's runs */
        const ptrdiff_t run_bytes =
            cg_words(kernel, cg_min(blocks->kc, part->k)) * cg_word_room(kernel, &kernel->b);
        /* A block that few rows use is soon done with, and shares L2 with the next one's source. */
        const bool brief =
            blocks->look_ahead && f->route->b == CG_PACKED && part->m <= f->limits->few_uses;
        const ptrdiff_t bytes = cg_l2_budget(f->machine) / (brief ? 2 : 1);
        widest = cg_round_up(cg_min(bytes / run_bytes, f->limits->most_cols), kernel->nr);
    }
    ptrdiff_t count = cg_ceil_div(part->n, widest);
    const bool by_rows =
        part->m > 2 * part->n || part->triangle ||
        (part->k <= f->limits->short_sums && part->m >= f->limits->transposed_rows * part->threads);
    if (!by_rows) { /* the same number for each thread */
        const ptrdiff_t most = part->n * kernel->word / f->machine->arch->threads.block_bytes;
        count = cg_max(count, cg_min(cg_round_up(count, threads_abreast(part)), most));
    }
    return cg_round_up(cg_ceil_div(part->n, count), kernel->nr);
}

static ptrdiff_t choose_chunk(const cg_blocks *blocks, const facts *f, bool along_k) {
    const cg_block_limits *limits = f->limits;
    const cg_division *part = f->part;
    const ptrdiff_t word = f->kernel->word;
    const ptrdiff_t row_bytes = cg_words(f->kernel, cg_min(blocks->depth, part->k)) * word;
    const bool streamed = blocks->interleave;
    ptrdiff_t rows = (streamed ? limits->streamed_bytes : limits->chunk_bytes) / row_bytes;
    if (streamed && f->p->consumer)
        rows = f->p->consumer->reread_bytes / row_bytes;
    rows = along_k ? rows : cg_max(rows, limits->transposed_rows);
    rows =
        cg_min(rows, (streamed && part->direct ? limits->streamed_bytes : limits->scratch_bytes) /
                         (blocks->nc * word));
    if (part->threads > 1)
        rows = cg_min(rows, cg_ceil_div(part->m * cg_ceil_div(part->n, blocks->nc),
                                        f->machine->arch->threads.tasks * part->threads));
    rows = cg_round_up(cg_clamp(rows, 1, f->tuning.mc),
                       blocks->mr * (along_k ? 1 : limits->transposed_strips));
    /* An odd distance keeps a strip's rows out of each other's sets. */
    return streamed ? (rows / blocks->mr | 1) * blocks->mr : rows;
}

/* Steps along k follow each other, so a thread with no part of the result could only wait. */
static int count_busy_threads(const cg_blocks *blocks, const facts *f) {
    const cg_division *part = f->part;
    ptrdiff_t row_parts = cg_ceil_div(part->m, blocks->chunk);
    if (f->route->b == CG_PACKED) {
        const bool transposes = !cg_runs_along_rows(&f->p->b, f->p->k, f->p->n);
        const ptrdiff_t least = f->machine->arch->threads.rows_for_own_b * (transposes ? 2 : 1);
        row_parts = cg_clamp(part->m * f->kernel->parts / least, 1, row_parts);
    }
    return (int)cg_min(part->threads, row_parts * cg_ceil_div(part->n, blocks->nc));
}

/* The part of the result that is in progress: as much as the shared blocks have room for. */
static void size_outer_block(cg_blocks *blocks, const facts *f) {
    const cg_division *part = f->part;
    const ptrdiff_t budget = SHARED_BUDGET / (part->member_threads * part->slice_threads);
    const ptrdiff_t nc = blocks->nc;
    ptrdiff_t most_rows = part->m, most_cols = MOST_COLUMN_BLOCKS * nc;
    if (blocks->shares_a) { /* two copies of it, in half of the budget */
        most_rows = cg_min(f->tuning.mc, budget / 2 / 2 / blocks->a_stride);
        if (f->asked->mc <= 0)
            most_rows = cg_min(most_rows, f->limits->rows_in_reach * blocks->threads);
    }
    if (blocks->keeps_sums) {
        const ptrdiff_t elements = budget / 2 / f->kernel->word;
        most_cols = cg_min(most_cols, cg_round_down((ptrdiff_t)sqrt((double)elements), nc));
        most_rows = cg_min(most_rows, elements / cg_min(most_cols, cg_round_up(part->n, nc)));
    }
    blocks->mc = even_part(part->m, cg_max(most_rows, 1), blocks->chunk);
    blocks->block_cols = even_part(part->n, most_cols, nc);
    blocks->row_groups =
        cg_min(cg_ceil_div(blocks->threads, blocks->block_cols / nc), blocks->mc / blocks->chunk);
}

static void size_blocked(cg_blocks *blocks, const facts *f) {
    const cg_problem *p = f->p;
    const cg_kernel *kernel = f->kernel;
    const cg_route *route = f->route;
    const cg_division *part = f->part;
    blocks->nc = choose_block_width(f, blocks);
    blocks->shares_a = route->a == CG_PACKED && part->n > blocks->nc;

    /* A narrow block of b has room to go deeper, so a's rows are read in longer stretches. */
    const bool along_k = cg_runs_along_rows(&p->a, p->m, p->k);
    const ptrdiff_t fitting =
        cg_min(cg_l2_budget(f->machine) / (blocks->nc * cg_word_room(kernel, &kernel->b)),
               f->limits->unreused_run);
    const bool deepen = along_k && part->m > 2 * f->limits->transposed_rows && !blocks->shares_a &&
                        f->asked->kc <= 0;
    blocks->depth = deepen ? cg_round_down(fitting * kernel->group, blocks->kc) : blocks->kc;
    blocks->keeps_sums = !part->direct && part->k > blocks->depth;
    blocks->interleave = route->a == CG_IN_PLACE && along_k && blocks->look_ahead &&
                         (route->form == CG_FORM_DOT || (part->n <= kernel->nr && !p->consumer)) &&
                         !part->triangle && !cg_are_points(p->sum, part->n, part->k);
    /* The hardware follows a few rows of b by itself. A few strips could fetch the next block only
     * in bursts, which hold up their own loads. */
    const cg_packing_limits *packing = &f->machine->arch->packing;
    blocks->look_ahead &= route->b != CG_IN_PLACE || p->k > packing->followed_rows ||
                          p->m > packing->few_strips * blocks->mr;
    blocks->chunk = choose_chunk(blocks, f, along_k);
    blocks->threads = count_busy_threads(blocks, f);
    blocks->chunks_to_help =
        route->b == CG_PACKED ? cg_ceil_div(f->machine->arch->threads.rows_to_help, blocks->chunk)
                              : 1;

    const ptrdiff_t depth = cg_min(blocks->depth, part->k);
    if (route->a != CG_IN_PLACE)
        blocks->a_stride = stride_for(f, &kernel->a, 1, depth, blocks->kc);
    if (route->b == CG_PACKED)
        blocks->b_stride = stride_for(f, &kernel->b, cg_panel_cols(route), depth, blocks->kc);
    size_outer_block(blocks, f);
    if (!part->direct) {
        const ptrdiff_t cols = blocks->keeps_sums ? blocks->block_cols : blocks->nc;
        blocks->c_stride = cg_padded_bytes(f->machine, cg_min(cols, part->n) * kernel->word);
    }
}

cg_blocks cg_choose_blocks(const cg_problem *p, const cg_route *route, const cg_division *division,
                           const cg_machine *machine) {
    const cg_kernel *kernel = route->kernel;
    const cg_block_limits *limits = &machine->arch->blocks;
    cg_blocks blocks = {.mr = route->form == CG_FORM_TALL ? CG_TALL_ROWS : kernel->mr,
                        .threads = division->threads};
    if (route->form == CG_FORM_DOT)
        blocks.mr = cg_dot_rows(p->n, kernel->parts, kernel->dot_sums);
    if (route->form != CG_FORM_DOT || cg_is_bits(&kernel->a))
        blocks.k_shift = __builtin_ctz((unsigned)kernel->group);
    const double result = (double)p->m * (double)p->n;
    const double elements =
        (double)division->members * ((double)p->k * (double)(p->m + p->n) + result);
    if (route->path == CG_SMALL) {
        size_small(&blocks, p, route, division->grain, limits);
        blocks.prefetch_c = p->axes && elements * kernel->word > (double)machine->l2.size;
    }
    if (route->path == CG_SMALL || route->path == CG_SCALE)
        return blocks;

    const facts f = {p,
                     route,
                     kernel,
                     division,
                     machine,
                     limits,
                     &machine->tuning[p->sum],
                     cg_tuning_for(machine, p->sum, kernel)};
    blocks.look_ahead =
        p->cold || elements * kernel->word > (double)(limits->far_l2s * machine->l2.size);
    const ptrdiff_t near_l2s = p->k <= limits->short_sums ? limits->near_l2s : 0;
    const ptrdiff_t near = cg_max(machine->l1.size, near_l2s * machine->l2.size);
    /* Rows that share a cache line are one stream, which the hardware follows. */
    blocks.prefetch_c =
        route->path == CG_BLOCKED && (blocks.look_ahead || (result * kernel->word > (double)near &&
                                                            cg_abs(p->out.row_stride) >= CG_LINE));
    blocks.kc = choose_run(&f, blocks.mr);
    (route->path == CG_THIN ? size_thin : size_blocked)(&blocks, &f);
    return blocks;
}
