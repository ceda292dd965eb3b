/* All that is decided about a matrix of distances before it is computed. */
#ifndef CG_DISTANCES_PLAN_H
#define CG_DISTANCES_PLAN_H

#include "distances/distances.h"
#include "kernels/distance_loops.h"
#include "machine/machine.h"

/* One thread's memory. It keeps a call within its promised bound. */
enum { CG_DISTANCE_SCRATCH = 3 * CG_MIB + 512 * CG_KIB };

/* What a kernel reads of a point. All but the first may need a copy of its block. */
typedef enum {
    CG_ITS_VALUES,
    CG_ITS_OFFSETS, /* the values less their mean, in F64 */
    CG_ITS_FLAGS,   /* a bit for each value, which is set unless that is 0 */
    CG_ITS_BYTES,   /* the low byte of each value, four to a word */
} cg_point_form;

/* Offsets in a thread's scratch, for the block of x or of y. */
typedef struct {
    ptrdiff_t copy, sums, squares, lengths, centres;
} cg_side_layout;

typedef struct {
    const cg_distances *call;
    const cg_machine *machine;

    cg_operation operation;
    cg_point_form form;
    cg_finish finish;
    cg_type sum, finished; /* the types of the sums, and of the arithmetic that follows */
    bool direct;           /* the sums are the distances, and the kernel writes them to out */

    ptrdiff_t rows, cols; /* of a block of the result */
    ptrdiff_t depth;      /* the values of a point that are copied at a time */
    ptrdiff_t row_blocks, col_blocks;
    double cycles; /* a rough estimate, over all threads */
    int threads;
    bool brief, cold;

    ptrdiff_t copy_stride;
    cg_side_layout x, y;
    ptrdiff_t sums, nest; /* the sums are kept only where a copy is less than d deep */
} cg_distance_plan;

/* The same call, or one with x and y exchanged that has the same result. */
cg_distances cg_turned_for_speed(const cg_distances *call);

/* A pass over the values, which may show that narrower arithmetic will do. */
typedef enum { CG_NO_SURVEY, CG_FOR_MODERATE_VALUES, CG_FOR_WHOLE_NUMBERS } cg_survey;

/* The survey that can save more time than it takes. */
cg_survey cg_useful_survey(const cg_distances *call);
/* `findings` are those of that survey, as in distance_loops.h, and CG_UNFIT if there was none. */
cg_distance_plan cg_plan_distances(const cg_distances *call, const cg_machine *machine,
                                   uint32_t findings);

/* The words of a kernel that so many of a point's values make. */
CG_INLINE ptrdiff_t cg_words_of_point(cg_point_form form, ptrdiff_t values) {
    return form == CG_ITS_FLAGS   ? cg_ceil_div(values, 32)
           : form == CG_ITS_BYTES ? cg_ceil_div(values, 4)
                                  : values;
}

/* Whether the distances depend on each point's square. */
CG_INLINE bool cg_needs_squares(const cg_distance_plan *plan) {
    return plan->finish == CG_BY_LENGTHS || plan->finish == CG_BY_UNION;
}

#endif
