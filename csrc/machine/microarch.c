/* The table of tuned numbers. A row starts from USUAL, and then names what differs. */
#include "machine/microarch.h"

#include <math.h>

#pragma GCC diagnostic ignored "-Woverride-init"

/* clang-format off */
#define USUAL                                                                                      \
    .paths = {.small_side = 128, .small_converted_work = 32 * 32 * 32, .slight_work = 16 * 1024,   \
              .large_member_work = INFINITY, .gram_side = 40, .most_dot_cols = 16,                 \
              .pack_rows = 17, .prepacked_rows = 64, .scan_side = 32, .group_side = 16,            \
              .bit_group_side = 8, .reshaped_panels = 0, .expanding_rows = 24,                     \
              .bfloat_rows = 3, .across_members = 8, .across_parts = 4, .widening_rows = 64,       \
              .tall_terms = 64, .slight_converted_work = 2048, .shortest_narrow_slice = 2048,      \
              .winograd_side = PTRDIFF_MAX, .double_winograd_side = PTRDIFF_MAX,                   \
              .complex_winograd_side = PTRDIFF_MAX},                                               \
    .packing = {.followed_rows = 24, .followed_a_rows = 4, .few_strips = 3, .near_share = 1.25,    \
                .short_strip = 64, .few_panels = 4, .row_bytes = 2 * CG_KIB,                       \
                .stride_bytes = 2 * CG_KIB, .dense_bytes = 2 * CG_LINE, .dense_rows = 4,           \
                .l1_period = 4 * CG_LINE, .l2_period = 8 * CG_LINE, .row_near_share = 1.25},       \
    .costs = {.call = 20, .epilogue = 100, .copy = 0.03, .from_memory = 0.1, .short_runs = 0.3,    \
              .sharing = 0.2, .convert = 0.2, .transpose = 0.5, .gather = 1, .latency = 4,         \
              .lone_gain = 3, .vector_step = 0.5, .lone_vector_step = 0.7, .dot_step = 0.5,        \
              .grouped_dot_step = 0.75, .crossing_dot_step = 0.75, .crossing_rows = 128,           \
              .tall_step = 2, .tall_row = 0.5, .tall_end = 12, .dot_end = 1.5,                     \
              .dot_end_byte8 = 0.047, .dot_end_byte = 0.023, .stack_dot_end = 6,                   \
              .point_step = 1.5, .many_points = 128, .gram_share = 0.6, .far_stride = CG_KIB,      \
              .expand = 0.12, .repack = 0.5, .second_route = 400},                                 \
    .blocks = {.shortest_run = 256, .longest_run = 512, .unreused_run = 4096,                      \
               .streamed_run = 1024, .strided_run_parts = 3, .run_stretch = 1.25,                  \
               .chunk_bytes = 32 * CG_KIB, .streamed_bytes = 512 * CG_KIB,                         \
               .scratch_bytes = 128 * CG_KIB, .slabs_bytes = 12 * CG_KIB, .thin_panels = 4,        \
               .transposed_rows = 48, .transposed_strips = 4, .rows_in_reach = 1100,               \
               .most_cols = 4096, .short_sums = 128, .far_l2s = 2, .longest_boxed_run = 768,       \
               .few_uses = 48, .across_bytes = 256 * CG_KIB, .unfetched_rows = 3},                 \
    .threads = {.thread_work = 100 * 1000, .work_per_cycle = 16, .float_pace = 1,                  \
                .task_cycles = 50 * 1000, .brief_cycles = 150 * 1000, .tasks = 4, .thin_tasks = 8, \
                .inner_surplus = 16, .moved_l2s = 4, .least_share = 1.0 / 64, .rows_for_own_b = 8, \
                .stream_bytes = 16 * CG_KIB, .part_bytes = 512, .block_bytes = 256,                \
                .wanted_parts = 32, .shortest_slice = 2048, .shortest_thin_slice = 512,            \
                .quantised_tasks = 2, .rows_to_help = 48},                                         \
    .search = {.most_queries = 384, .own_queries = 64, .point_blocks = 48, .fewest_points = 1024,  \
               .most_points = 8192, .first_points = 128, .direct_share = 24,                       \
               .staged_bytes = 256 * CG_KIB, .reading_queries = 16, .filter_terms = 8,             \
               .thread_shares = 10, .sampled_k = 64, .sample_step = 17, .sampled_terms = 3e5,      \
               .sample_margin = 4, .byte_width = 20, .byte_points = 128, .column_reads = 8,        \
               .rounding_queries = 14, .stored_queries = 48, .byte_queries = 1024,                 \
               .own_terms = 4000, .lone_queries = 3, .lone_width = 112, .gather_queries = 8,        \
               .closest_queries = 128, .closest_values = 16 * 1024},                               \
    .strassen = {.side = 1024, .cold_share = 0.1, .worthwhile = 0.97},                             \
    .rivals = &cg_rivals_elsewhere

/* Vectors as wide as a cache line double the arithmetic, but not the traffic. */
#define WIDE                                                                                       \
    USUAL, .paths.large_member_work = 1e6, .paths.reshaped_panels = 4,                             \
    .costs.crossing_dot_step = 1.1, .threads.float_pace = 2, .strassen.side = 1700,                \
    .rivals = &cg_rivals_with_avx512

/* Intel's cores are reported to multiply pairs of bfloat16 no faster than they do floats. They
 * widen on the units that multiply. */
#define INTEL WIDE, .paths.bfloat_rows = PTRDIFF_MAX, .costs.widen = 1

/* The named CPUs are those on which the numbers were measured. The other rows serve the rest. */
static const cg_microarch rows[] = {
    {"Zen 3", {CG_AMD, 0x19, 0}, 32, USUAL, .paths.expanding_rows = 6, .packing.brief_work = 5e5,
     .packing.row_near_share = 0.4, .costs.lone_vector_step = 0.85,
     .paths.winograd_side = 512, .paths.complex_winograd_side = 192, .strassen.side = 860,
     .rivals = &cg_rivals_on_zen3},
    {"Zen 5", {CG_AMD, 0x1a, 0}, 64, WIDE, .packing.brief_work = 5e5, .blocks.near_l2s = 1,
     .paths.winograd_side = 307, .paths.double_winograd_side = 307,
     .paths.complex_winograd_side = 256, .rivals = &cg_rivals_on_zen5},
    {"Ice Lake", {CG_INTEL, 6, 0x6a}, 64, INTEL},
    {"Intel with 64-byte vectors", {CG_INTEL, 0, 0}, 64, INTEL},
    {"AMD with 64-byte vectors", {CG_AMD, 0, 0}, 64, WIDE, .rivals = &cg_rivals_on_zen4},
    {"any with 64-byte vectors", {CG_OTHER_VENDOR, 0, 0}, 64, WIDE},
    {"any with 32-byte vectors", {CG_OTHER_VENDOR, 0, 0}, 32, USUAL, .rivals = &cg_rivals_with_avx2},
    {"any", {CG_OTHER_VENDOR, 0, 0}, 0, USUAL},
};
/* clang-format on */

static bool matches(int wanted, int found) {
    return !wanted || wanted == found;
}

const cg_microarch *cg_find_microarch(cg_cpu_id cpu, int vector_bytes) {
    const cg_microarch *row = rows;
    while (!(matches(row->cpu.vendor, cpu.vendor) && matches(row->cpu.family, cpu.family) &&
             matches(row->cpu.model, cpu.model) && matches(row->vector_bytes, vector_bytes)))
        row++;
    return row;
}
