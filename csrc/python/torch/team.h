/* Lets gemm borrow torch's OpenMP threads while those are waiting for work. */
#ifndef CG_TORCH_TEAM_H
#define CG_TORCH_TEAM_H

#include "runtime/openmp.h"

/* The symbol of at::get_num_threads, which also marks the library that holds torch's products. */
#define CG_TORCH_THREADS "_ZN2at15get_num_threadsEv"

/* Returns what starts the team, if torch has just run one of at least so many threads from this
 * thread; else NULL. It needs the GIL. */
cg_openmp *cg_torchs_waiting_team(int threads);

/* The OpenMP runtime that torch really calls, given one of its functions; or NULL. */
cg_openmp *cg_openmp_of(const void *address);

#endif
