/* Block sizes and padding as they follow from the caches, whatever the product's shape. */
#include "plan/sizes.h"

#include "kernels/registry.h"

enum {
    DENSE_BELOW = 256, /* bytes: part of the padding rule, which leaves such short rows alone */

    /* Whatever the caches or a profile say, these keep a thread's workspace under 4 MiB. */
    MOST_PADDING = 64,
    MOST_RUN_WORDS = 2048,
    MOST_B_BYTES = 2 * CG_MIB,
    MOST_ROWS = 1 << 20,
    /* And these make up for caches that are reported too small, or not at all. */
    LEAST_B_BYTES = 64 * CG_KIB,
    LEAST_OUTER_CACHE = 8 * CG_MIB,
};

static ptrdiff_t sets_of(const cg_cache *cache) {
    return cg_max(cache->size / cg_max(cache->line * cache->ways, 1), 1);
}

/* Rows that are `lines` apart visit sets / gcd(lines, sets) sets, so coprime means all of them. */
ptrdiff_t cg_padded_bytes(const cg_machine *machine, ptrdiff_t bytes) {
    if (bytes < DENSE_BELOW)
        return bytes;
    const ptrdiff_t sets = sets_of(&machine->l1) * sets_of(&machine->l2);
    const ptrdiff_t odd_factors = sets >> __builtin_ctzll((unsigned long long)sets);
    ptrdiff_t lines = cg_ceil_div(bytes, machine->l1.line) | 1;
    while (odd_factors > 1 && !cg_are_coprime(lines, odd_factors))
        lines += 2;
    return lines * machine->l1.line;
}

ptrdiff_t cg_packed_stride(const cg_machine *machine, cg_type sum, ptrdiff_t bytes) {
    const ptrdiff_t padding = cg_clamp(machine->tuning[sum].padding, 0, MOST_PADDING + 1),
                    line = machine->l1.line;
    return padding ? cg_round_up(bytes, line) + (padding - 1) * line
                   : cg_padded_bytes(machine, bytes);
}

/* b's block gets half of a thread's share of L2; a's rows and the result pass through the rest. */
ptrdiff_t cg_l2_budget(const cg_machine *machine) {
    const ptrdiff_t share = machine->l2.size / cg_max(machine->l2.shared_by, 1);
    return cg_clamp(share / 2, LEAST_B_BYTES, MOST_B_BYTES / 2);
}

cg_tuning cg_tuning_for(const cg_machine *machine, cg_type sum, const cg_kernel *kernel) {
    const cg_tuning *asked = &machine->tuning[sum];
    const cg_block_limits *limits = &machine->arch->blocks;
    cg_tuning tuning = {.padding = asked->padding,
                        .thread_work = cg_thread_work(machine, sum),
                        .pack_rows = cg_pack_rows_from(machine, sum),
                        .strassen_min = cg_strassen_side(machine, sum)};

    /* A strip of a (mr by kc) is to stay in L1 while the panels of b (kc by nr) pass through, each
     * displacing the one before. One way is left for the result. Short runs would update the
     * result too often, so where the tile is wide the strip comes from L2 instead. */
    const ptrdiff_t l1 = machine->l1.size - machine->l1.size / cg_max(machine->l1.ways, 2);
    const ptrdiff_t words = l1 / ((ptrdiff_t)(kernel->mr + kernel->nr) * kernel->word);
    const ptrdiff_t kc =
        cg_clamp(cg_round_down(words, CG_TICK), limits->shortest_run, limits->longest_run) *
        kernel->group;
    tuning.kc = cg_round_up(
        cg_min(cg_tuned(asked->kc, kc), MOST_RUN_WORDS * (ptrdiff_t)kernel->group), kernel->group);

    const ptrdiff_t run_bytes = cg_words(kernel, tuning.kc) * cg_word_room(kernel, &kernel->b);
    const ptrdiff_t nc = cg_tuned(asked->nc, cg_l2_budget(machine) / run_bytes);
    tuning.nc = cg_round_down(cg_min(nc, MOST_B_BYTES / run_bytes), kernel->nr);

    /* Two blocks of a (mc by kc) are alive at once, and together take half of L3. */
    const ptrdiff_t outer = cg_max(cg_max(machine->l3.size, machine->l2.size), LEAST_OUTER_CACHE);
    tuning.mc =
        cg_round_down(cg_min(cg_tuned(asked->mc, outer / 4 / run_bytes), MOST_ROWS), kernel->mr);
    return tuning;
}

const cg_kernel *cg_usual_kernel(const cg_machine *machine, cg_type sum) {
    const cg_needs needs = {
        .use = CG_GENERAL, .sum = sum, .input_bits = 64, .sums_fit_32 = sum == CG_I32};
    return cg_find_kernel(machine, &needs);
}

cg_tuning cg_effective_tuning(const cg_machine *machine, cg_type sum) {
    const cg_kernel *kernel = cg_usual_kernel(machine, sum);
    cg_tuning tuning = cg_tuning_for(machine, sum, kernel);
    tuning.kernel = 1 + cg_kernel_index(kernel);
    return tuning;
}
