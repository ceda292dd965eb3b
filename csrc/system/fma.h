/* Multiply-adds that round once, on a CPU that may have no instruction for that.
 *
 * The fma of Windows' C libraries and of musl rounds some results twice, which would change the
 * bits of mode "reproducible". */
#ifndef CG_SYSTEM_FMA_H
#define CG_SYSTEM_FMA_H

#include "core/base.h"

/* These round to nearest. */
float cg_software_fmaf(float x, float y, float z);
double cg_software_fma(double x, double y, double z);

#if defined(__FMA__) || defined(__aarch64__) || defined(__GLIBC__)
#define cg_fmaf __builtin_fmaf
#define cg_fma __builtin_fma
#else
#define cg_fmaf cg_software_fmaf
#define cg_fma cg_software_fma
#endif

#endif
