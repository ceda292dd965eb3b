/* What follows from a search's record alone. */
#include "core/search.h"

#include "core/base.h"

/* Beyond this width, the error bound of F32 would dismiss too little. */
enum { WIDEST_IN_F32 = 16 * 1024 };

cg_type cg_filter_type(const cg_search *search) {
    const bool fits = search->points.type == CG_F32 || cg_size_of(search->points.type) <= 2;
    return fits && search->d <= WIDEST_IN_F32 ? CG_F32 : CG_F64;
}
