/* Centres a block's points, or turns them into words of bits. */
#include "distances/points.h"

#include "distances/bits.h"
#include "kernels/kernel.h"
#include "pack/copy.h"
#include "runtime/pool.h"

/* The side's copy, with a point in each column. */
static cg_matrix copy_of(const cg_distance_plan *plan, const cg_side *side, cg_type type,
                         char *scratch) {
    return cg_transposed(cg_row_major(scratch + side->at->copy, type, plan->copy_stride));
}

/* A mean is the first value plus the mean offset from that. So a point whose values are all equal
 * becomes exactly 0, and its correlations NaN. This leaves the last values in the copy. */
static void find_centres(const cg_distance_plan *plan, const cg_side *side, char *scratch) {
    const cg_loops *loops = plan->machine->isa->loops;
    const cg_matrix copy = copy_of(plan, side, CG_F64, scratch);
    const ptrdiff_t d = plan->call->d;
    double *centres = (double *)(scratch + side->at->centres);
    double *totals = (double *)(scratch + side->at->sums);
    for (ptrdiff_t p = 0; p < d && !(p && cg_cancelled(plan->call->watch)); p += plan->depth) {
        const ptrdiff_t depth = cg_min(plan->depth, d - p);
        cg_copy(loops, copy, cg_from(side->points, p, 0), depth, side->count);
        for (ptrdiff_t i = 0; !p && i < side->count; i++) {
            centres[i] = *(const double *)(copy.data + i * copy.col_stride);
            totals[i] = 0;
        }
        loops->distances[CG_F64]->add_offsets(totals, centres, copy.data, copy.col_stride,
                                              side->count, depth);
    }
    for (ptrdiff_t i = 0; i < side->count; i++)
        centres[i] += totals[i] / (double)d;
}

static cg_matrix read_offsets(const cg_distance_plan *plan, const cg_side *side, ptrdiff_t p,
                              ptrdiff_t depth, char *scratch) {
    const cg_loops *loops = plan->machine->isa->loops;
    const cg_matrix copy = copy_of(plan, side, CG_F64, scratch);
    if (!p)
        find_centres(plan, side, scratch);
    if (depth < plan->call->d)
        cg_copy(loops, copy, cg_from(side->points, p, 0), depth, side->count);
    loops->distances[CG_F64]->subtract_centres(copy.data, copy.col_stride,
                                               (const double *)(scratch + side->at->centres),
                                               side->count, depth);
    return copy;
}

static cg_matrix read_bits(const cg_distance_plan *plan, const cg_side *side, cg_matrix values,
                           ptrdiff_t depth, char *scratch) {
    const bool bytes = plan->form == CG_ITS_BYTES;
    if (bytes && cg_are_rows_of_bytes(&values) && values.type != CG_BOOL &&
        depth % cg_size_of(CG_I32) == 0)
        return cg_transposed(cg_row_major(values.data, CG_I32, values.col_stride));
    const cg_matrix copy = copy_of(plan, side, CG_I32, scratch);
    (bytes ? cg_bytes_as_words : cg_flags_as_words)(plan->machine->isa->loops, copy.data,
                                                    copy.col_stride, values, side->count, depth);
    return copy;
}

cg_matrix cg_read_side(const cg_distance_plan *plan, const cg_side *side, ptrdiff_t p,
                       ptrdiff_t depth, char *scratch) {
    if (plan->form == CG_ITS_OFFSETS)
        return read_offsets(plan, side, p, depth, scratch);
    const cg_matrix values = cg_from(side->points, p, 0);
    return plan->form == CG_ITS_VALUES ? values : read_bits(plan, side, values, depth, scratch);
}
