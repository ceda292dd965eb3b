/* Block sizes and padding as they follow from the caches, whatever the product's shape. */
#include "job.h"

enum {
    DENSE_BELOW = 256, /* bytes: padding a row this short would waste more cache than it frees */
    /* Below this many multiply-adds a thread, handing work over costs more than it saves. */
    THREAD_WORK = 100 * 1000,
    /* With fewer rows, each element of b is used too seldom to repay packing it. */
    PACK_ROWS = 17,
    /* The side of a sub-product at which one Strassen level breaks even. AVX-512 speeds up the
     * products that a level saves, but not the passes that it adds. */
    STRASSEN_MIN = 1024,
    STRASSEN_MIN_AVX512 = 1700,
    MAX_BLOCK = 1 << 20,
};

static ptrdiff_t sets_of(const cg_cache *cache) {
    return cg_max(cache->size / cg_max(cache->line * cache->ways, 1), 1);
}

static bool coprime(ptrdiff_t x, ptrdiff_t y) {
    while (y) {
        const ptrdiff_t rest = x % y;
        x = y;
        y = rest;
    }
    return x == 1;
}

/* Rows that are `lines` apart visit sets / gcd(lines, sets) sets, so coprime means all of them. */
ptrdiff_t cg_padded_bytes(const cg_machine *machine, ptrdiff_t bytes) {
    if (bytes < DENSE_BELOW)
        return bytes;
    const ptrdiff_t sets = sets_of(&machine->l1) * sets_of(&machine->l2);
    const ptrdiff_t odd_factors = sets >> __builtin_ctzll((unsigned long long)sets);
    ptrdiff_t lines = cg_ceil_div(bytes, machine->l1.line) | 1;
    while (odd_factors > 1 && !coprime(lines, odd_factors))
        lines += 2;
    return lines * machine->l1.line;
}

ptrdiff_t cg_packed_stride(const cg_machine *machine, cg_type sum, ptrdiff_t bytes) {
    const ptrdiff_t padding = cg_clamp(machine->tuning[sum].padding, 0, 65),
                    line = machine->l1.line;
    return padding ? cg_round_up(bytes, line) + (padding - 1) * line
                   : cg_padded_bytes(machine, bytes);
}

/* b's block gets half of a thread's share of L2; a's rows and the result pass through the rest.
 * The cap keeps a thread's workspace under 4 MiB. */
ptrdiff_t cg_l2_budget(const cg_machine *machine) {
    const ptrdiff_t share = machine->l2.size / cg_max(machine->l2.shared_by, 1);
    return cg_clamp(share / 2, 64 * CG_KIB, CG_MIB);
}

static ptrdiff_t tuned(ptrdiff_t asked, ptrdiff_t derived) {
    return asked > 0 ? asked : derived;
}

ptrdiff_t cg_thread_work(const cg_machine *machine, cg_type sum) {
    return tuned(machine->tuning[sum].thread_work, THREAD_WORK);
}

cg_tuning cg_thresholds(const cg_machine *machine, cg_type sum) {
    const cg_tuning *asked = &machine->tuning[sum];
    const ptrdiff_t strassen_min = machine->isa == CG_AVX512 ? STRASSEN_MIN_AVX512 : STRASSEN_MIN;
    return (cg_tuning){.thread_work = cg_thread_work(machine, sum),
                       .pack_rows = cg_min(tuned(asked->pack_rows, PACK_ROWS), 129),
                       .strassen_min = tuned(asked->strassen_min, strassen_min)};
}

cg_tuning cg_tuning_for(const cg_machine *machine, cg_type sum, const cg_kernel *kernel) {
    const cg_tuning *asked = &machine->tuning[sum];
    cg_tuning tuning = cg_thresholds(machine, sum);
    tuning.padding = asked->padding;

    /* A strip of a (mr by kc) is to stay in L1 while the panels of b (kc by nr) pass through, each
     * displacing the one before. One way is left for the result. Short runs would update the
     * result too often, so where the tile is wide the strip comes from L2 instead. */
    const ptrdiff_t l1 = machine->l1.size - machine->l1.size / cg_max(machine->l1.ways, 2);
    const ptrdiff_t words = l1 / ((ptrdiff_t)(kernel->mr + kernel->nr) * kernel->word);
    const ptrdiff_t kc = cg_clamp(cg_round_down(words, CG_TICK), 256, 512) * kernel->group;
    tuning.kc =
        cg_round_up(cg_min(tuned(asked->kc, kc), 2048 * (ptrdiff_t)kernel->group), kernel->group);

    const ptrdiff_t run_bytes = cg_words(kernel, tuning.kc) * kernel->word;
    const ptrdiff_t nc = tuned(asked->nc, cg_l2_budget(machine) / run_bytes);
    tuning.nc = cg_round_down(cg_min(nc, 2 * CG_MIB / run_bytes), kernel->nr);

    /* Two blocks of a (mc by kc) are alive at once, and together take half of L3. */
    const ptrdiff_t outer = cg_max(cg_max(machine->l3.size, machine->l2.size), 8 * CG_MIB);
    tuning.mc =
        cg_round_down(cg_min(tuned(asked->mc, outer / 4 / run_bytes), MAX_BLOCK), kernel->mr);
    return tuning;
}

cg_tuning cg_effective_tuning(const cg_machine *machine, cg_type sum) {
    const cg_needs needs = {.sum = sum, .input_bits = 64, .sums_fit_32 = sum == CG_I32};
    const cg_kernel *kernel = cg_find_kernel(machine, &needs);
    cg_tuning tuning = cg_tuning_for(machine, sum, kernel);
    tuning.kernel = 1 + cg_kernel_index(kernel);
    return tuning;
}
