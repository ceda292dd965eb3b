/* Finds a search's points among its parts, picks those that count, and copies them into rows. */
#ifndef CG_SEARCH_STORE_H
#define CG_SEARCH_STORE_H

#include "core/matrix.h"
#include "kernels/kernel.h"
#include "search/search.h"

/* Some points of one part: those at `indices`, in rising order, or else those from `first` on. */
typedef struct {
    const cg_part *part;
    ptrdiff_t first, count;
    const int64_t *indices;
} cg_batch;

CG_INLINE ptrdiff_t cg_index_in(const cg_batch *batch, ptrdiff_t i) {
    return batch->indices ? batch->indices[i] : batch->first + i;
}

/* `count` of a batch's points, from its i-th on. */
CG_INLINE cg_batch cg_some_of(const cg_batch *batch, ptrdiff_t i, ptrdiff_t count) {
    return (cg_batch){batch->part, cg_index_in(batch, i), count,
                      batch->indices ? batch->indices + i : NULL};
}

CG_INLINE const cg_part *cg_part_of(const cg_search *search, ptrdiff_t index) {
    const cg_part *part = search->parts;
    for (ptrdiff_t count = search->part_count; count > 1; count -= count / 2)
        part += part[count / 2].first <= index ? count / 2 : 0;
    return part;
}

/* Whether each point is a contiguous row of its own type. */
CG_INLINE bool cg_is_in_rows(const cg_part *part) {
    const cg_matrix *points = &part->points;
    return !points->panel_cols && !points->swapped &&
           points->row_stride == cg_size_of(points->type);
}

/* Where a point of such a part lies. */
CG_INLINE char *cg_row_of(const cg_part *part, ptrdiff_t index) {
    return part->points.data + (index - part->first) * part->points.col_stride;
}

CG_INLINE bool cg_fits_f32(cg_type type) {
    return type == CG_F32 || cg_size_of(type) <= 2;
}

CG_INLINE bool cg_counts_bits(cg_metric metric) {
    return metric == CG_JACCARD || metric == CG_BIT_HAMMING || metric == CG_BIT_JACCARD;
}

/* The values of a point as it is compared. Under such a metric those are 32-bit words. */
CG_INLINE ptrdiff_t cg_compared_width(const cg_search *search) {
    if (!cg_counts_bits(search->metric))
        return search->d;
    return cg_ceil_div(search->d, search->metric == CG_JACCARD ? 32 : 4);
}

/* Whether the points are compared as they lie, and need no change but one of type. */
CG_INLINE bool cg_is_compared_in_place(const cg_search *search) {
    if (search->metric == CG_CORRELATION || search->metric == CG_JACCARD)
        return false;
    return !cg_counts_bits(search->metric) || search->d % 4 == 0;
}

/* One thread's means to read points. */
typedef struct {
    const cg_search *search;
    const cg_isa *isa;
    double *row; /* room for a padded point, which any read may overwrite */
} cg_reader;

/* Copies vectors, the columns of `from`, into `rows` as the metric compares them: as words of bits,
 * or else in the type of `rows`. For a correlation that holds them exactly, and each loses its
 * mean.
 */
void cg_read_vectors(const cg_reader *reader, cg_matrix rows, cg_matrix from, ptrdiff_t count);
/* The same for a batch. `rows` has room for `room` points, which is at least the batch's count. */
void cg_read_batch(const cg_reader *reader, cg_matrix rows, ptrdiff_t room, const cg_batch *batch);
/* The same for `count` points from `first` on, of any parts. */
void cg_read_points(const cg_reader *reader, cg_matrix rows, ptrdiff_t first, ptrdiff_t count);

/* Starts to fetch a row that will be read soon. */
CG_INLINE void cg_fetch_row(const char *row, ptrdiff_t bytes) {
    bytes = cg_min(bytes, 2 * CG_KIB); /* the hardware follows from there */
    for (ptrdiff_t at = 0; at < bytes; at += CG_LINE)
        __builtin_prefetch(row + at, 0, 2);
    __builtin_prefetch(row + bytes - 1, 0, 2);
}

/* How many of the points from `first` to before `end` the mask keeps. */
ptrdiff_t cg_count_kept(const cg_search *search, ptrdiff_t first, ptrdiff_t end);
/* Lists up to `most` of those whose index is a multiple of `step`, and moves `first` past them. */
ptrdiff_t cg_list_kept(const cg_search *search, int64_t *indices, ptrdiff_t most, ptrdiff_t step,
                       ptrdiff_t *first, ptrdiff_t end);

#endif
