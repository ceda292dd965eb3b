/* Sizes that follow from the caches, or from the tuning that replaces them. */
#ifndef CG_PLAN_SIZES_H
#define CG_PLAN_SIZES_H

#include "kernels/kernel.h"
#include "machine/microarch.h"
#include "plan/tuning.h"

ptrdiff_t cg_l2_budget(const cg_machine *machine);
ptrdiff_t cg_packed_stride(const cg_machine *machine, cg_type sum, ptrdiff_t bytes);
cg_tuning cg_tuning_for(const cg_machine *machine, cg_type sum, const cg_kernel *kernel);
/* The kernel for large products of two operands of type `sum`. */
const cg_kernel *cg_usual_kernel(const cg_machine *machine, cg_type sum);

CG_INLINE ptrdiff_t cg_tuned(ptrdiff_t asked, ptrdiff_t derived) {
    return asked > 0 ? asked : derived;
}

CG_INLINE ptrdiff_t cg_thread_work(const cg_machine *machine, cg_type sum) {
    return cg_tuned(machine->tuning[sum].thread_work, machine->arch->threads.thread_work);
}

CG_INLINE ptrdiff_t cg_pack_rows_from(const cg_machine *machine, cg_type sum) {
    enum { MOST_STREAMED_ROWS = 128 }; /* their sums have to fit in a thread's workspace */
    return cg_min(cg_tuned(machine->tuning[sum].pack_rows, machine->arch->paths.pack_rows),
                  MOST_STREAMED_ROWS + 1);
}

CG_INLINE ptrdiff_t cg_strassen_side(const cg_machine *machine, cg_type sum) {
    return cg_tuned(machine->tuning[sum].strassen_min, machine->arch->strassen.side);
}

#endif
