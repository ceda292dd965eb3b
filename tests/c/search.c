/* Searches among whole numbers, whose scores are exact in any order and often tie. The planner's
 * limits are lowered, so that searches this small take every filter. */
#include "search.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/matrix.h"
#include "kernels/catalogue.h"
#include "kernels/kernel.h"
#include "machine/microarch.h"
#include "pack/copy.h"
#include "pack/packed.h"
#include "quantised.h"
#include "runtime/pool.h"
#include "search/nearest.h"

enum { MOST_PARTS = 3, MOST_BLOCKS = 4 * MOST_PARTS + 8 };

/* A search, the values that it stands for, and what to free. */
typedef struct {
    cg_search search;
    cg_machine machine;
    float *queries, *points; /* in rows */
    cg_part parts[MOST_PARTS];
    cg_packed packed[MOST_PARTS];
    void *blocks[MOST_BLOCKS];
    int block_count;
} search_trial;

static void *zeros(search_trial *t, ptrdiff_t count, size_t size) {
    void *memory = calloc((size_t)count, size);
    if (!memory)
        abort();
    return t->blocks[t->block_count++] = memory;
}

static float *draw_values(search_trial *t, uint64_t *seed, ptrdiff_t count, float low, int range) {
    float *values = zeros(t, count, sizeof *values);
    for (ptrdiff_t i = 0; i < count; i++)
        values[i] = low + (float)draw(seed, (uint64_t)range);
    return values;
}

static double score(const search_trial *t, ptrdiff_t query, ptrdiff_t point) {
    const cg_search *s = &t->search;
    const float *qs = t->queries + query * s->d, *ps = t->points + point * s->d;
    double sum = 0, either = 0;
    for (ptrdiff_t i = 0; i < s->d; i++) {
        const double q = qs[i], p = ps[i];
        switch (s->metric) {
        case CG_DOT: sum -= p * q; break;
        case CG_CITYBLOCK: sum += fabs(p - q); break;
        case CG_CHEBYSHEV: sum = fmax(sum, fabs(p - q)); break;
        case CG_BIT_HAMMING: sum += __builtin_popcount(((int)p ^ (int)q) & 0xff); break;
        case CG_JACCARD: sum += !p != !q, either += p || q; break;
        default: sum += (p - q) * (p - q);
        }
    }
    return either ? sum / either : sum;
}

static bool counts(const search_trial *t, ptrdiff_t query, ptrdiff_t point, double own) {
    const cg_search *s = &t->search;
    return (!s->where || s->where[point]) && !(s->among_points && point == query) &&
           (!s->has_radius || own <= (s->metric == CG_DOT ? -s->radius : s->radius));
}

/* The neighbours count and are in order, and no other point that counts comes before the last. */
static bool is_right(const search_trial *t, ptrdiff_t query) {
    const cg_search *s = &t->search;
    const int64_t *found = s->indices + query * s->k;
    double last = -INFINITY;
    ptrdiff_t count = 0, earlier = 0;
    for (; count < s->k && found[count] >= 0; count++) {
        const double own = score(t, query, found[count]);
        if (!counts(t, query, found[count], own) || own < last ||
            (own == last && found[count] <= found[count - 1]))
            return false;
        last = own;
    }
    for (ptrdiff_t point = 0; point < s->n; point++) {
        const double own = score(t, query, point);
        earlier += counts(t, query, point, own) &&
                   (count < s->k || own < last || (own == last && point <= found[count - 1]));
    }
    return earlier == count;
}

static void quantise(search_trial *t, uint64_t *seed, cg_part *part, cg_packed *packed) {
    const ptrdiff_t d = t->search.d;
    *packed = (cg_packed){.k = d, .n = part->n};
    int *values = make_weights(seed, &t->machine, packed, draw(seed, 2) ? 4 : 8);
    t->blocks[t->block_count++] = packed->matrix.data;
    for (ptrdiff_t i = 0; i < part->n * d; i++)
        t->points[(part->first + i % part->n) * d + i / part->n] = (float)values[i];
    free(values);
    part->points = packed->matrix;
}

/* Stores a part in rows, in columns or in panels. */
static void store(search_trial *t, uint64_t *seed, cg_part *part, cg_type type) {
    const ptrdiff_t d = t->search.d, size = cg_size_of(type);
    const uint64_t layout = draw(seed, 4);
    const cg_matrix values =
        cg_transposed(cg_row_major(t->points + part->first * d, CG_F32, 4 * d));
    char *rows = zeros(t, part->n * d, (size_t)size);
    part->points = layout ? cg_transposed(cg_row_major(rows, type, d * size))
                          : cg_row_major(rows, type, part->n * size);
    for (ptrdiff_t i = 0; type == CG_I8 && i < part->n * d; i++)
        rows[layout ? i : i % d * part->n + i / d] = (char)(int)((float *)values.data)[i];
    if (type != CG_I8)
        cg_copy(t->machine.isa->loops, part->points, values, d, part->n);
    if (layout == 1) {
        cg_packed packed = cg_lay_out_packed(&t->machine, type, d, part->n);
        packed.matrix.data = zeros(t, packed.bytes, 1);
        cg_fill_packed(&t->machine, &packed, part->points, 0, 0, d, part->n);
        part->points = packed.matrix;
    }
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it loses track of `blocks` */
static void draw_parts(search_trial *t, uint64_t *seed, bool bytes) {
    cg_search *s = &t->search;
    s->parts = t->parts;
    for (ptrdiff_t first = 0; first < s->n; s->part_count++) {
        const bool last = s->part_count == MOST_PARTS - 1 || draw(seed, 3);
        cg_part *part = &t->parts[s->part_count];
        *part = (cg_part){.first = first, .n = s->n - first};
        part->n = last ? part->n : 1 + (ptrdiff_t)draw(seed, (uint64_t)part->n);
        if (s->metric != CG_BIT_HAMMING && !draw(seed, 6))
            quantise(t, seed, part, &t->packed[s->part_count]);
        else
            store(t, seed, part, bytes ? CG_I8 : draw(seed, 4) ? CG_F32 : CG_F64);
        const ptrdiff_t squares = cg_squares_bytes(s, part);
        const ptrdiff_t rounded = cg_rounded_bytes(s, part, &t->machine);
        if (part->points.panel_cols && squares)
            part->squares.data = zeros(t, squares, 1);
        if (part->points.panel_cols && rounded)
            part->rounded.data = zeros(t, rounded, 1);
        first += part->n;
    }
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */

/* Stores bytes for the kernel that widens them, as on a CPU without VNNI. */
static void hide_byte_kernels(cg_machine *machine) {
    cg_kernel_info info;
    for (int i = 0; cg_describe_kernel(i, &info); i++)
        if (!strcmp(info.isa, cg_isa_name(machine)) && !strncmp(info.name, "i16i8_", 6))
            machine->tuning[CG_I8].kernel = 1 + i;
}

static void draw_search(search_trial *t, uint64_t *seed) {
    static const cg_metric metrics[] = {
        CG_SQEUCLIDEAN, CG_SQEUCLIDEAN, CG_SQEUCLIDEAN, CG_DOT,     CG_DOT,
        CG_DOT,         CG_CITYBLOCK,   CG_CHEBYSHEV,   CG_JACCARD, CG_BIT_HAMMING};
    cg_search *s = &t->search;
    const bool wide = !draw(seed, 3), many_queries = draw(seed, 2);
    s->m = 1 + (ptrdiff_t)draw(seed, !many_queries ? 5 : wide ? 60 : 150);
    s->n = 1 + (ptrdiff_t)draw(seed, many_queries ? 100 : wide ? 500 : 3000);
    s->d = 1 + (ptrdiff_t)draw(seed, wide ? 200 : 20);
    s->k = 1 + (ptrdiff_t)draw(seed, draw(seed, 3) ? 2 : 120);
    s->metric = metrics[draw(seed, sizeof metrics / sizeof *metrics)];
    const bool bytes = s->metric == CG_BIT_HAMMING || !draw(seed, 4);
    const int range = draw(seed, 3) ? 255 : 9, half = range / 2;
    const float low = (bytes || draw(seed, 3) ? 0 : 1e4F) - (float)half;
    t->points = draw_values(t, seed, s->n * s->d, low, range);
    draw_parts(t, seed, bytes);
    s->among_points = many_queries && !draw(seed, 4);
    s->m = s->among_points ? s->n : s->m;
    t->queries = s->among_points ? t->points : draw_values(t, seed, s->m * s->d, low, range);
    s->queries = cg_row_major(t->queries, CG_F32, 4 * s->d);
    if (s->metric == CG_BIT_HAMMING) {
        s->queries = cg_row_major(zeros(t, s->m, (size_t)s->d), CG_I8, s->d);
        for (ptrdiff_t i = 0; i < s->m * s->d; i++)
            s->queries.data[i] = (char)(int)t->queries[i];
    }
    char *where = draw(seed, 3) ? NULL : zeros(t, s->n, 1);
    for (ptrdiff_t i = 0, odds = 2 + (ptrdiff_t)draw(seed, 2) * 30; where && i < s->n; i++)
        where[i] = (char)draw(seed, (uint64_t)odds);
    s->where = where;
    s->has_radius = !draw(seed, 4);
    s->radius = score(t, 0, s->n / 2) * (s->metric == CG_DOT ? -1 : 1);
    s->indices = memset(zeros(t, s->m * s->k, sizeof(int64_t)), 0xff, (size_t)(8 * s->m * s->k));
    s->distances = zeros(t, s->m * s->k, sizeof(float));
    s->distance_type = CG_F32;
    s->memory = draw(seed, 5) ? 0 : 4000;
}

bool run_search(uint64_t *seed, const cg_machine *machine, int threads) {
    cg_watch watch = {0};
    cg_microarch row = *machine->arch;
    search_trial t = {.search = {.threads = threads, .watch = &watch}, .machine = *machine};
    const cg_search *s = &t.search;
    t.machine.arch = &row;
    if (draw(seed, 4)) {
        row.search.byte_width = row.search.byte_points = row.search.column_reads = 1;
        row.search.rounding_queries = row.search.stored_queries = 4;
    }
    row.search.closest_queries = row.search.lone_width = 8;
    if (draw(seed, 2))
        hide_byte_kernels(&t.machine);
    draw_search(&t, seed);
    bool right = cg_nearest(s, &t.machine) == CG_OK;
    for (ptrdiff_t query = 0; right && query < s->m; query++)
        right = is_right(&t, query);
    if (!right)
        printf("search %td x %td x %td in %td parts, k = %td, metric %d, %d threads\n", s->m, s->n,
               s->d, s->part_count, s->k, s->metric, threads);
    while (t.block_count)
        free(t.blocks[--t.block_count]);
    return right;
}
