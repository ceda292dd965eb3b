/* Counts the work of each side, and prices it by the machine's table. */
#ifndef CG_ACCELERATE_WORK_H
#define CG_ACCELERATE_WORK_H

#include "python/accelerate/accelerate.h"

#include "distances/distances.h"
#include "machine/microarch.h"
#include "python/einsum/network.h"

/* One side's expected nanoseconds. */
typedef struct {
    const cg_machine *machine;
    double time;
    double in_blas;  /* the part of it that depends on which BLAS numpy has */
    int threads;     /* the most that a part takes */
    cg_work *ledger; /* if not NULL, the counts are added up there, by cg_way */
} cg_bill;

/* Returns the time that it has added. */
double cg_charge(cg_bill *bill, cg_way way, const cg_work *work);
/* Completes the counts of so many calls: finds the distant bytes, and has the threads share all. */
void cg_share(cg_bill *bill, cg_work *work, int threads, double calls);
/* The share of these bytes that the threads' L2 caches do not hold. */
double cg_far_bytes(const cg_bill *bill, double bytes, int threads);

/* Of one matrix of a problem. */
CG_INLINE double cg_bytes_of(const cg_matrix *m, ptrdiff_t rows, ptrdiff_t cols) {
    return (double)rows * (double)cols * (double)cg_size_of(m->type);
}

/* work.c */
/* The memory that a product touches. */
double cg_footprint(const cg_problem *p);
void cg_charge_own_product(cg_bill *bill, const cg_problem *p);
void cg_charge_own_distances(cg_bill *bill, const cg_distances *call);

/* their_work.c. `depth` is the number of terms that a sum takes, which for bools may be under k. */
void cg_charge_rival(cg_bill *bill, const cg_problem *p, cg_rival rival, ptrdiff_t depth);

/* Takes the types and the options from our own product. */
void cg_charge_tensordot(cg_bill *bill, const cg_network *network, const cg_problem *own);
void cg_charge_scipy(cg_bill *bill, const cg_distances *call);

/* einsum_work.c: for the whole network, or with a step for that alone. */
void cg_charge_einsum(cg_bill *bill, const cg_network *network, const cg_tensor *step);

#endif
