/* Which CPU this is, and which instructions it and its operating system support. */
#ifndef CG_MACHINE_FEATURES_H
#define CG_MACHINE_FEATURES_H

#include "core/base.h"

typedef enum {
    CG_HAS_AVX2 = 1 << 0, /* with FMA and F16C */
    CG_HAS_AVX_VNNI = 1 << 1,
    CG_HAS_AVX512 = 1 << 2, /* F, BW, DQ and VL */
    CG_HAS_AVX512_VNNI = 1 << 3,
    CG_HAS_AVX512_BF16 = 1 << 4,
    CG_HAS_NEON = 1 << 5,
    CG_HAS_NEON_DOT = 1 << 6,
    CG_HAS_NEON_I8MM = 1 << 7,
    CG_HAS_NEON_BF16 = 1 << 8,
} cg_feature;

/* Whether the CPU has all of these. */
bool cg_cpu_has(unsigned features);

typedef enum { CG_OTHER_VENDOR, CG_AMD, CG_INTEL } cg_vendor;
typedef struct {
    cg_vendor vendor;
    int family, model;
} cg_cpu_id;

cg_cpu_id cg_identify_cpu(void);

#endif
