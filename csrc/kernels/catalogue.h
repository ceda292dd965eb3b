/* The kernels and instruction sets as callers see them. cffi reads this file too. */
#ifndef CG_KERNELS_CATALOGUE_H
#define CG_KERNELS_CATALOGUE_H

#include "machine/machine.h"

typedef struct {
    char name[40]; /* like f32_avx2_6x16 */
    const char *isa;
    bool distance; /* its operation is one, and no product */
    cg_type sum, a_type, b_type;
    int mr, nr, b_group;
    bool general;       /* it multiplies any operands; the others come last */
    int quantised_bits; /* of the b that it reads, or 0 */
    bool available;     /* on this CPU */
} cg_kernel_info;

/* Kernels come in order of preference. Returns false past the last. */
bool cg_describe_kernel(int index, cg_kernel_info *info);

/* Describes this computer with these caches and no tuning, for the instruction set of that name, or
 * with NULL for its best. Returns false if the CPU lacks it. */
bool cg_set_up_machine(cg_machine *machine, const char *isa, cg_caches caches);
const char *cg_isa_name(const cg_machine *machine);

#endif
