/* Chooses the arithmetic for a metric, sizes the blocks, and divides them among threads. */
#include "distances/plan.h"

#include <math.h>

#include "core/matrix.h"
#include "kernels/kernel.h"
#include "plan/sizes.h"

static const struct {
    cg_operation operation;
    cg_point_form form;
    cg_finish finish;
} METHODS[CG_DOT] = {
    [CG_EUCLIDEAN] = {CG_SQUARED_DIFFERENCES, CG_ITS_VALUES, CG_BY_ROOT},
    [CG_SQEUCLIDEAN] = {CG_SQUARED_DIFFERENCES, CG_ITS_VALUES, CG_AS_SUMMED},
    [CG_CITYBLOCK] = {CG_ABSOLUTE_DIFFERENCES, CG_ITS_VALUES, CG_AS_SUMMED},
    [CG_CHEBYSHEV] = {CG_LARGEST_DIFFERENCE, CG_ITS_VALUES, CG_AS_SUMMED},
    [CG_COSINE] = {CG_SUM_OF_PRODUCTS, CG_ITS_VALUES, CG_BY_LENGTHS},
    [CG_CORRELATION] = {CG_SUM_OF_PRODUCTS, CG_ITS_OFFSETS, CG_BY_LENGTHS},
    [CG_HAMMING] = {CG_UNEQUAL_ELEMENTS, CG_ITS_VALUES, CG_BY_WIDTH},
    [CG_JACCARD] = {CG_UNEQUAL_BITS, CG_ITS_FLAGS, CG_BY_UNION},
    [CG_BIT_HAMMING] = {CG_UNEQUAL_BITS, CG_ITS_BYTES, CG_AS_SUMMED},
    [CG_BIT_JACCARD] = {CG_UNEQUAL_BITS, CG_ITS_BYTES, CG_BY_UNION},
};

enum {
    /* Each block packs its points anew, which a side of this length makes up for. It is also as
     * long as fits the scratch, with copies of one run of F64 and with the sums. */
    USUAL_SIDE = 336,
    LONGEST_SIDE = 4096,
    KEPT_SUMS = 336 * 528, /* what the nest can keep in the scratch from one run to the next */
    ROW_UNIT = 24,         /* whole strips of any kernel */
    COL_UNIT = 48,         /* and whole panels */
    NEAR_COPY_BYTES = 256 * CG_KIB, /* a side grows only while its copy would stay in L2 */
    COPY_BYTES = 2 * USUAL_SIDE * CG_REPRODUCIBLE_RUN * sizeof(double),
    WIDEST_IN_F32 = 64 * CG_KIB, /* beyond that, rounded sums would lose too many of their digits */
    SURVEYED_SIDE = 32, /* with fewer points on either side, a survey costs what it saves */
    NARROWED_WIDTH = 8, /* with fewer values, converting the sums costs what narrow ones save */
    UNTRANSPOSED_WIDTH = 16, /* words, from which transposing many points for one does not pay */
    PAIR_CYCLES = 3,         /* to finish a distance and store it */
    THREAD_SHARES = 4,       /* a block has more to set up than a product's task has */
};

/* One point against many gives a line either way round. As rows, the many are read where they lie,
 * but fill one lane; as columns, they fill all lanes, but have to be transposed. */
cg_distances cg_turned_for_speed(const cg_distances *call) {
    const cg_matrix many = call->m == 1 ? cg_transposed(call->y) : call->x;
    const bool as_rows =
        cg_words_of_point(METHODS[call->metric].form, call->d) >= UNTRANSPOSED_WIDTH &&
        cg_runs_along_rows(&many, cg_max(call->m, call->n), call->d);
    cg_distances turned = *call;
    if (as_rows ? call->m == 1 : call->n == 1) {
        turned.m = call->n;
        turned.n = call->m;
        turned.x = cg_transposed(call->y);
        turned.y = cg_transposed(call->x);
    }
    return turned;
}

static bool fits_f32(cg_type type) {
    return type == CG_F32 || cg_size_of(type) <= 2;
}

/* A span is the length of a range of whole numbers that holds 0 and every value. */
static double span_of_types(const cg_distances *call) {
    static const struct {
        int least, greatest;
    } ranges[CG_TYPE_COUNT] = {
        [CG_BOOL] = {0, 1},         [CG_I8] = {INT8_MIN, INT8_MAX},
        [CG_U8] = {0, UINT8_MAX},   [CG_I16] = {INT16_MIN, INT16_MAX},
        [CG_U16] = {0, UINT16_MAX},
    };
    const cg_type x = call->x.type, y = call->y.type;
    if (!ranges[x].greatest || !ranges[y].greatest)
        return INFINITY; /* or too long to be of use */
    return (double)(cg_max(ranges[x].greatest, ranges[y].greatest) -
                    cg_min(ranges[x].least, ranges[y].least));
}

static double span_of_findings(uint32_t findings) {
    const double magnitude = findings & (CG_NEGATIVE - 1);
    return findings & CG_NEGATIVE ? 2 * magnitude : magnitude;
}

/* Whether no sum is rounded in F32, which counts up to 2^24. */
static bool is_exact_in_f32(const cg_distances *call, double span) {
    const double d = (double)call->d;
    switch (call->metric) {
    case CG_HAMMING:
        return d <= 0x1p24 &&
               (span <= 0x1p24 || (fits_f32(call->x.type) && fits_f32(call->y.type)));
    case CG_CHEBYSHEV: return span <= 0x1p24;
    case CG_CITYBLOCK: return d * span <= 0x1p24;
    case CG_CORRELATION: return false;
    default: return d * span * span <= 0x1p24;
    }
}

static bool may_round_in_f32(const cg_distances *call) {
    return call->out_type == CG_F32 && !call->reproducible && call->d <= WIDEST_IN_F32 &&
           fits_f32(call->x.type) && fits_f32(call->y.type);
}

/* Whether a sum can leave the range of F32 although the distance lies within it. */
static bool may_leave_range(const cg_distances *call) {
    const cg_finish finish = METHODS[call->metric].finish;
    const cg_type x = call->x.type, y = call->y.type;
    return (finish == CG_BY_ROOT || finish == CG_BY_LENGTHS) &&
           (x == CG_F32 || x == CG_BF16 || y == CG_F32 || y == CG_BF16);
}

cg_survey cg_useful_survey(const cg_distances *call) {
    if (cg_min(call->m, call->n) < SURVEYED_SIDE || !call->d ||
        METHODS[call->metric].operation == CG_UNEQUAL_BITS)
        return CG_NO_SURVEY;
    const bool counts = call->metric == CG_HAMMING;
    if (!counts && may_round_in_f32(call))
        return may_leave_range(call) ? CG_FOR_MODERATE_VALUES : CG_NO_SURVEY;
    const double span = span_of_types(call);
    const bool may_gain =
        counts ? span > 1 : is_exact_in_f32(call, 1) && !is_exact_in_f32(call, span);
    return may_gain && call->d >= NARROWED_WIDTH ? CG_FOR_WHOLE_NUMBERS : CG_NO_SURVEY;
}

static void choose_arithmetic(cg_distance_plan *plan, uint32_t findings) {
    const cg_distances *call = plan->call;
    const cg_survey survey = findings & CG_UNFIT ? CG_NO_SURVEY : cg_useful_survey(call);
    const double span = survey == CG_FOR_WHOLE_NUMBERS
                            ? fmin(span_of_types(call), span_of_findings(findings))
                            : span_of_types(call);
    plan->operation = METHODS[call->metric].operation;
    plan->form = METHODS[call->metric].form;
    plan->finish = METHODS[call->metric].finish;
    if (call->metric == CG_HAMMING && span <= UINT8_MAX && call->d <= CG_MOST_BITS) {
        plan->operation = span <= 1 ? CG_UNEQUAL_BITS : CG_UNEQUAL_BYTES;
        plan->form = span <= 1 ? CG_ITS_FLAGS : CG_ITS_BYTES;
    }
    const bool exact =
        is_exact_in_f32(call, span) && (call->d >= NARROWED_WIDTH || call->out_type == CG_F32);
    const bool rounded =
        may_round_in_f32(call) && (survey == CG_FOR_MODERATE_VALUES || !may_leave_range(call));
    const bool in_words = plan->form == CG_ITS_FLAGS || plan->form == CG_ITS_BYTES;
    plan->sum = in_words ? CG_I32 : exact || rounded ? CG_F32 : CG_F64;
    /* Where bits are promised, a survey may change none. */
    plan->finished = plan->sum != CG_F64 && !call->reproducible ? call->out_type : CG_F64;
    const bool fits_out = plan->sum == call->out_type && !call->condensed;
    /* Within the kernel, the roots overlap with the next tile's arithmetic and with the stores. */
    if (plan->finish == CG_BY_ROOT && fits_out && call->d <= CG_REPRODUCIBLE_RUN) {
        plan->operation = CG_LENGTH_OF_DIFFERENCE;
        plan->finish = CG_AS_SUMMED;
    }
    plan->direct = plan->finish == CG_AS_SUMMED && fits_out;
}

static ptrdiff_t copy_bytes(cg_point_form form, ptrdiff_t values) {
    return cg_words_of_point(form, values) * cg_size_of(form == CG_ITS_OFFSETS ? CG_F64 : CG_I32);
}

static void count_threads(cg_distance_plan *plan) {
    const cg_distances *call = plan->call;
    const cg_machine *machine = plan->machine;
    const cg_thread_limits *limits = &machine->arch->threads;
    const double vectors =
        (double)(cg_words_of_point(plan->form, call->d) * cg_size_of(plan->sum)) /
        machine->isa->vector_bytes;
    const double pairs = (double)call->m * (double)call->n / (call->condensed ? 2 : 1);
    const double values = ((double)call->m + (double)call->n) * (double)call->d;
    const double cycles = pairs * (vectors + PAIR_CYCLES) + values;
    const double fed = cycles * limits->work_per_cycle /
                       (double)(THREAD_SHARES * cg_thread_work(machine, plan->sum));
    plan->threads = fed < call->threads ? (int)cg_max((ptrdiff_t)fed, 1) : call->threads;
    plan->cycles = cycles;
    plan->brief = cycles < (double)limits->brief_cycles;
    plan->cold = values * (double)cg_size_of(call->y.type) > (double)machine->l2.size;
}

/* Equal parts of at most `most`, in whole units where that leaves them so short. */
static ptrdiff_t even_part(ptrdiff_t length, ptrdiff_t most, ptrdiff_t unit) {
    const ptrdiff_t part = cg_ceil_div(length, cg_ceil_div(length, most));
    return cg_min(cg_round_up(part, unit), cg_min(most, length));
}

/* Blocks are wide where the points are short, since the result is written fastest in whole rows. */
static void size_blocks(cg_distance_plan *plan) {
    const cg_distances *call = plan->call;
    const ptrdiff_t m = call->m, n = call->n, d = cg_max(call->d, 1);
    const bool copies = plan->form != CG_ITS_VALUES;
    const ptrdiff_t longest =
        copies ? cg_clamp(NEAR_COPY_BYTES / copy_bytes(plan->form, d), USUAL_SIDE, LONGEST_SIDE)
               : LONGEST_SIDE;
    ptrdiff_t rows = cg_min(m, cg_clamp(cg_div(KEPT_SUMS, n), USUAL_SIDE, longest));
    ptrdiff_t cols = cg_min(n, longest);
    if (cg_words_of_point(plan->form, d) > CG_REPRODUCIBLE_RUN)
        cols = cg_min(cols, KEPT_SUMS / rows);

    /* Several blocks for each thread, so that all finish together. */
    const ptrdiff_t tasks = plan->machine->arch->threads.tasks * (call->condensed ? 4 : 2);
    while (plan->threads > 1 && (rows > ROW_UNIT || cols > COL_UNIT) &&
           (double)cg_ceil_div(m, rows) * (double)cg_ceil_div(n, cols) <
               (double)(tasks * plan->threads)) {
        if (cols <= COL_UNIT || (rows > ROW_UNIT && rows * d >= cols * cg_min(d, 16)))
            rows = cg_round_down(rows / 2, ROW_UNIT);
        else
            cols = cg_round_down(cols / 2, COL_UNIT);
    }
    plan->rows = even_part(m, rows, ROW_UNIT);
    plan->cols = even_part(n, cols, COL_UNIT);
    plan->row_blocks = cg_ceil_div(m, plan->rows);
    plan->col_blocks = cg_ceil_div(n, plan->cols);
    if (plan->row_blocks < plan->threads && plan->col_blocks < plan->threads)
        plan->threads = (int)cg_min(plan->threads, plan->row_blocks * plan->col_blocks);

    plan->depth = d;
    if (copies) {
        const ptrdiff_t runs =
            COPY_BYTES / ((plan->rows + plan->cols) * copy_bytes(plan->form, CG_REPRODUCIBLE_RUN));
        if (copy_bytes(plan->form, d) * (plan->rows + plan->cols) > COPY_BYTES)
            plan->depth = runs * CG_REPRODUCIBLE_RUN;
        plan->copy_stride = cg_padded_bytes(plan->machine, copy_bytes(plan->form, plan->depth));
    }
}

static ptrdiff_t reserve(ptrdiff_t *used, ptrdiff_t bytes) {
    const ptrdiff_t offset = *used;
    *used += cg_round_up(bytes, CG_LINE);
    return offset;
}

static cg_side_layout lay_out_side(const cg_distance_plan *plan, ptrdiff_t *used, ptrdiff_t count) {
    const ptrdiff_t line = cg_needs_squares(plan) ? count * (ptrdiff_t)sizeof(double) : 0;
    cg_side_layout side;
    side.copy = reserve(used, count * plan->copy_stride);
    side.sums = reserve(used, line);
    side.squares = reserve(used, line);
    side.lengths = reserve(used, line);
    side.centres = reserve(used, line);
    return side;
}

cg_distance_plan cg_plan_distances(const cg_distances *call, const cg_machine *machine,
                                   uint32_t findings) {
    cg_distance_plan plan = {.call = call, .machine = machine};
    choose_arithmetic(&plan, findings);
    count_threads(&plan);
    size_blocks(&plan);
    ptrdiff_t used = 0;
    plan.x = lay_out_side(&plan, &used, plan.rows);
    plan.y = lay_out_side(&plan, &used, plan.cols);
    plan.sums =
        reserve(&used, plan.depth < call->d ? plan.rows * plan.cols * cg_size_of(plan.sum) : 0);
    plan.nest = used;
    return plan;
}
