/* The loops of distance_loops.h. */
#include "core/problem.h"
#include "kernels/distance_loops.h"

#define REAL f32
#define ROOT __builtin_sqrtf
#define FMA __builtin_fmaf
#include "finish.inc"

#define REAL f64
#define ROOT __builtin_sqrt
#define FMA __builtin_fma
#include "finish.inc"

/* From 2^-40 to 2^50. Such values differ by 2^-63 at least, whose square is a normal float; and
 * 2^24 squares of the largest differences still have a finite sum. */
static uint32_t survey_f32(const void *values, ptrdiff_t count) {
    enum { FRACTION_BITS = 23, LEAST = (127 - 40) << FRACTION_BITS, SPAN = 90 << FRACTION_BITS };
    uint32_t extreme = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        const uint32_t magnitude = ((const any_u32 *)values)[i] & INT32_MAX;
        extreme |= magnitude - LEAST > SPAN ? magnitude : 0;
    }
    return extreme ? CG_UNFIT : 0;
}

/* Adding 2^52 rounds a magnitude to a whole number, and leaves that in the fraction. */
static uint32_t survey_f64(const void *values, ptrdiff_t count) {
    const doubles shift = (doubles){0} + 0x1p52;
    longs magnitudes = {0}, negative = {0};
    for (ptrdiff_t at = 0, bytes = count * (ptrdiff_t)sizeof(double); at < bytes;
         at += VECTOR_BYTES) {
        const char *from = (const char *)values + at;
        const doubles x = bytes - at >= VECTOR_BYTES ? (doubles) * (const any_ints *)from
                                                     : (doubles)load_part(from, bytes - at);
        const doubles magnitude = (doubles)((longs)x & INT64_MAX), shifted = magnitude + shift;
        magnitudes |= ((longs)shifted ^ (longs)shift) | (longs)(shifted - shift != magnitude);
        negative |= (longs)(x < 0);
    }
    uint32_t findings = 0;
    EACH (lane, (int)(VECTOR_BYTES / sizeof(double)))
        findings |= (magnitudes[lane] < CG_NEGATIVE ? (uint32_t)magnitudes[lane] : CG_UNFIT) |
                    (negative[lane] ? CG_NEGATIVE : 0);
    return findings;
}

/* The number of chains is the same for all instruction sets, and so are the bits. */
CG_INLINE double sum_of_offsets(const any_f64 *values, double centre, ptrdiff_t count) {
    enum { CHAINS = 8, LANES = VECTOR_BYTES / sizeof(double) };
    double sum = 0;
    ptrdiff_t p = 0;
    if (count >= CHAINS) {
        doubles chains[CHAINS / LANES] = {{0}};
        for (; p + CHAINS <= count; p += CHAINS)
            EACH (v, CHAINS / LANES)
                chains[v] += *(const any_doubles *)(values + p + v * LANES) - centre;
        EACH (chain, CHAINS)
            sum += chains[chain / LANES][chain % LANES];
    }
    for (; p < count; p++)
        sum += values[p] - centre;
    return sum;
}

static void add_offsets(double *totals, const double *centres, const char *rows, ptrdiff_t stride,
                        ptrdiff_t count, ptrdiff_t width) {
    for (ptrdiff_t i = 0; i < count; i++, rows += stride)
        for (ptrdiff_t p = 0; p < width; p += CG_REPRODUCIBLE_RUN)
            totals[i] += sum_of_offsets((const any_f64 *)rows + p, centres[i],
                                        cg_min(CG_REPRODUCIBLE_RUN, width - p));
}

static void subtract_centres(char *rows, ptrdiff_t stride, const double *centres, ptrdiff_t count,
                             ptrdiff_t width) {
    for (ptrdiff_t i = 0; i < count; i++, rows += stride) {
        const double centre = centres[i];
        for (ptrdiff_t p = 0; p < width; p++)
            ((any_f64 *)rows)[p] -= centre;
    }
}

#define FINISHES(real)                                                                             \
    .survey = survey_##real, .finish = {[CG_BY_ROOT] = by_root_##real,                             \
                                        [CG_BY_WIDTH] = by_width_##real,                           \
                                        [CG_BY_LENGTHS] = by_lengths_##real,                       \
                                        [CG_BY_UNION] = by_union_##real}

static const cg_distance_loops distances_f32 = {FINISHES(f32)};
static const cg_distance_loops distances_f64 = {FINISHES(f64), .add_offsets = add_offsets,
                                                .subtract_centres = subtract_centres};
