/* Counts the copies of frequent points, such as padding. Each would tie, and be scored directly. */
#include "search/repeats.h"

static bool are_equal(const cg_repeats *repeats, const cg_reranker *reranker, ptrdiff_t x,
                      ptrdiff_t y) {
    const cg_reader *reader = &reranker->reader;
    const cg_search *s = reader->search;
    const cg_part *part = cg_part_of(s, x);
    if (cg_is_in_rows(part) && part == cg_part_of(s, y) &&
        !memcmp(cg_row_of(part, x), cg_row_of(part, y), (size_t)(s->d * part->points.row_stride)))
        return true;
    cg_read_points(reader, cg_row_major(reader->row, CG_F64, 0), x, 1);
    cg_read_points(reader, cg_row_major(repeats->row, CG_F64, 0), y, 1);
    ptrdiff_t p = 0; /* by value, since a mask leaves zeros of both signs */
    while (p < s->d && reader->row[p] == repeats->row[p])
        p++;
    return p == s->d;
}

bool cg_is_surplus(const cg_repeats *repeats, const cg_reranker *reranker, ptrdiff_t index,
                   double square) {
    const uint64_t hash = (uint64_t)cg_bits_of(square) * 0x9e3779b97f4a7c15U;
    cg_repeat *known = &repeats->table[hash >> (64 - CG_REPEAT_BITS)];
    if (!known->count || known->square != square ||
        !are_equal(repeats, reranker, index, known->last)) {
        if (known->credit-- == 0)
            *known = (cg_repeat){square, 1, index, 0};
        return false;
    }
    known->credit++;
    return cg_count_copy(known, index, reranker->plan->k);
}
