/* The lab's C interface: hardware probes and teaching kernels. cffi reads it too. */
#ifndef CACHEGEMM_LAB_H
#define CACHEGEMM_LAB_H

#include <stddef.h>
#include <stdint.h>

/* `isa` is "portable", or an instruction set that this CPU has. */

/* Runs `steps` rounds of independent multiply-adds on registers, on elements of 4 or 8 bytes.
   Returns the number of floating-point operations. */
double cg_lab_multiply_add(const char *isa, int element_bytes, int64_t steps);

/* Reads `count` floats, a multiple of 1024, `repeats` times over with the widest loads. */
void cg_lab_read(const char *isa, const float *data, size_t count, int64_t repeats);

/* Follows `at = links[at]` for `steps` loads, each waiting for the last. Returns where it ends. */
int64_t cg_lab_chase(const int64_t *links, int64_t at, int64_t steps);

/* Follows the cycle of links at `target`, then `count` others twice over, and returns the
   nanoseconds that it takes to follow the first again. Each cycle has `steps` links. */
int64_t cg_lab_revisit(const int64_t *links, int64_t target, const int64_t *others, size_t count,
                       int64_t steps);

/* Adds up `count` elements that lie `stride` elements apart, with loads that may overlap. */
int64_t cg_lab_gather(const int64_t *data, size_t stride, size_t count);

/* c = a b, on row-major matrices whose rows lie `lda`, `ldb` and `ldc` elements apart. */
typedef struct {
    size_t m, n, k;
    const float *a, *b;
    float *c;
    size_t lda, ldb, ldc;
} cg_lab_product;

/* `scratch` is NULL, or room for n * k floats into which b is transposed first. */
void cg_lab_plain(const cg_lab_product *product, float *scratch);
void cg_lab_blocked(const cg_lab_product *product, size_t block, float *scratch);

/* `block` is a multiple of 4, and `scratch` holds (block + 4) * block floats. */
void cg_lab_packed(const cg_lab_product *product, size_t block, float *scratch);

#endif
