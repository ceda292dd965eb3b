/* The entry point of the search for nearest neighbours. */
#ifndef CG_SEARCH_NEAREST_H
#define CG_SEARCH_NEAREST_H

#include "drivers/gemm.h"
#include "search/search.h"

/* Fills the results, in the default floating-point mode, which the caller has set. The search has
 * a watch. */
cg_status cg_nearest(const cg_search *search, const cg_machine *machine);

#endif
