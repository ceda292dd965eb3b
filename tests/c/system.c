/* The parts of csrc/system that call no system. */
#include "system.h"

#include <float.h>
#include <math.h>

#include "system/fma.h"
#include "system/groups.h"
#include "trial.h"

#define FIRST(cpus) (UINT64_MAX >> (64 - (cpus)))

static bool is_usable(const cg_groups *groups, uint64_t first, uint64_t second, uint64_t third) {
    const cg_cpu_mask expected = {{first, second, third}};
    cg_cpu_mask usable;
    cg_usable_in_groups(groups, &usable);
    return memcmp(&usable, &expected, sizeof usable) == 0;
}

bool finds_the_usable_cpus(void) {
    cg_groups g = {.active = {{FIRST(64), FIRST(48), FIRST(48)}}, .home = 1, .affinity = FIRST(48)};
    bool right = is_usable(&g, FIRST(64), FIRST(48), FIRST(48)) && cg_count_cpus(&g.active) == 160;
    g.affinity = 0; /* workers have spread */
    right &= is_usable(&g, FIRST(64), FIRST(48), FIRST(48));
    g.limits[2] = (cg_cpu_mask){{0, 0xff, UINT64_MAX}}; /* a job's */
    right &= is_usable(&g, 0, 0xff, FIRST(48));
    g.affinity = 0xf0;
    right &= is_usable(&g, 0, 0xf0, 0);
    g.limits[1].words[0] = 1; /* CPU sets outside the affinity, which wins */
    right &= is_usable(&g, 0, 0xf0, 0);
    g = (cg_groups){.active = {{FIRST(64), FIRST(64)}}, .affinity = FIRST(64)};
    g.limits[0].words[0] = UINT64_MAX; /* Windows 11, told to keep to one whole group */
    right &= is_usable(&g, FIRST(64), 0, 0);
    return right && cg_cpus_at_rate(2500, 128) == 32 && cg_cpus_at_rate(1, 128) == 1 &&
           cg_cpus_at_rate(5001, 4) == 3 && cg_cpus_at_rate(0, 128) >= 128;
}

static bool spreads(cg_cpu_mask usable, int home, int threads, int first, int second, int third) {
    int counts[CG_MASK_WORDS] = {0};
    for (int thread = 0; thread < threads; thread++)
        counts[cg_group_of_worker(&usable, home, thread)]++;
    return counts[0] == first && counts[1] == second && counts[2] == third;
}

bool spreads_workers_over_groups(void) {
    const cg_cpu_mask even = {{FIRST(64), FIRST(64)}}, uneven = {{FIRST(64), 0, FIRST(8)}};
    return spreads(even, 0, 128, 64, 64, 0) && spreads(even, 1, 2, 1, 1, 0) &&
           spreads(even, 1, 64, 32, 32, 0) && spreads(even, 0, 256, 128, 128, 0) &&
           spreads(uneven, 2, 72, 64, 0, 8) && spreads(uneven, 0, 36, 32, 0, 4) &&
           spreads((cg_cpu_mask){{FIRST(48), FIRST(48), FIRST(48)}}, 2, 144, 48, 48, 48) &&
           spreads((cg_cpu_mask){{0, 0xf0}}, 1, 9, 0, 9, 0) &&
           spreads((cg_cpu_mask){{0}}, 1, 3, 0, 3, 0);
}

/* A number near 2^exponent, whose digits are a few lone ones or a long run, which makes ties. */
static double sparse(uint64_t *seed, int digits, int exponent) {
    static const double odd_ones[] = {0, INFINITY, NAN, DBL_MAX, DBL_TRUE_MIN, FLT_MAX};
    double x = 1;
    for (int terms = (int)draw(seed, 4); terms > 0; terms--)
        x += ldexp(draw(seed, 2) ? 1 : -1, -(int)draw(seed, digits));
    x = draw(seed, 50) ? ldexp(x, exponent) : odd_ones[draw(seed, 6)];
    return draw(seed, 2) ? x : -x;
}

static bool are_same(double x, double y) {
    return isnan(x) ? isnan(y) : x == y && !signbit(x) == !signbit(y);
}

bool software_fma_rounds_once(void) {
    enum { TRIALS = 100000 };
    uint64_t seed = 1;
    bool right = true;
    for (int trial = 0; trial < TRIALS; trial++) {
        const bool single = trial % 2;
        const int digits = single ? FLT_MANT_DIG : DBL_MANT_DIG;
        const int range = single ? FLT_MAX_EXP : DBL_MAX_EXP;
        /* Products around 1, the denormals and overflow; addends from far below to far above. */
        const int size = ((int)draw(&seed, 3) - 1) * range - (int)draw(&seed, 2 * digits) + 4;
        const int of_x = size / 2 + (int)draw(&seed, range) - range / 2;
        const int above = draw(&seed, 3) ? (int)draw(&seed, 5 * digits) - 3 * digits : 0;
        const double x = sparse(&seed, digits, of_x), y = sparse(&seed, digits, size - of_x);
        const double z = draw(&seed, 8) ? sparse(&seed, digits, size + above) : -(x * y);
        right &= single ? are_same(cg_software_fmaf((float)x, (float)y, (float)z),
                                   fmaf((float)x, (float)y, (float)z))
                        : are_same(cg_software_fma(x, y, z), fma(x, y, z));
    }
    return right;
}
