/* Reads a search's points, whatever their parts, layouts and mask. */
#include "search/store.h"

#include <math.h>

#include "distances/bits.h"
#include "pack/copy.h"
#include "search/loops.h"

enum {
    FETCHED_ROWS = 4, /* ahead of the one that is gathered */
    SHARED_ROWS = 64, /* of a store that is not in rows, which share cache lines or a panel */
};

/* Sums in the order of the direct scores. */
static double mean_of(const double *values, ptrdiff_t d) {
    double sums[CG_SEARCH_PADDING] = {0};
    ptrdiff_t p = 0;
    for (; p + CG_SEARCH_PADDING <= d; p += CG_SEARCH_PADDING)
        for (int i = 0; i < CG_SEARCH_PADDING; i++)
            sums[i] += values[p + i];
    for (int i = 0; p + i < d; i++)
        sums[i] += values[p + i];
    for (int half = CG_SEARCH_PADDING / 2; half; half /= 2)
        for (int i = 0; i < half; i++)
            sums[i] += sums[i + half];
    return sums[0] / (double)d;
}

static void subtract_mean(double *values, ptrdiff_t d) {
    ptrdiff_t equal = 1;
    while (equal < d && values[equal] == values[0])
        equal++;
    double mean = equal == d ? values[0] : mean_of(values, d);
    if (equal < d && !(fabs(mean) < 0x1p900)) { /* the sum, or a difference, may overflow */
        for (ptrdiff_t p = 0; p < d; p++)
            values[p] *= 0x1p-200;
        mean = mean_of(values, d);
    }
    for (ptrdiff_t p = 0; p < d; p++)
        values[p] -= mean;
}

void cg_read_vectors(const cg_reader *reader, cg_matrix rows, cg_matrix from, ptrdiff_t count) {
    const cg_search *search = reader->search;
    const cg_loops *loops = reader->isa->loops;
    const ptrdiff_t d = search->d;
    if (cg_counts_bits(search->metric)) {
        (search->metric == CG_JACCARD ? cg_flags_as_words : cg_bytes_as_words)(
            loops, rows.data, rows.row_stride, from, count, d);
        return;
    }
    cg_copy(loops, cg_transposed(rows), from, d, count);
    for (ptrdiff_t i = 0; search->metric == CG_CORRELATION && i < count; i++) {
        char *row = rows.data + i * rows.row_stride;
        if (rows.type == CG_F64) {
            subtract_mean((double *)row, d);
            continue;
        }
        loops->convert[CG_F32][CG_F64](reader->row, row, d);
        subtract_mean(reader->row, d);
        loops->convert[CG_F64][CG_F32](row, reader->row, d);
    }
}

static void read_run(const cg_reader *reader, cg_matrix rows, const cg_part *part, ptrdiff_t first,
                     ptrdiff_t count) {
    cg_read_vectors(reader, rows, cg_from(part->points, 0, first - part->first), count);
}

static void gather_rows(const cg_reader *reader, cg_matrix rows, const cg_batch *batch) {
    const cg_search *search = reader->search;
    const cg_part *part = batch->part;
    const ptrdiff_t bytes = search->d * part->points.row_stride;
    if (cg_is_compared_in_place(search) &&
        (rows.type == part->points.type || cg_counts_bits(search->metric))) {
        cg_find_search_loops(reader->isa)
            ->gather(rows.data, rows.row_stride, cg_row_of(part, batch->first),
                     part->points.col_stride, batch->indices, batch->count, bytes);
        return;
    }
    for (ptrdiff_t i = -FETCHED_ROWS; i < batch->count; i++) {
        if (i + FETCHED_ROWS < batch->count)
            cg_fetch_row(cg_row_of(part, batch->indices[i + FETCHED_ROWS]), bytes);
        if (i >= 0)
            read_run(reader, cg_from(rows, i, 0), part, batch->indices[i], 1);
    }
}

/* Reading one point of such a store takes as long as reading its neighbours too. So close ones are
 * read with all that lie between them, and then moved together. */
static void gather_columns(const cg_reader *reader, cg_matrix rows, ptrdiff_t room,
                           const cg_batch *batch) {
    const int64_t *indices = batch->indices;
    for (ptrdiff_t i = 0, end; i < batch->count; i = end) {
        const ptrdiff_t first = indices[i], reach = first + cg_min(room - i, SHARED_ROWS);
        for (end = i + 1; end < batch->count && indices[end] < reach;)
            end++;
        read_run(reader, cg_from(rows, i, 0), batch->part, first, indices[end - 1] + 1 - first);
        for (ptrdiff_t j = i + 1; j < end; j++)
            memmove(rows.data + j * rows.row_stride,
                    rows.data + (i + indices[j] - first) * rows.row_stride,
                    (size_t)rows.row_stride);
    }
}

void cg_read_batch(const cg_reader *reader, cg_matrix rows, ptrdiff_t room, const cg_batch *batch) {
    if (!batch->indices)
        read_run(reader, rows, batch->part, batch->first, batch->count);
    else if (cg_is_in_rows(batch->part))
        gather_rows(reader, rows, batch);
    else
        gather_columns(reader, rows, room, batch);
}

void cg_read_points(const cg_reader *reader, cg_matrix rows, ptrdiff_t first, ptrdiff_t count) {
    const cg_part *part = cg_part_of(reader->search, first);
    for (ptrdiff_t i = 0, run; i < count; i += run, part++) {
        run = cg_min(count - i, part->first + part->n - (first + i));
        read_run(reader, cg_from(rows, i, 0), part, first + i, run);
    }
}

ptrdiff_t cg_count_kept(const cg_search *search, ptrdiff_t first, ptrdiff_t end) {
    enum { STRETCH = 128 }; /* its count fits in a byte, so the loop takes whole vectors */
    const char *where = search->where;
    if (!where)
        return end - first;
    ptrdiff_t count = 0;
    for (; first + STRETCH <= end; first += STRETCH) {
        uint8_t some = 0;
        for (int i = 0; i < STRETCH; i++)
            some += where[first + i] != 0;
        count += some;
    }
    for (; first < end; first++)
        count += where[first] != 0;
    return count;
}

ptrdiff_t cg_list_kept(const cg_search *search, int64_t *indices, ptrdiff_t most, ptrdiff_t step,
                       ptrdiff_t *first, ptrdiff_t end) {
    const char *where = search->where;
    ptrdiff_t count = 0, i = cg_round_up(*first, step);
    for (; i < end && count < most; i += step) {
        indices[count] = i;
        count += !where || where[i]; /* no branch: it could not be predicted */
    }
    *first = cg_min(i, end);
    return count;
}
