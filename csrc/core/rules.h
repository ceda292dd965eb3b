/* The rules for a product's types and options, which Python, its shortcut and the C library share.
 * Each of those puts a fault into its own words. cffi reads this file too. */
#ifndef CG_CORE_RULES_H
#define CG_CORE_RULES_H

#include "core/problem.h"

typedef enum {
    CG_ALLOWED,
    CG_DEPENDS_ON_VALUES, /* not yet a fault: cg_check_values decides */
    CG_BIAS_WITH_BOOL,
    CG_BIAS_OF_HIGHER_KIND,
    CG_ACTIVATION_NEEDS_FLOATS,
    CG_ACTIVATION_NOT_REPRODUCIBLE,
    CG_VALUE_NOT_REAL,
    CG_VALUE_NOT_0_OR_1,
    CG_VALUE_NOT_WHOLE,
    CG_VALUE_TOO_LARGE
} cg_fault;

/* Products are added up in `sum`. alpha, beta and bias apply in `scale`, which differs from it only
 * where integers give a float or complex result. That value is rounded or wrapped to `result`. */
typedef struct {
    cg_type result, sum, scale;
} cg_types;

/* Whether `target` is of no lower kind than `source`, and no narrower integer. The kinds rise from
 * bool through integer and float to complex. */
bool cg_can_hold(cg_type target, cg_type source);

/* The type that numpy gives a + b. Where it has none for bfloat16, the one that float32 gets. */
cg_type cg_promoted(cg_type a, cg_type b);

/* gemm's result where the caller names no type. Narrow integers get one that their sums do not
 * overflow, given k, and the largest magnitudes in alpha and in the bias. */
cg_type cg_default_result(cg_type a, cg_type b, ptrdiff_t k, double alpha, double bias);

/* gemm's types, for a result that can hold a and b. */
cg_types cg_choose_types(cg_type a, cg_type b, cg_type result);
/* numpy.matmul's, which converts its inputs to the result's type before it multiplies them. */
cg_types cg_types_like_numpy(cg_type a, cg_type b);

cg_fault cg_check_activation(cg_activation activation, cg_mode mode, cg_type result);
cg_fault cg_check_bias_type(cg_type bias, cg_type result);
cg_fault cg_check_factor_type(cg_type factor, cg_type result, cg_type scale);
/* Checks `count` values of alpha, beta or bias, whose `type` is CG_F64 or CG_C128. */
cg_fault cg_check_values(const double *parts, cg_type type, ptrdiff_t count, cg_type result,
                         cg_type scale);

#endif
