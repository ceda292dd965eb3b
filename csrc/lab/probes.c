/* Loops whose running time reveals one property of the hardware. */
#include <string.h>

#include "ceilings.h"
#include "system/threads.h"

static const cg_lab_ceilings *ceilings(const char *isa) {
#if defined(__x86_64__)
    if (strcmp(isa, "avx2") == 0)
        return &cg_lab_avx2;
    if (strcmp(isa, "avx512") == 0)
        return &cg_lab_avx512;
#elif defined(__aarch64__)
    if (strcmp(isa, "neon") == 0)
        return &cg_lab_neon;
#else
    (void)isa;
#endif
    return &cg_lab_portable;
}

double cg_lab_multiply_add(const char *isa, int element_bytes, int64_t steps) {
    const cg_lab_ceilings *loops = ceilings(isa);
    return element_bytes == 4 ? loops->multiply_add_f32(steps) : loops->multiply_add_f64(steps);
}

void cg_lab_read(const char *isa, const float *data, size_t count, int64_t repeats) {
    ceilings(isa)->read(data, count, repeats);
}

int64_t cg_lab_chase(const int64_t *links, int64_t at, int64_t steps) {
    for (int64_t step = 0; step < steps; step++)
        at = links[at];
    return at;
}

int64_t cg_lab_revisit(const int64_t *links, int64_t target, const int64_t *others, size_t count,
                       int64_t steps) {
    volatile int64_t ends = cg_lab_chase(links, target, steps); /* so that no walk is dropped */
    for (size_t i = 0; i < 2 * count; i++)
        ends += cg_lab_chase(links, others[i % count], steps);
    const int64_t start = cg_nanoseconds();
    ends += cg_lab_chase(links, target, steps);
    (void)ends;
    return cg_nanoseconds() - start;
}

int64_t cg_lab_gather(const int64_t *data, size_t stride, size_t count) {
    int64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += data[i * stride];
    return sum;
}
