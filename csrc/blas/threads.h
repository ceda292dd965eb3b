/* How many threads a call by one of BLAS's names may use. */
#ifndef CG_BLAS_THREADS_H
#define CG_BLAS_THREADS_H

/* `work` is the call's multiply-adds, roughly. Call it on the program's own thread: MKL's and
 * OpenMP's limits belong to the thread that set them. */
int cg_blas_threads(double work);

#endif
