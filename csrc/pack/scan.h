/* Bounds on the magnitudes in an operand. */
#ifndef CG_PACK_SCAN_H
#define CG_PACK_SCAN_H

#include "core/views.h"
#include "pack/copy.h"

/* A bound on the magnitudes in a or b, read as `type`. It stops early above `enough`. */
double cg_scan(const cg_problem *p, bool of_b, cg_type type, double enough, const cg_loops *loops);
/* The same for rows by cols of one matrix, which runs along its rows, on this thread. */
double cg_scan_block(const cg_loops *loops, cg_matrix m, cg_type type, ptrdiff_t rows,
                     ptrdiff_t cols);

/* Whether a dense line of floats or complex numbers has neither an infinity nor NaN. Magnitudes
 * from 2^1023 on count as infinite too. */
CG_INLINE bool cg_is_finite(const cg_loops *loops, cg_matrix line, ptrdiff_t count) {
    const cg_type type = cg_is_full_float(line.type) ? line.type : CG_F32;
    return __builtin_isfinite(cg_scan_block(loops, line, type, 1, count));
}

#endif
