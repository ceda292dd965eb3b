/* Rounds points and queries to bytes, and derives the bounds on their products.
 *
 * Bytes are finest around the origin, so a point p first loses a centre c, and leaves x = p - c.
 * A query becomes y, as below. Each is then a scale times its bytes, plus an error: x = sx X + dx,
 * and y = sy Y + dy. With S for the product of the bytes, by Cauchy and Schwarz,
 *
 *   x.y / sy = sx S +- (|Y| |dx| + |dy| / sy |x|).
 *
 *   metric     y                   merit, times sy        the score is
 *   euclidean  q - c               x.y - |x|^2 / 2        |y|^2 - 2 sy merit
 *   dot        q / |q| - a c       x.y + a c.p            -|q| sy merit
 *   cosine     the same            (x.y + a c.p) / |p|    1 - sy merit
 *
 * Here a is such that y.c = 0. So the merit is `S * factor + term * weight`, where the term is
 * -|x|^2 / 2 or c.p, and the weight is 1 / sy or a / sy. A point's slack bounds the error of its
 * term, which for "euclidean" is rounded up by as much. The filter's margin takes the largest |Y|,
 * |dy| / sy and weight of the block; a pair that passes gets its query's own.
 *
 * |dx| and |dy| are measured, and are raised by all that F32's own rounding can add: see
 * templates/rounding.inc. Stored bytes have a scale of 1 and no centre. So have quantised points,
 * whose kernel rounds the queries itself, and gives sums of F32. */
#include "search/rounding.h"

#include "kernels/loops.h"
#include "pack/packed.h"

enum {
    CENTRE_SAMPLES = 96,
    STAGED_ROWS = 64, /* so few that they are still in a near cache when they are rounded */
};

/* A centre has to shrink most squared lengths to this share. The mean of points whose lengths vary
 * widely would swamp the short ones. */
static const double WORTHWHILE_SHARE = 0.8;

/* Reads the nth of the points that stand for all, and returns its squared length. */
static double read_sample(const cg_reader *reader, float *row, ptrdiff_t first, ptrdiff_t count,
                          int nth) {
    const double place = fmod(0.618034 * (nth + 1), 1); /* it misses the data's own periods */
    cg_read_points(reader, cg_row_major(row, CG_F32, 0), first + (ptrdiff_t)(place * (double)count),
                   1);
    float square;
    cg_find_search_loops(reader->isa)
        ->f32.squares[CG_F32](&square, (const char *)row, 0, 1, reader->search->d, NULL);
    return square;
}

void cg_choose_centre(cg_centre *centre, const cg_reader *reader, float *row, ptrdiff_t first,
                      ptrdiff_t count) {
    const ptrdiff_t d = reader->search->d;
    const cg_rounding rounding = cg_rounding_of(CG_F32, d);
    const cg_typed_loops *loops = &cg_find_search_loops(reader->isa)->f32;
    const cg_loops *general = reader->isa->loops;
    int taken = 0, shrunk = 0;
    memset(centre->values, 0, (size_t)d * sizeof(float));
    for (int nth = 0; nth < CENTRE_SAMPLES; nth++)
        if (read_sample(reader, row, first, count, nth) < rounding.huge) {
            general->add[CG_F32](centre->values, row, d);
            taken++;
        }
    double square = 0;
    for (ptrdiff_t p = 0; p < d && taken; p++) {
        centre->values[p] /= (float)taken;
        square += (double)centre->values[p] * centre->values[p];
    }
    for (int nth = 0; nth < CENTRE_SAMPLES / 4; nth++) {
        const double before = read_sample(reader, row, first, count, nth);
        float after;
        for (ptrdiff_t p = 0; p < d; p++)
            row[p] -= centre->values[p];
        loops->squares[CG_F32](&after, (const char *)row, 0, 1, d, NULL);
        shrunk += after < WORTHWHILE_SHARE * before;
    }
    centre->length =
        shrunk > CENTRE_SAMPLES / 8 && square > rounding.tiny ? (float)sqrt(square) : 0;
}

cg_sides cg_carve_sides(char *memory, ptrdiff_t *used, ptrdiff_t count) {
    float *arrays[5];
    for (int i = 0; i < 5; i++)
        arrays[i] = cg_carve(memory, used, count, sizeof(float));
    return (cg_sides){arrays[0], arrays[1], arrays[2], arrays[3], arrays[4]};
}

ptrdiff_t cg_lay_out_rounded(cg_rounded *rounded, char *memory, ptrdiff_t n, ptrdiff_t d) {
    const ptrdiff_t row_bytes = cg_round_up(d, 4);
    ptrdiff_t used = 0;
    rounded->rows = cg_row_major(cg_carve(memory, &used, n, (size_t)row_bytes), CG_I8, row_bytes);
    rounded->sides = cg_carve_sides(memory, &used, n);
    rounded->centre = cg_carve_centre(memory, &used, d);
    return used;
}

static cg_rounder make_rounder(const cg_selection *s, bool for_short_sums, float short_most) {
    /* Rounding can add a half to each of the values that share a short sum. */
    const float longest = CG_SHORT_LENGTH - sqrtf(CG_SHORT_RUN / 2.0F) / 2 - 0.1F;
    return (cg_rounder){.d = s->search->d,
                        .most = for_short_sums ? short_most : INT8_MAX,
                        .longest = for_short_sums ? longest : INFINITY,
                        .least_scale = 0x1p-52F,
                        .rounding = cg_rounding_of(CG_F32, s->search->d)};
}

cg_rounder cg_rounder_for(const cg_selection *s, const cg_part *part, const cg_centre *centre) {
    cg_rounder how = make_rounder(s, s->plan->short_sums, CG_SHORT_POINT);
    const cg_matrix *points = &part->points;
    if (centre && centre->length) {
        /* The least doubt covers what is left of y.c, and the direct score's own rounding. */
        const bool exact = cg_fits_f32(points->type) && s->search->metric != CG_CORRELATION;
        how.centre = centre->values;
        how.centre_length = centre->length;
        how.doubt = centre->length * (exact ? 0x1p-30F : 0x1p-23F);
    }
    /* Its kernel adds up the integers and the offsets apart, and they may cancel. */
    if (!centre && points->quantised && points->quantised->has_offsets)
        how.doubt = (float)(how.rounding.error * sqrt((double)how.d) * points->bound);
    return how;
}

void cg_round_points(const cg_selection *s, const cg_rounded *to, ptrdiff_t at,
                     const cg_batch *batch, const cg_rounder *how, char *staged) {
    const cg_reranker *reranker = &s->collector.reranker;
    const cg_part *part = batch->part;
    const bool in_place =
        part->points.type == CG_F32 && cg_is_in_rows(part) && cg_is_compared_in_place(s->search);
    const cg_matrix rows = cg_row_major(staged, CG_F32, how->d * (ptrdiff_t)sizeof(float));
    const ptrdiff_t room = s->plan->staged / rows.row_stride;
    for (ptrdiff_t i = 0, count; i < batch->count; i += count) {
        count = in_place ? batch->count : cg_min(batch->count - i, cg_min(room, STAGED_ROWS));
        const cg_batch some = cg_some_of(batch, i, count);
        const cg_sides sides = cg_sides_from(to->sides, at + i);
        if (!in_place)
            cg_read_batch(&reranker->reader, rows, room, &some);
        reranker->loops->round(cg_from(to->rows, at + i, 0).data, to->rows.row_stride, &sides,
                               in_place ? cg_row_of(part, some.first) : rows.data,
                               in_place ? part->points.col_stride : rows.row_stride,
                               in_place ? some.indices : NULL, count, how);
    }
}

void cg_gather_rounded(const cg_search_loops *loops, const cg_rounded *to, const cg_rounded *from,
                       const cg_batch *batch) {
    const ptrdiff_t bytes = from->rows.row_stride, first = batch->part->first;
    loops->gather(to->rows.data, bytes, from->rows.data + (batch->first - first) * bytes, bytes,
                  batch->indices, batch->count, bytes);
    for (ptrdiff_t i = 0; i < batch->count; i++) {
        const ptrdiff_t at = batch->indices[i] - first;
        to->sides.scales[i] = from->sides.scales[at];
        to->sides.errors[i] = from->sides.errors[at];
        to->sides.lengths[i] = from->sides.lengths[at];
        to->sides.norms[i] = from->sides.norms[at];
        to->sides.products[i] = from->sides.products[at];
    }
}

static cg_packed lay_out_queries(const cg_kernel *short_sums, ptrdiff_t d, ptrdiff_t count,
                                 const cg_machine *machine) {
    return short_sums
               ? cg_lay_out_panels(machine, CG_I32, cg_ceil_div(d, 4), count, short_sums->nr, 1)
               : cg_lay_out_packed(machine, CG_I8, d, count);
}

/* A shorter block may lie in columns, which are padded each. */
ptrdiff_t cg_query_panel_bytes(const cg_search *search, const cg_search_plan *plan,
                               const cg_machine *machine) {
    if (!plan->bytes)
        return 0;
    const ptrdiff_t d = search->d, count = plan->queries;
    return cg_max(cg_max(lay_out_queries(NULL, d, count, machine).bytes,
                         lay_out_queries(plan->short_sums, d, count, machine).bytes),
                  cg_lay_out_panels(machine, CG_I8, d, count, 1, 1).bytes);
}

/* Writes y, and fills in the query's bounds as for a scale of 1. Returns false if it has none. */
static bool place_query(const cg_selection *s, cg_query_state *state, float *y, double square) {
    const cg_query *query = &state->list.query;
    const cg_rounding *rounding = &s->rounding;
    const ptrdiff_t d = s->search->d;
    if (s->plan->metric == CG_EUCLIDEAN) {
        const double away = cg_sum_directly(s, CG_EUCLIDEAN, query->values, s->centre);
        state->offset = (1 - rounding->error) * away - rounding->tiny;
        state->scale = 2;
        state->slack = 2 * (rounding->error * away + rounding->tiny);
        state->weight = 1;
        s->loops->place(y, query->values, s->centre, 1, d);
        return away < rounding->huge;
    }
    const cg_rounding wide = cg_rounding_of(CG_F64, 0);
    const bool cosine = s->plan->metric == CG_COSINE;
    const double length = sqrt(query->square);
    const double along = square ? cg_sum_directly(s, CG_DOT, query->values, s->centre) / square : 0;
    double *shadow = s->collector.reranker.reader.row;
    for (ptrdiff_t p = 0; p < d; p++)
        shadow[p] = along * s->centre[p];
    s->loops->place(y, query->values, shadow, 1 / length, d);
    state->offset = cosine ? 1 - rounding->error : 0; /* |p| is off by that share */
    state->scale = cosine ? 1 : length;
    state->slack = cosine ? 2 * rounding->error : 0;
    state->weight = along / length;
    return query->square > wide.tiny && query->square < wide.huge;
}

/* The kernel rounds each block to 127ths of its largest value, or more finely. */
static void bound_blocks(const cg_selection *s, cg_query_state *state, const float *y) {
    const ptrdiff_t d = s->search->d, block = s->filter.kernel->a.block;
    double square = s->rounding.tiny, errors = 0;
    for (ptrdiff_t first = 0; first < d; first += block) {
        double top = 0;
        for (ptrdiff_t p = first; p < cg_min(first + block, d); p++) {
            square += (double)y[p] * y[p];
            top = fmax(top, fabsf(y[p]));
        }
        errors += (double)cg_min(block, d - first) * top * top;
    }
    state->error = sqrt(errors) / (2 * INT8_MAX) + s->rounding.error * sqrt(square);
    state->length = sqrt(square) + state->error;
}

static void round_query(cg_selection *s, cg_query_state *state, char *to, const float *y,
                        cg_rounder how) {
    /* A query along the centre leaves a tiny y, and its weight would swell the block's margins. */
    if (s->plan->metric != CG_EUCLIDEAN && s->filter.centre)
        how.least_scale += (float)(fabs(state->weight) * s->filter.centre->length / 4096);
    s->collector.reranker.loops->round(to, 0, &s->sides, (const char *)y, 0, NULL, 1, &how);
    const double scale = *s->sides.scales;
    if (isnan(scale) && state->kind == CG_BOUNDED)
        state->kind = CG_UNBOUNDED;
    state->scale *= scale;
    state->weight /= scale;
    state->error = *s->sides.errors / scale;
    state->length = *s->sides.lengths / scale + state->error;
}

static void pack_queries(cg_selection *s, const cg_kernel *short_sums, cg_matrix rows) {
    cg_packed packed = lay_out_queries(short_sums, s->search->d, s->count, s->machine);
    packed.matrix.data = s->panels;
    memset(s->panels, 0, (size_t)packed.bytes);
    cg_fill_packed(s->machine, &packed, cg_transposed(rows), 0, 0, packed.k, packed.n);
    s->queries = packed.matrix;
}

static void note_weights(cg_selection *s, ptrdiff_t j) {
    const cg_query_state *state = &s->states[j];
    const double up = 1 + s->rounding.error;
    cg_byte_weights *most = &s->heaviest;
    s->weights[j] = state->kind == CG_BOUNDED ? (float)state->weight : 0;
    if (state->kind != CG_BOUNDED)
        return;
    most->error = fmaxf(most->error, (float)(up * state->length));
    most->length = fmaxf(most->length, (float)(up * state->error));
    if (s->plan->metric != CG_EUCLIDEAN)
        most->slack = fmaxf(most->slack, (float)(up * fabs(state->weight)));
}

void cg_round_queries(cg_selection *s) {
    const cg_centre *centre = s->filter.centre;
    const cg_kernel *kernel = s->filter.kernel;
    const bool stays_f32 = kernel && kernel->a.encode;
    const ptrdiff_t d = s->search->d;
    const cg_matrix bytes = cg_row_major(s->rows, kernel ? CG_I32 : CG_I8, cg_round_up(d, 4));
    cg_rounder how = make_rounder(s, kernel, CG_SHORT_QUERY);
    how.offset = kernel ? CG_SHORT_OFFSET : 0;
    if (centre && centre->length)
        s->machine->isa->loops->convert[CG_F32][CG_F64](s->centre, centre->values, d);
    const double square = cg_sum_directly(s, CG_DOT, s->centre, s->centre);
    s->heaviest = (cg_byte_weights){0};
    for (ptrdiff_t j = 0; j < s->count; j++) {
        cg_query_state *state = &s->states[j];
        float *y = stays_f32 ? (float *)s->rows + j * d : (float *)s->repeats.row;
        if (state->kind != CG_BLIND)
            state->kind = place_query(s, state, y, square) ? CG_BOUNDED : CG_UNBOUNDED;
        if (state->kind != CG_BOUNDED) {
            memset(y, 0, (size_t)d * sizeof *y);
            state->slack = state->weight = 0;
        }
        if (stays_f32)
            bound_blocks(s, state, y);
        else
            round_query(s, state, cg_from(bytes, j, 0).data, y, how);
        note_weights(s, j);
    }
    if (!stays_f32)
        s->queries = cg_transposed(bytes);
    if (!s->filter.across)
        pack_queries(s, kernel, bytes);
}
