/* Counts the work of numpy, OpenBLAS, torch, MKL and scipy, from how each goes about it. */
#include "python/accelerate/work.h"

#include <math.h>

#include "kernels/kernel.h"

/* The multiply-adds for which OpenBLAS takes one more thread, by its source; and MKL, by trial. */
enum {
    GEMM_THREAD = 1 << 18,
    COMPLEX_GEMM_THREAD = 1 << 15,
    SYRK_THREADS = 59296 * 4, /* from here on it takes all */
    GEMV_THREAD = 230400,
    COMPLEX_GEMV_THREAD = 2048,
    DOT_THREAD = 5000,
    MKL_VECTOR_THREAD = 1 << 13,
    MKL_THREAD = 1 << 8,
};

static int threads_for(const cg_problem *p, double work, double for_each) {
    return (int)fmax(fmin(work / for_each, p->threads), 1);
}

/* Of one member. */
static double terms_of(const cg_problem *p) {
    return (double)p->m * (double)p->n * (double)p->k;
}

/* The instructions for so many terms, with vectors as wide as ours. */
static double vector_steps(const cg_bill *bill, const cg_problem *p, double terms) {
    return terms * (double)(cg_size_of(p->sum) * cg_reals_in(p->sum)) /
           bill->machine->isa->vector_bytes;
}

/* Whether a BLAS can take the matrix as it lies. */
static bool suits_blas(const cg_matrix *x, ptrdiff_t rows, ptrdiff_t cols) {
    const ptrdiff_t size = cg_size_of(x->type);
    if (rows == 1 || cols == 1)
        return rows * cols == 1 || (rows == 1 ? x->col_stride : x->row_stride) > 0;
    return (x->col_stride == size && x->row_stride >= cols * size) ||
           (x->row_stride == size && x->col_stride >= rows * size);
}

static bool is_one_segment(const cg_matrix *x, ptrdiff_t rows, ptrdiff_t cols) {
    const cg_matrix turned = cg_transposed(*x);
    return cg_is_dense(x, rows, cols) || cg_is_dense(&turned, cols, rows);
}

/* A product of matrices in a BLAS, which packs both. `along` is what lies along k, `lines` are the
 * rows of a and the columns of b, and `slow_steps` what the edges of the result add to the steps.
 */
static cg_work count_gemm(const cg_bill *bill, const cg_problem *p, int threads) {
    enum { TILE_ROWS = 4, TILE_VECTORS = 2, UNROLLED = 4 };
    const double members = (double)cg_count_members(p), size = (double)cg_size_of(p->sum);
    const double m = (double)p->m, n = (double)p->n, k = (double)p->k;
    const ptrdiff_t width =
        cg_max(TILE_VECTORS * bill->machine->isa->vector_bytes / cg_size_of(p->sum), 1);
    /* What is left of a side is done in tiles of half the size, and half of that, and so on. */
    const ptrdiff_t strips = p->m / TILE_ROWS + __builtin_popcountll((uint64_t)(p->m % TILE_ROWS));
    const ptrdiff_t panels = p->n / width + __builtin_popcountll((uint64_t)(p->n % width));
    const double covered = (double)(strips * TILE_ROWS) * (double)(panels * width);
    const double along =
        m * cg_runs_along_rows(&p->a, p->m, p->k) + n * !cg_runs_along_rows(&p->b, p->k, p->n);
    return (cg_work){
        .members = members,
        .lines = members * (m + n),
        .steps = members * vector_steps(bill, p, m * n * k),
        .slow_steps = members * vector_steps(bill, p, (covered - m * n) * k),
        .along = members * along * k * size,
        .across = members * (m + n - along) * k * size,
        .tails = members * vector_steps(bill, p, m * n * (double)(p->k > 1 ? p->k % UNROLLED : 0)),
        .written = members * m * n * size,
        .far = cg_far_bytes(bill, cg_footprint(p), threads)};
}

/* Whether a matrix times a vector is a dot product for each element, or else a sum of lines. */
static bool goes_by_dots(const cg_problem *p) {
    return p->n == 1 ? cg_runs_along_rows(&p->a, p->m, p->k)
                     : !cg_runs_along_rows(&p->b, p->k, p->n);
}

/* `lines` are the walks along those of the matrix, `tails` the short ones among them, and
 * `slow_steps` what their ends leave of a vector. `across` are the lines that are left over from
 * groups of four. `along` are the terms again if they are float32, for which a BLAS may have slower
 * code. */
static cg_work count_gemv(const cg_bill *bill, const cg_problem *p, int threads) {
    enum { GROUP = 4, SHORT = 16 };
    const double members = (double)cg_count_members(p), size = (double)cg_size_of(p->sum);
    const ptrdiff_t results = p->m * p->n, lines = goes_by_dots(p) ? results : p->k;
    const ptrdiff_t length = goes_by_dots(p) ? p->k : results;
    const double walks =
        members * (double)lines * (goes_by_dots(p) ? 1 : threads); /* each takes a part */
    return (cg_work){.members = members,
                     .lines = walks,
                     .steps = members * vector_steps(bill, p, terms_of(p)),
                     .slow_steps = members * (double)lines * (double)(length % GROUP),
                     .along = p->sum == CG_F32 ? members * terms_of(p) : 0,
                     .across = members * (double)(lines % GROUP) * (double)length * size,
                     .tails = walks * (length < SHORT * (goes_by_dots(p) ? 1 : threads)),
                     .written = members * (double)results * size,
                     .far = cg_far_bytes(bill, cg_footprint(p), threads)};
}

/* Another BLAS would still have to be called for each member. */
static void charge_openblas(cg_bill *bill, cg_way way, cg_work *work, int threads) {
    cg_share(bill, work, threads, work->members);
    bill->in_blas += cg_charge(bill, way, work) -
                     bill->machine->arch->rivals->prices[way].members * work->members;
}

/* Its syrk computes one triangle, which numpy then mirrors element by element. */
static void charge_openblas_gemm(cg_bill *bill, const cg_problem *p, bool mirrors) {
    const cg_rivals *rivals = bill->machine->arch->rivals;
    const bool is_complex = cg_is_complex(p->sum), gram = p->triangle || mirrors;
    const int of_syrk = terms_of(p) * (is_complex ? 4 : 1) > SYRK_THREADS ? p->threads : 1;
    const int threads =
        gram ? of_syrk
             : threads_for(p, terms_of(p), is_complex ? COMPLEX_GEMM_THREAD : GEMM_THREAD);
    cg_work work = count_gemm(bill, p, threads);
    work.steps *= (gram ? 0.5 : 1) * (p->sum == CG_F64 ? rivals->double_lag : 1);
    if (!gram && terms_of(p) <= rivals->unpacked_work)
        work = (cg_work){.members = work.members / 2, .steps = work.steps, .far = work.far};
    if (gram) /* the tiles on the diagonal are computed whole, into a buffer */
        work.slow_steps = work.members * vector_steps(bill, p, (double)p->n * (double)p->k);
    if (mirrors)
        cg_charge(bill, CG_NUMPY_MIRROR,
                  &(cg_work){.lines = work.lines,
                             .steps = work.members * (double)p->n * (double)p->n,
                             .far = cg_far_bytes(bill, cg_bytes_of(&p->out, p->n, p->n), 1)});
    charge_openblas(bill,
                    gram               ? CG_OPENBLAS_GRAM
                    : is_complex       ? CG_OPENBLAS_COMPLEX
                    : p->sum == CG_F32 ? CG_OPENBLAS_SINGLE
                                       : CG_OPENBLAS_DOUBLE,
                    &work, threads);
}

static void charge_openblas_gemv(cg_bill *bill, const cg_problem *p) {
    static const cg_way ways[2][2] = {{CG_OPENBLAS_COLUMNS, CG_OPENBLAS_ROWS},
                                      {CG_OPENBLAS_COMPLEX_COLUMNS, CG_OPENBLAS_COMPLEX_ROWS}};
    const bool is_complex = cg_is_complex(p->sum);
    const int threads = threads_for(p, terms_of(p), is_complex ? COMPLEX_GEMV_THREAD : GEMV_THREAD);
    cg_work work = count_gemv(bill, p, threads);
    charge_openblas(bill, ways[is_complex][goes_by_dots(p)], &work, threads);
}

/* One call for each element of the result. `slow_steps` are the terms that it adds one by one. */
static void charge_openblas_dots(cg_bill *bill, const cg_problem *p) {
    enum { VECTOR_TERMS = 128 }; /* in bytes: it takes so many at a time */
    const ptrdiff_t size = cg_size_of(p->sum);
    const double sums = (double)cg_count_members(p) * (double)p->m * (double)p->n;
    const bool dense =
        p->a.col_stride == cg_size_of(p->a.type) && p->b.row_stride == cg_size_of(p->b.type);
    const ptrdiff_t single = dense ? p->k % (VECTOR_TERMS / size) : p->k;
    const int threads = cg_real_of(p->sum) == CG_F64 ? threads_for(p, (double)p->k, DOT_THREAD) : 1;
    cg_work work = {.members = sums,
                    .steps = vector_steps(bill, p, sums * (double)(p->k - single)),
                    .slow_steps = sums * (double)(single * cg_reals_in(p->sum)),
                    .far = cg_far_bytes(bill, cg_footprint(p), threads)};
    charge_openblas(bill, CG_OPENBLAS_DOT, &work, threads);
}

/* numpy's triple loop. `lines` are the sums of matmul, which has them in memory, and `members`
 * those of dot, which calls a function for each. `steps` and `slow_steps` are their terms. With
 * bools it branches on each value: `along` are the terms again, and `tails` the sums that end
 * early, beyond those whose branches the processor can learn. */
static void charge_numpys_loop(cg_bill *bill, const cg_problem *p, bool in_dot, ptrdiff_t depth) {
    enum { LEARNT = 30 * 1000 };
    const double sums = (double)cg_count_members(p) * (double)p->m * (double)p->n;
    const double terms = sums * (double)(depth * cg_reals_in(p->sum));
    const double unlearnt = p->out.type == CG_BOOL && depth > 1 ? terms / (terms + LEARNT) : 0;
    const cg_way way = p->out.type == CG_BOOL  ? CG_NUMPY_BOOLS
                       : p->out.type == CG_F16 ? CG_NUMPY_HALVES
                       : cg_is_integer(p->sum) ? CG_NUMPY_INTEGERS
                                               : CG_NUMPY_FLOATS;
    cg_charge(
        bill, way,
        &(cg_work){.calls = (double)cg_count_members(p) * (double)p->m,
                   .members = in_dot ? sums : 0,
                   .lines = in_dot ? 0 : sums,
                   .steps = in_dot ? 0 : terms,
                   .slow_steps = in_dot ? terms : 0,
                   .tails = depth < p->k ? unlearnt * sums : 0,
                   .along = unlearnt * terms,
                   .far = cg_far_bytes(bill, cg_footprint(p), 1) * (double)depth / (double)p->k});
}

/* `steps` are the elements of a conversion, and `slow_steps` those of any other copy. A conversion
 * that transposes has them as `across` too, and its rows as `tails`. */
static void charge_copy(cg_bill *bill, const cg_problem *p, bool of_b, double copies, bool converts,
                        bool transposes) {
    const cg_matrix *m = of_b ? &p->b : &p->a;
    const ptrdiff_t rows = of_b ? p->k : p->m, cols = of_b ? p->n : p->k;
    const double elements = copies * (double)rows * (double)cols;
    const double bytes = elements * (double)cg_size_of(p->out.type);
    const double lines = copies * (double)(cg_runs_along_rows(m, rows, cols) ? rows : cols);
    cg_charge(bill, CG_NUMPY_COPY,
              &(cg_work){.calls = 1,
                         .members = converts ? 0 : copies,
                         .lines = converts ? 0 : lines,
                         .steps = converts ? elements : 0,
                         .slow_steps = converts ? 0 : elements,
                         .tails = transposes ? copies * (double)rows : 0,
                         .across = transposes ? elements : 0,
                         .written = bytes,
                         .far = cg_far_bytes(bill, bytes, 1)});
}

/* numpy converts an operand of another type whole, and matmul does so into rows. This makes p's
 * matrix that copy. Returns whether its BLAS could then take it. */
static bool charge_conversion(cg_bill *bill, cg_problem *p, bool of_b, bool in_dot) {
    cg_matrix *m = of_b ? &p->b : &p->a;
    const ptrdiff_t rows = of_b ? p->k : p->m, cols = of_b ? p->n : p->k;
    if (m->type == p->out.type && !m->swapped)
        return suits_blas(m, rows, cols) &&
               (!in_dot || rows == 1 || cols == 1 || is_one_segment(m, rows, cols));
    double copies = 1;
    for (int i = 0; i < p->axes; i++)
        copies *= (of_b ? p->stack[i].b : p->stack[i].a) ? (double)p->stack[i].size : 1;
    const bool by_columns = rows > 1 && cols > 1 && !cg_runs_along_rows(m, rows, cols);
    charge_copy(bill, p, of_b, copies, true, by_columns && !in_dot);
    const ptrdiff_t size = cg_size_of(p->out.type);
    *m = by_columns && in_dot ? cg_transposed(cg_row_major(NULL, p->out.type, rows * size))
                              : cg_row_major(NULL, p->out.type, cols * size);
    return true;
}

static void charge_numpy(cg_bill *bill, const cg_problem *given, cg_rival rival, ptrdiff_t depth) {
    cg_problem converted = *given, *p = &converted;
    const bool in_dot = rival == CG_BY_DOT || rival == CG_BY_ELEMENTS,
               vector = p->m == 1 || p->n == 1;
    const bool suits[] = {charge_conversion(bill, p, false, in_dot),
                          charge_conversion(bill, p, true, in_dot)};
    const double members = (double)cg_count_members(p),
                 result = members * cg_bytes_of(&p->out, p->m, p->n);
    if (in_dot) /* which clears the result first */
        cg_charge(bill, CG_NUMPY_DOT, &(cg_work){.calls = 1, .written = result});
    else
        cg_charge(bill, CG_NUMPY_UFUNC, &(cg_work){.calls = 1});
    if (!cg_is_full_float(p->out.type) ||
        (!in_dot && p->m * p->n > 1 && (p->k == 1 || (vector && !(suits[0] && suits[1]))))) {
        charge_numpys_loop(bill, p, in_dot, depth);
        return;
    }
    if (rival == CG_BY_ELEMENTS || p->m * p->n == 1) {
        charge_openblas_dots(bill, p);
        return;
    }
    for (int of_b = 0; of_b < 2; of_b++)
        if (!suits[of_b])
            charge_copy(bill, p, of_b, members, false, false);
    if (vector)
        charge_openblas_gemv(bill, p);
    else
        charge_openblas_gemm(bill, p,
                             cg_is_gram(given) && suits[0] && given->a.type == p->out.type);
}

static cg_way way_of_mkl(const cg_problem *p) {
    enum { THIN_SIDE = 4 };
    const bool thin = cg_min(p->m, p->n) <= THIN_SIDE;
    if (!thin && p->k < THIN_SIDE)
        return p->k == 1 ? CG_MKL_OUTER : CG_MKL_SHALLOW;
    if (cg_is_complex(p->sum))
        return thin ? CG_MKL_THIN_COMPLEX : CG_MKL_COMPLEX;
    if (!thin)
        return cg_runs_along_rows(&p->b, p->k, p->n) ? CG_MKL_PLAIN : CG_MKL_TRANSPOSING;
    if (p->axes || cg_min(p->m, p->n) > 1)
        return p->axes ? CG_MKL_THIN_BATCH : CG_MKL_THIN;
    return goes_by_dots(p) ? CG_MKL_ROWS : CG_MKL_COLUMNS;
}

/* It gives each thread whole members of a batch. */
static void charge_mkl(cg_bill *bill, const cg_problem *p) {
    const double members = (double)cg_count_members(p);
    const bool lone_matrices = !p->axes && cg_min(p->m, p->n) > 1;
    const int threads =
        threads_for(p, members * terms_of(p), lone_matrices ? MKL_THREAD : MKL_VECTOR_THREAD);
    const cg_way way = way_of_mkl(p);
    cg_work work =
        (way == CG_MKL_ROWS || way == CG_MKL_COLUMNS ? count_gemv : count_gemm)(bill, p, threads);
    work.calls = 1;
    work.members = p->axes ? members / threads : 0;
    cg_share(bill, &work, threads, 1);
    cg_charge(bill, way, &work);
}

/* torch's loop has a form for each layout. The terms are `steps` where it runs along k in both
 * operands, `slow_steps` where both are plain, and else `across` or `along`, as b is plain or not.
 * The sums are `members` in the first form, `written` in the second, and `far` in the others. */
static void charge_torchs_loop(cg_bill *bill, const cg_problem *p, cg_rival form) {
    enum { UNROLLED = 16 };
    const bool by_dots = form == CG_BY_TORCH_DOTS, plain = form == CG_BY_TORCH_LOOP;
    const double sums = (double)p->m * (double)p->n, terms = terms_of(p);
    cg_work work = {
        .calls = 1,
        .members = by_dots ? sums : 0,
        .lines = by_dots || (plain && !cg_is_integer(p->sum)) ? 0 : (double)p->m * (double)p->k,
        .steps = by_dots ? terms : 0,
        .slow_steps = plain ? terms : 0,
        .tails = by_dots ? sums * (double)(p->k % UNROLLED) : 0,
        .along = form == CG_BY_TORCH_TRANSPOSING_BOTH ? terms : 0,
        .across = form == CG_BY_TORCH_TRANSPOSING_A ? terms : 0,
        .written = plain ? sums : 0,
        .far = by_dots || plain ? 0 : sums};
    if (by_dots && !cg_is_integer(p->sum) && p->threads > 1) {
        work.members /= p->threads;
        cg_share(bill, &work, p->threads, 1);
    }
    cg_charge(bill,
              cg_is_integer(p->sum) ? CG_TORCH_INTEGERS
              : p->a.type == CG_F16 ? CG_TORCH_HALVES
                                    : CG_TORCH_BFLOATS,
              &work);
}

void cg_charge_rival(cg_bill *bill, const cg_problem *p, cg_rival rival, ptrdiff_t depth) {
    if (rival >= CG_BY_TORCH_LOOP)
        charge_torchs_loop(bill, p, rival);
    else if (rival == CG_BY_MKL)
        charge_mkl(bill, p);
    else if (rival < CG_BY_OPENBLAS)
        charge_numpy(bill, p, rival, depth);
    else if (rival == CG_BY_OPENBLAS_GEMV)
        charge_openblas_gemv(bill, p);
    else
        charge_openblas_gemm(bill, p, false);
}

/* Joins some of a tensor's labels into one side of a matrix, in their order. Returns whether that
 * needs no copy. */
static bool join_labels(const cg_network *network, const cg_tensor *tensor, cg_labels labels,
                        ptrdiff_t *size, ptrdiff_t *stride) {
    bool joins = true;
    *size = 1;
    *stride = cg_size_of(tensor->type);
    for (int label = network->labels - 1; label >= 0; label--)
        if (cg_has_label(labels, label)) {
            *stride = *size == 1 ? tensor->strides[label] : *stride;
            joins &= tensor->strides[label] == *size * *stride;
            *size *= network->sizes[label];
        }
    return joins;
}

/* numpy transposes and reshapes each tensor to a matrix. The copies that this takes are `tails`. A
 * copy's `lines` are the walks along its last axis, and its elements are `steps` if that axis is
 * dense, else `slow_steps`. */
static void charge_reshaping(cg_bill *bill, const cg_network *network, int operand, cg_problem *p) {
    const cg_tensor *tensor = &network->tensors[operand];
    const cg_labels kept = tensor->labels & network->result.labels, summed = tensor->labels & ~kept;
    const cg_labels rows = operand ? summed : kept, cols = operand ? kept : summed;
    cg_matrix *m = operand ? &p->b : &p->a;
    ptrdiff_t *height = operand ? &p->k : &p->m, *width = operand ? &p->n : &p->k;
    m->row_axes = m->col_axes = NULL;
    const bool rows_join = join_labels(network, tensor, rows, height, &m->row_stride);
    if (join_labels(network, tensor, cols, width, &m->col_stride) && rows_join)
        return;
    const int last = CG_LABELS - 1 - __builtin_clzll(cols ? cols : rows);
    const bool dense = tensor->strides[last] == cg_size_of(m->type);
    const double elements = (double)*height * (double)*width,
                 bytes = cg_bytes_of(m, *height, *width);
    *m = cg_row_major(NULL, m->type, *width * cg_size_of(m->type));
    cg_charge(bill, CG_NUMPY_TENSORDOT,
              &(cg_work){.tails = 1,
                         .lines = elements / (double)network->sizes[last],
                         .steps = dense ? elements : 0,
                         .slow_steps = dense ? 0 : elements,
                         .written = bytes,
                         .far = cg_far_bytes(bill, 2 * bytes, 1)});
}

void cg_charge_tensordot(cg_bill *bill, const cg_network *network, const cg_problem *own) {
    cg_problem p = *own;
    p.axes = 0;
    cg_charge(bill, CG_NUMPY_TENSORDOT, &(cg_work){.calls = 1, .members = network->labels});
    charge_reshaping(bill, network, 0, &p);
    charge_reshaping(bill, network, 1, &p);
    p.out = cg_row_major(NULL, p.out.type, p.n * cg_size_of(p.out.type));
    charge_numpy(bill, &p, CG_BY_DOT, p.k);
}

/* `members` are the points of x, `lines` the pairs, and `along` all the points' values.
 * `slow_steps` are the terms of the pairs that are left over from groups of four. `across` are the
 * values that it has to convert first. */
void cg_charge_scipy(cg_bill *bill, const cg_distances *call) {
    enum { GROUP = 4 };
    const double m = (double)call->m, n = (double)call->n, d = (double)call->d;
    const double pairs = call->condensed ? m * (m + 1) / 2 : m * n,
                 values = (call->condensed ? m + 1 : m + n) * d;
    const bool plain = call->x.type == CG_F64 && call->y.type == CG_F64;
    cg_charge(
        bill,
        call->metric == CG_COSINE        ? CG_SCIPY_COSINE
        : call->metric == CG_CORRELATION ? CG_SCIPY_CORRELATION
        : call->metric == CG_JACCARD     ? CG_SCIPY_JACCARD
                                         : CG_SCIPY_DIFFERENCES,
        &(cg_work){.calls = 1,
                   .members = m,
                   .lines = pairs,
                   .steps = pairs * d,
                   .slow_steps =
                       m * (call->condensed ? (GROUP - 1) / 2.0 : (double)(call->n % GROUP)) * d,
                   .along = values,
                   .across = plain ? 0 : values,
                   .far = cg_far_bytes(bill, values * sizeof(double), 1)});
}
