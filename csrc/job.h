/* A planned product, and the steps that carry it out.
 *
 *   gemm.c -> strassen.c -> stack.c -> split.c -> blocked.c or thin.c -> strips.c -> a kernel
 *                                   -> small.c ------------------------^
 *
 * Each step cuts the problem up and hands the parts on. None allocates: all share one workspace. */
#ifndef CG_JOB_H
#define CG_JOB_H

#include "matrix.h"
#include "pool.h"

/* The length of a run in mode "reproducible". It is part of that mode's definition. */
enum { CG_REPRODUCIBLE_RUN = 256 };

typedef enum {
    CG_SCALE,   /* nothing to multiply: only the epilogue */
    CG_SMALL,   /* all three matrices fit in L1 */
    CG_THIN,    /* few rows: b streams past once, and packing it would not pay */
    CG_BLOCKED, /* everything else */
} cg_path;

/* How an operand reaches the kernel. */
typedef enum {
    CG_IN_PLACE,
    CG_PRIVATE,   /* packed by each thread that needs it, into its own cache */
    CG_SHARED,    /* packed once, by the first thread that needs it */
    CG_PREPACKED, /* came in the kernel's panels */
} cg_supply;

/* What route.c decides. Nothing here depends on the thread count. */
typedef struct {
    cg_path path;
    cg_supply a, b;
    bool stream; /* thin: uses the streaming kernel */
    bool dot;    /* uses the dot kernel */
    bool direct; /* the kernel updates out itself; else sums go through scratch to the epilogue */
    bool gram;   /* the result is symmetric or Hermitian: one triangle is computed, and mirrored */
    double cycles; /* for one member of the stack, on one thread */
} cg_route;

/* What plan.c decides. Only kc and span affect rounding, and they do not depend on threads. */
typedef struct {
    ptrdiff_t mr;
    ptrdiff_t kc;    /* a run: terms in one chain of multiply-adds */
    ptrdiff_t depth; /* whole runs that are packed together */

    ptrdiff_t nc;    /* columns of b that stay in L2 together */
    ptrdiff_t chunk; /* rows that a thread claims at once; members or slabs packed at once */
    ptrdiff_t grain; /* members of the stack that a thread claims at once */
    ptrdiff_t mc, block_cols; /* the part of the result that is in progress at one time */
    ptrdiff_t row_groups;     /* blocked: threads that can work on one block of b */
    ptrdiff_t a_stride, b_stride, c_stride; /* bytes between packed rows, panels, scratch rows */
    int k_shift;                            /* the kernel counts k in units of 2^k_shift elements */
    bool look_ahead;                        /* the operands are too large to be in L2 already */
    bool prefetch_c;                        /* each tile fetches its part of the result */
    bool interleave; /* a strip or slab takes its rows from far apart, so each is a long stream */

    /* If not 0, k is cut in spans that are summed apart, `span_batch` at a time, for span_rows by
     * span_cols of the result. The fields above then describe one such partial product. */
    ptrdiff_t span, span_batch, span_rows, span_cols;

    int member_threads, span_threads, threads; /* across the stack, across spans, within one */
    bool brief;

    /* Offsets into workspaces, which nest: the job's holds one for each member thread, each of
     * those one for each span thread, and each of those a seat for each thread. */
    struct {
        ptrdiff_t a, b, c, carry, bytes;
    } seat;
    struct {
        ptrdiff_t lanes, stamps, a, c, seats, bytes;
    } product;
    struct {
        ptrdiff_t total, partials, partial_bytes, products, bytes;
    } member;
} cg_plan;

typedef struct {
    cg_problem problem; /* with its stack simplified, and perhaps transposed */
    bool transposed;
    ptrdiff_t members;
    const cg_kernel *kernel;
    cg_route route;
    cg_plan plan;
    cg_watch *watch;

    cg_update first, later; /* for the first run, and the others */
} cg_job;

CG_INLINE ptrdiff_t cg_workspace_bytes(const cg_job *job) {
    return job->plan.member_threads * job->plan.member.bytes;
}

CG_INLINE cg_team cg_team_of(const cg_job *job, int threads) {
    return (cg_team){.threads = threads, .brief = job->plan.brief, .watch = job->watch};
}

CG_INLINE bool cg_has_one_alpha(const cg_problem *p) {
    return !p->alpha.row_stride && !p->alpha.col_stride;
}

/* Whether the order of the sums is prescribed. That of integers makes no difference. */
CG_INLINE bool cg_has_fixed_runs(const cg_problem *p) {
    return p->mode == CG_REPRODUCIBLE && !cg_is_integer(p->sum);
}

/* Whether the result is floats in too few vectors to keep a kernel busy, whose long sums may be
 * added in any order. */
CG_INLINE bool cg_is_lone_tile(const cg_problem *p, const cg_kernel *kernel) {
    if (p->k < 32 || p->m > CG_LONE_ROWS || cg_is_integer(p->sum) || cg_has_fixed_runs(p))
        return false;
    if (p->m == 1)
        return p->n <= 2 * (ptrdiff_t)kernel->nr;
    return kernel->parts == 1 && p->n <= CG_LONE_VECTORS / p->m * kernel->lanes;
}

CG_INLINE bool cg_is_unscaled(const cg_problem *p) {
    return cg_has_one_alpha(p) && cg_equals(p->scale, p->alpha.data, 1) &&
           cg_equals(p->scale, p->beta, 0);
}

/* What a kernel does with the sums of its first run, where it updates out itself. */
CG_INLINE cg_update cg_first_update(const cg_problem *p, cg_type sum) {
    const bool overwrite = cg_equals(sum, p->beta, 0);
    const cg_scalar beta = overwrite ? cg_scalar_of(sum, 0) : cg_scalar_at(sum, p->beta);
    return (cg_update){cg_scalar_at(sum, p->alpha.data), beta, overwrite};
}

/* A last strip of one or two rows has too few chains, so it evens out with the one before. These
 * give the number of whole strips, and the height of the next of the others. */
CG_INLINE ptrdiff_t cg_whole_strips(ptrdiff_t rows, ptrdiff_t mr) {
    return rows / mr - (rows > mr && rows % mr && 2 * (rows % mr) <= mr);
}

CG_INLINE ptrdiff_t cg_edge_strip(ptrdiff_t rows_left, ptrdiff_t mr) {
    return rows_left > mr ? (rows_left + 1) / 2 : rows_left;
}

/* Words that hold so many elements along k. */
CG_INLINE ptrdiff_t cg_words(const cg_kernel *kernel, ptrdiff_t elements) {
    return (elements + kernel->group - 1) >> __builtin_ctz((unsigned)kernel->group);
}

/* problem.c: views of a problem. */

/* Copies the stack into `axes`, with as few as will do; a shared operand's become rows or columns.
 */
void cg_simplify(cg_problem *p, cg_axis axes[CG_MAX_AXES]);
/* Turns out = a b into out' = b' a'. The stack must be a copy from cg_simplify. */
void cg_transpose(cg_problem *p);
/* Joins the first `count` members along `axis` into the rows of out, bias and alpha, if it can. */
bool cg_join_rows(cg_problem *p, const cg_axis *axis, ptrdiff_t count);
ptrdiff_t cg_count_members(const cg_problem *p);
cg_problem cg_member(const cg_problem *p, ptrdiff_t index);
/* The product for rows by cols of the result, from (i, j) on. */
cg_problem cg_window(const cg_problem *p, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows, ptrdiff_t cols);
/* The same operands, with their plain sums of type `sum` going to `to`. */
cg_problem cg_plain_sums(const cg_problem *p, cg_matrix to, cg_type sum);
const void *cg_one(cg_type type);
bool cg_is_empty_sum(const cg_problem *p);
/* Whether b is a's transpose, with or without conjugation. */
bool cg_is_gram(const cg_problem *p);

/* scan.c: a bound on the magnitudes in a or b, read as `type`. It stops early above `enough`. */
double cg_scan(const cg_problem *p, bool of_b, cg_type type, double enough, const cg_lines *lines,
               cg_watch *watch);

/* choice.c: the fastest kernel that is exact. A `small` product is not worth a scan or grouping. */
const cg_kernel *cg_choose_kernel(const cg_job *job, const cg_machine *machine, bool small);

/* cost.c: cycles for one member, and of either kernel's arithmetic for one row of it. */
double cg_estimate(const cg_route *route, const cg_problem *p, const cg_kernel *kernel,
                   const cg_machine *machine);
double cg_tile_cycles(const cg_problem *p, const cg_kernel *kernel);
double cg_dot_cycles(const cg_problem *p, const cg_kernel *kernel);

/* route.c and plan.c: fill in a job whose problem and watch are set. */
void cg_choose_route(cg_job *job, const cg_machine *machine);
void cg_make_plan(cg_job *job, const cg_machine *machine);
/* Planning would take longer than a tiny product. Returns its kernel if the route would be the
 * small one with nothing copied and no epilogue, and else NULL. */
const cg_kernel *cg_kernel_without_plan(const cg_problem *p, const cg_machine *machine);

/* blocks.c: sizes that follow from the caches, or from the tuning that replaces them. */
ptrdiff_t cg_l2_budget(const cg_machine *machine);
ptrdiff_t cg_packed_stride(const cg_machine *machine, cg_type sum, ptrdiff_t bytes);
cg_tuning cg_tuning_for(const cg_machine *machine, cg_type sum, const cg_kernel *kernel);
ptrdiff_t cg_thread_work(const cg_machine *machine, cg_type sum);
cg_tuning cg_thresholds(const cg_machine *machine, cg_type sum);

/* pack.c: copies into the kernel's words. */

/* Bools, into rows of words that run as its own do. `along_k` says whether k runs along those. */
void cg_pack_bits(const cg_lines *lines, char *to, ptrdiff_t to_stride, cg_matrix from,
                  ptrdiff_t rows, ptrdiff_t cols, bool along_k);
/* rows by k, into rows of words. */
void cg_pack_rows(const cg_kernel *kernel, char *to, ptrdiff_t row_stride, cg_matrix from,
                  ptrdiff_t rows, ptrdiff_t k);
/* k by cols, into rows of words that run across k. */
void cg_pack_slab(const cg_kernel *kernel, char *to, ptrdiff_t row_stride, cg_matrix from,
                  ptrdiff_t k, ptrdiff_t cols);
/* k by cols, into panels nr wide. */
void cg_pack_panels(const cg_kernel *kernel, char *to, ptrdiff_t panel_stride, cg_matrix from,
                    ptrdiff_t k, ptrdiff_t cols);

/* strips.c: sets up and makes the kernel calls for a block. */

/* Sets every field but those that the cg_aim functions and cg_multiply_rows set. */
void cg_start_tiles(const cg_job *job, cg_tiles *tiles);
/* These point `tiles` at an operand: at m itself, or at its copy in `packed` if that is not NULL.
 */
void cg_aim_a(const cg_job *job, cg_tiles *tiles, const cg_matrix *m, const char *packed);
void cg_aim_b(const cg_job *job, cg_tiles *tiles, const cg_matrix *m, const char *packed);
void cg_aim_c(cg_tiles *tiles, const cg_matrix *m);
/* Adds rows by cols of m to what the kernel is to fetch ahead. */
void cg_expect(cg_lookahead *ahead, cg_matrix m, ptrdiff_t rows, ptrdiff_t cols);
/* Starts on what is expected, at a rate that gets through it within such a block. */
void cg_pace(const cg_job *job, cg_tiles *tiles, ptrdiff_t rows, ptrdiff_t depth);
/* Multiplies rows by `depth` of a with tiles->cols of b. `first` says that c has no sums yet. */
void cg_multiply_rows(const cg_job *job, cg_tiles *tiles, ptrdiff_t rows, ptrdiff_t depth,
                      bool first);
cg_tiles_fn *cg_kernel_entry(const cg_job *job);

/* epilogue.c */

/* out = activation(alpha * sums + beta * out + bias). Sums without data count as an empty sum. */
void cg_settle(const cg_lines *lines, const cg_problem *p, cg_matrix sums);
/* out = activation(total + bias), where total may be out itself. */
void cg_finish(const cg_lines *lines, const cg_problem *p, cg_matrix total);
/* Whichever of the two the job's route calls for, once the kernel's sums for p are complete. */
void cg_conclude(const cg_job *job, const cg_problem *p, ptrdiff_t i, ptrdiff_t j, ptrdiff_t rows,
                 ptrdiff_t cols, cg_matrix c);
/* The kernel's sums, in scratch. */
cg_matrix cg_scratch(const cg_job *job, char *data, ptrdiff_t row_stride);

/* The steps. All but the first two take one member of the stack, or a part of it. */
void cg_run_without_plan(const cg_kernel *kernel, const cg_problem *p);
void cg_run_stack(const cg_job *job, char *workspace);
void cg_run_small(const cg_job *job, const cg_problem *first, ptrdiff_t members, char *seat);
void cg_run_split(const cg_job *job, const cg_problem *p, char *workspace);
void cg_run_thin(const cg_job *job, const cg_problem *p, char *workspace);
void cg_run_blocked(const cg_job *job, const cg_problem *p, char *workspace);

CG_INLINE void cg_run_product(const cg_job *job, const cg_problem *p, char *workspace) {
    (job->route.path == CG_THIN ? cg_run_thin : cg_run_blocked)(job, p, workspace);
}

CG_INLINE void cg_prepare(cg_job *job, const cg_problem *p, const cg_machine *machine,
                          cg_watch *watch) {
    job->problem = *p;
    job->watch = watch;
    cg_choose_route(job, machine);
    cg_make_plan(job, machine);
}

/* boolean.c: returns whether the first terms made the whole result true, and it is written. */
bool cg_try_all_true(const cg_problem *p, const cg_machine *machine, cg_watch *watch);

/* strassen.c: how many levels pay and are safe (0 for none), and the product with so many. Its core
 * is the job for one batch of sub-products. */
int cg_strassen_levels(const cg_job *whole, const cg_machine *machine);
void cg_prepare_strassen_core(cg_job *core, cg_axis *axis, const cg_job *whole,
                              const cg_machine *machine, int levels);
cg_status cg_run_strassen(const cg_job *whole, const cg_machine *machine, int levels);

#endif
