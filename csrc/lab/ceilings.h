/* The loops that find the ceilings of arithmetic and bandwidth, one set per instruction set. */
#ifndef CACHEGEMM_LAB_CEILINGS_H
#define CACHEGEMM_LAB_CEILINGS_H

#include "lab.h"

typedef struct {
    double (*multiply_add_f32)(int64_t steps);
    double (*multiply_add_f64)(int64_t steps);
    void (*read)(const float *data, size_t count, int64_t repeats);
} cg_lab_ceilings;

extern const cg_lab_ceilings cg_lab_portable, cg_lab_avx2, cg_lab_avx512, cg_lab_neon;

#endif
