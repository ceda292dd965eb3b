/* Reads and writes elements of any type, and computes products by the scalar formula. */
#ifndef REFERENCE_H
#define REFERENCE_H

#include <stdint.h>

#include "core/problem.h"

/* An integer or bool element has `whole`, modulo 2^64, as well as `re`. */
typedef struct {
    double re, im;
    uint64_t whole;
} value;

char *address_of(const cg_matrix *matrix, ptrdiff_t i, ptrdiff_t j);
value get(const cg_matrix *matrix, ptrdiff_t i, ptrdiff_t j);
void put(const cg_matrix *matrix, ptrdiff_t i, ptrdiff_t j, value x);

/* Computes one product, without its stack, as mode "reproducible" defines it. */
void reference_gemm(const cg_problem *problem);

#endif
