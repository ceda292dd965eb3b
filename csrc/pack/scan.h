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

#endif
