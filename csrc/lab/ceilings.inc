/* The ceiling loops for one instruction set. The including file defines NAME, VECTOR_BYTES,
   FMA_F32(a, b, c), FMA_F64(a, b, c) and CHAINS: enough independent sums to hide the latency of
   every multiply-add unit, and few enough to stay in registers. */
#include <string.h>

#include "ceilings.h"

typedef float f32_vector __attribute__((vector_size(VECTOR_BYTES)));
typedef double f64_vector __attribute__((vector_size(VECTOR_BYTES)));

/* Reading these far-apart streams at once keeps more cache misses in flight than one stream does.
 */
enum { STREAMS = 4, LOADS = 2, LANES = VECTOR_BYTES / sizeof(float) };

/* Inputs and results pass through volatile objects, so that the compiler can drop nothing. */
static double multiply_add_f32(int64_t steps) {
    volatile f32_vector unknown = {0};
    const f32_vector factor = unknown;
    f32_vector sums[CHAINS];
    for (int chain = 0; chain < CHAINS; chain++)
        sums[chain] = unknown;
    for (int64_t step = 0; step < steps; step++) {
#pragma GCC unroll 32
        for (int chain = 0; chain < CHAINS; chain++)
            sums[chain] = FMA_F32(sums[chain], factor, sums[chain]);
    }
    for (int chain = 0; chain < CHAINS; chain++)
        unknown = sums[chain];
    return 2.0 * (double)steps * CHAINS * VECTOR_BYTES / sizeof(float);
}

static double multiply_add_f64(int64_t steps) {
    volatile f64_vector unknown = {0};
    const f64_vector factor = unknown;
    f64_vector sums[CHAINS];
    for (int chain = 0; chain < CHAINS; chain++)
        sums[chain] = unknown;
    for (int64_t step = 0; step < steps; step++) {
#pragma GCC unroll 32
        for (int chain = 0; chain < CHAINS; chain++)
            sums[chain] = FMA_F64(sums[chain], factor, sums[chain]);
    }
    for (int chain = 0; chain < CHAINS; chain++)
        unknown = sums[chain];
    return 2.0 * (double)steps * CHAINS * VECTOR_BYTES / sizeof(double);
}

static void read_floats(const float *data, size_t count, int64_t repeats) {
    const size_t length = count / STREAMS;
    f32_vector sums[STREAMS * LOADS] = {{0}};
    for (int64_t repeat = 0; repeat < repeats; repeat++) {
        for (size_t at = 0; at < length; at += (size_t)LOADS * LANES) {
#pragma GCC unroll 32
            for (size_t load = 0; load < (size_t)STREAMS * LOADS; load++) {
                f32_vector loaded;
                memcpy(&loaded, data + load / LOADS * length + at + load % LOADS * LANES,
                       sizeof loaded);
                sums[load] += loaded;
            }
        }
    }
    volatile f32_vector kept = {0};
    for (int load = 0; load < STREAMS * LOADS; load++)
        kept += sums[load];
    (void)kept;
}

const cg_lab_ceilings NAME = {multiply_add_f32, multiply_add_f64, read_floats};
