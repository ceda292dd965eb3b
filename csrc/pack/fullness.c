/* Measures lines in two passes: one for their root mean squares, and one for their fullness. */
#include "pack/fullness.h"

#include <math.h>

#include "runtime/float_mode.h"
#include "runtime/pool.h"

enum {
    BAND_LINES = 8,        /* that run along memory, and are still in cache for the second pass */
    BAND_BYTES = CG_PIECE, /* of lines that run across it, so that it is read in long stretches */
    COPIED_COLS = 64,      /* of a matrix with panels, at a time */
    SAMPLES = 4,
    SAMPLE_LINES = 8,
    SAMPLE_TERMS = 64,
};
static const double NEVER_FULL = -1;

/* Some lines of an operand: the rows of `matrix`, or with `down` its columns. Memory runs along its
 * rows. */
typedef struct {
    cg_matrix matrix;
    bool down;
    ptrdiff_t lines, terms;
    cg_type type;
    const cg_loops *loops;
} band;

static band lines_of(const cg_problem *p, bool of_b, const cg_loops *loops) {
    const cg_matrix m = of_b ? p->b : p->a;
    const bool by_rows = cg_runs_along_rows(&m, of_b ? p->k : p->m, of_b ? p->n : p->k);
    return (band){
        by_rows ? m : cg_transposed(m), of_b == by_rows, of_b ? p->n : p->m, p->k, p->sum, loops};
}

static band part_of(band x, ptrdiff_t line, ptrdiff_t lines, ptrdiff_t term, ptrdiff_t terms) {
    x.matrix = cg_from(x.matrix, x.down ? term : line, x.down ? line : term);
    x.lines = cg_min(lines, x.lines - line);
    x.terms = cg_min(terms, x.terms - term);
    return x;
}

/* A complex column has a total for each of its parts. */
static ptrdiff_t totals_per_line(const band *x) {
    return x->down ? cg_reals_in(x->type) : 1;
}

static void tally(const band *x, char *totals, const char *clips) {
    const cg_type real = cg_real_of(x->type);
    const ptrdiff_t rows = x->down ? x->terms : x->lines, cols = x->down ? x->lines : x->terms;
    const ptrdiff_t size = cg_size_of(x->type), line_bytes = totals_per_line(x) * cg_size_of(real);
    cg_matrix m = x->matrix;
    m.conjugate = false;
    memset(totals, 0, (size_t)cg_round_up(x->lines * line_bytes, CG_LINE));
    if (cg_holds(&m, x->type) && cg_is_dense(&m, 1, cols)) {
        x->loops->tally[real]((cg_line_sums){totals, clips, x->down},
                              (cg_pieces){m.data, m.row_stride}, rows, cols * size);
        return;
    }
    cg_piece buffer;
    const ptrdiff_t room = CG_PIECE / size;
    const ptrdiff_t width = cg_min(cols, m.panel_cols ? COPIED_COLS : room), height = room / width;
    for (ptrdiff_t i = 0; i < rows; i += height)
        for (ptrdiff_t j = 0; j < cols; j += width) {
            const ptrdiff_t high = cg_min(height, rows - i), wide = cg_min(width, cols - j);
            const ptrdiff_t at = (x->down ? j : i) * line_bytes;
            cg_copy(x->loops, cg_row_major(buffer.bytes, x->type, wide * size), cg_from(m, i, j),
                    high, wide);
            x->loops->tally[real]((cg_line_sums){totals + at, clips ? clips + at : NULL, x->down},
                                  (cg_pieces){buffer.bytes, wide * size}, high, wide * size);
        }
}

static double mean_of(const band *x, const char *totals, ptrdiff_t line) {
    const ptrdiff_t size = cg_size_of(cg_real_of(x->type)), count = totals_per_line(x);
    double total = 0;
    for (ptrdiff_t i = line * count; i < (line + 1) * count; i++)
        total += cg_real_at(x->type, totals + i * size);
    return total / (double)(x->terms * cg_reals_in(x->type));
}

typedef struct {
    double least, mean;
} fullness;

static fullness measure(const band *x, double *sizes) {
    _Alignas(CG_LINE) char totals[BAND_BYTES], clips[BAND_BYTES];
    const ptrdiff_t size = cg_size_of(cg_real_of(x->type)), count = totals_per_line(x);
    const double largest = ldexp(1, size == sizeof(float) ? CG_FLOAT_RANGE : CG_DOUBLE_RANGE);
    const int errors = fetestexcept(CG_FLOAT_ERRORS);
    tally(x, totals, NULL);
    memset(clips, 0, (size_t)cg_round_up(x->lines * count * size, CG_LINE));
    for (ptrdiff_t line = 0; line < x->lines; line++) {
        sizes[line] = sqrt(mean_of(x, totals, line));
        /* Squares can vanish, so only the second pass shows that a line is all zeros. */
        const cg_scalar clip = cg_scalar_of(x->type, sizes[line] > 0 ? CG_CLIP * sizes[line] : 1);
        for (ptrdiff_t i = line * count; i < (line + 1) * count; i++)
            memcpy(clips + i * size, &clip, (size_t)size);
    }
    tally(x, totals, clips);
    fullness found = {1, 0};
    for (ptrdiff_t line = 0; line < x->lines; line++) {
        const double clipped = mean_of(x, totals, line), root = sizes[line];
        const double own = root >= 1 / largest && root <= largest ? clipped / (CG_CLIP * root)
                           : root == 0 && clipped == 0            ? 1
                                                                  : NEVER_FULL;
        found.least = fmin(found.least, own);
        found.mean += own / (double)x->lines;
    }
    cg_forget_float_errors_but(errors);
    return found;
}

typedef struct {
    band all;
    ptrdiff_t band_lines;
    double *sizes;
    _Atomic double least;
} scan;

static void scan_band(void *argument, int thread, ptrdiff_t index) {
    (void)thread;
    scan *s = argument;
    double known = atomic_load(&s->least);
    if (known < CG_STRASSEN_OVERLAP) /* which no other operand can make up for */
        return;
    const ptrdiff_t first = index * s->band_lines;
    const band x = part_of(s->all, first, s->band_lines, 0, s->all.terms);
    const double least = measure(&x, s->sizes + first).least;
    while (least < known && !atomic_compare_exchange_weak(&s->least, &known, least)) {
    }
}

static double least_fullness(const cg_problem *p, band all, double *sizes) {
    const ptrdiff_t size = cg_size_of(all.type);
    const ptrdiff_t share = cg_round_up(cg_ceil_div(all.lines, p->threads), COPIED_COLS);
    scan s = {all, all.down ? cg_min(BAND_BYTES / size, share) : BAND_LINES, sizes, 1};
    cg_for_each((cg_team){.threads = p->threads, .watch = p->watch},
                cg_ceil_div(all.lines, s.band_lines), scan_band, &s);
    return s.least;
}

double cg_least_overlap(const cg_problem *p, const cg_loops *loops, double *sizes) {
    const double of_a = least_fullness(p, lines_of(p, false, loops), sizes);
    if (of_a < CG_STRASSEN_OVERLAP)
        return of_a;
    return of_a + least_fullness(p, lines_of(p, true, loops), sizes + p->m) - 1;
}

bool cg_looks_full(const cg_problem *p, const cg_loops *loops) {
    /* In eighths of m, n and k. */
    static const int places[SAMPLES][3] = {{3, 5, 0}, {7, 0, 2}, {0, 7, 4}, {4, 2, 6}};
    int empty = 0;
    for (int i = 0; i < SAMPLES; i++) {
        const cg_problem member = cg_member(p, cg_count_members(p) * i / SAMPLES);
        const ptrdiff_t term = cg_clamp(p->k - SAMPLE_TERMS, 0, p->k * places[i][2] / 8);
        double overlap = -1, sizes[SAMPLE_LINES] = {0};
        for (int of_b = 0; of_b < 2; of_b++) {
            const band all = lines_of(&member, of_b, loops);
            const band x =
                part_of(all, all.lines * places[i][of_b] / 8, SAMPLE_LINES, term, SAMPLE_TERMS);
            const fullness found = measure(&x, sizes);
            overlap += found.least < 0 ? found.least : found.mean;
            empty += sizes[0] == 0;
        }
        /* The kernel goes by the worst of several lines, so the mean needs a margin. */
        if (overlap < 2 * CG_WINOGRAD_OVERLAP)
            return false;
    }
    /* Between full places and empty ones, as in a triangular matrix, lie runs that are thin. */
    return empty == 0 || empty == 2 * SAMPLES;
}
