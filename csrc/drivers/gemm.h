/* The core's entry points. cffi reads this file too. */
#ifndef CG_DRIVERS_GEMM_H
#define CG_DRIVERS_GEMM_H

#include "core/problem.h"
#include "machine/machine.h"

/* CG_FORKED: a signal handler forked, and the child cannot make up for the threads that it lacks.
 */
typedef enum { CG_OK, CG_OUT_OF_MEMORY, CG_INTERRUPTED, CG_FORKED } cg_status;

/* Computes the product, in the default floating-point mode, which the caller has set. Only
 * CG_INTERRUPTED and CG_FORKED leave out partly written. */
cg_status cg_gemm(const cg_problem *problem, const cg_machine *machine);

/* What cg_gemm would do. Strings are static. */
typedef struct {
    int kernel; /* index, for cg_describe_kernel */
    /* "scale", "small", "thin" or "blocked", and perhaps the form, or "-gram" */
    const char *path;
    const char *body; /* the kernel's loop that takes the first call: a form, or a special case */
    const char *pack_a, *pack_b;
    bool transposed; /* computed as out' = b' a'; the other fields then describe that product */
    ptrdiff_t mr, nr, mc, kc, nc;
    ptrdiff_t a_stride, b_stride; /* elements between packed rows and panels; 0 if not packed */
    ptrdiff_t k_splits;
    int strassen_levels, threads;
    ptrdiff_t workspace; /* bytes */
    double cycles;       /* a rough estimate, over all threads */
    /* How the threads share the work, in the terms of plan/division.h and plan/blocks.h. */
    ptrdiff_t m, n, k, members, grain, slice_batch, chunk, block_cols, row_groups;
    int member_threads, slice_threads;
} cg_report;

cg_status cg_explain(const cg_problem *problem, const cg_machine *machine, cg_report *report);

/* The report's `cycles`, from the types alone: the problem needs no data but alpha and beta. */
double cg_estimate_cycles(const cg_problem *problem, const cg_machine *machine);

#endif
