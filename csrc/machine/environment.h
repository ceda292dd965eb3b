/* The thread counts that other libraries' variables ask for. */
#ifndef CG_MACHINE_ENVIRONMENT_H
#define CG_MACHINE_ENVIRONMENT_H

/* The count in a variable that other libraries read too, such as OMP_NUM_THREADS. As they do, this
 * skips a value that it cannot use, and then gives 0. */
int cg_shared_thread_count(const char *variable);
/* The limit that the environment puts on a BLAS's threads; 0 for none. Only the C library, which
 * stands in for a BLAS, has one. */
int cg_blas_threads_in_environment(void);

#endif
