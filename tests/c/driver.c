/* Tests the C core without Python: `driver ROUNDS ISA...` walks those instruction sets' kernels
 * over all paths, types and modes, and fails if a kernel, a path or a thread count never ran. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base.h"
#include "denormals.h"
#include "distances.h"
#include "kernels/catalogue.h"
#include "machine/microarch.h"
#include "quantised.h"
#include "runtime/arena.h"
#include "runtime/pool.h"
#include "search.h"
#include "system.h"
#include "trial.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define PICK(seed, array) ((array)[draw(seed, COUNT(array))])

static const int thread_counts[] = {1, 3, 8, 64};
static const char *const paths[] = {"scale", "small", "thin",    "blocked",
                                    "-dot",  "-gram", "-stream", "-across"};
static const trial_shape shapes[] = {
    {5, 7, 0, 1, false},     {3, 4, 5, 1, false},     {17, 33, 5, 1, false},
    {1, 1, 3000, 1, false},  {1, 150, 300, 1, false}, {150, 1, 300, 1, false},
    {3, 130, 270, 1, false}, {130, 3, 270, 1, false}, {5, 6, 5000, 1, false},
    {45, 70, 40, 1, false},  {29, 37, 530, 1, false}, {90, 100, 33, 1, false},
    {70, 70, 60, 1, true},   {41, 41, 1100, 1, true}, {3, 3, 3, 200, false},
    {4, 4, 4, 70, false},    {9, 9, 9, 30, false},    {20, 30, 25, 5, false},
    {20, 1, 30, 40, false},  {1, 13, 301, 1, false},  {150, 3, 3, 1, false},
    {140, 1, 4, 1, false},   {16, 16, 3, 9, false},   {3, 128, 270, 1, false},
    {2, 9, 301, 1, false},
};

enum { MAX_KERNELS = 256 };
typedef struct {
    bool kernels[MAX_KERNELS], paths[COUNT(paths)], threads[CG_MAX_THREADS + 1];
    bool strassen, split;
} coverage;

static atomic_int passed, failed;

static void expect(bool holds, const char *complaint, const char *subject) {
    if (!holds)
        printf("%s: %s\n", complaint, subject);
    ++*(holds ? &passed : &failed);
}

static cg_machine machine_for(const char *isa, cg_tuning tuning) {
    const cg_caches caches = {.l1 = {(ptrdiff_t)32 * CG_KIB, 64, 8, 1},
                              .l2 = {(ptrdiff_t)512 * CG_KIB, 64, 8, 1},
                              .l3 = {(ptrdiff_t)8 * CG_MIB, 64, 16, 8}};
    cg_machine machine;
    if (!cg_set_up_machine(&machine, isa, caches)) {
        printf("no such instruction set here: %s\n", isa);
        abort();
    }
    for (int type = 0; type < CG_TYPE_COUNT; type++)
        machine.tuning[type] = tuning;
    static _Thread_local cg_microarch
        row; /* so that no CPU's own row keeps a kernel from running */
    row = *machine.arch;
    row.paths.bfloat_rows = 2;
    row.paths.winograd_side = row.paths.double_winograd_side = row.paths.complex_winograd_side = 4;
    machine.arch = &row;
    return machine;
}

/* Forces threads always, and now and then tiny blocks, packing and Strassen levels. */
static cg_tuning draw_tuning(uint64_t *seed, int kernel) {
    static const ptrdiff_t blocks[] = {0, 0, 1, 20, 50}, rows[] = {0, 1, 1}, sides[] = {4, 10, 20};
    cg_tuning tuning = {.kernel = kernel + 1, .thread_work = 1};
    tuning.mc = PICK(seed, blocks);
    tuning.kc = PICK(seed, blocks);
    tuning.nc = PICK(seed, blocks);
    tuning.pack_rows = PICK(seed, rows);
    tuning.strassen_min = PICK(seed, sides);
    return tuning;
}

static void run(uint64_t *seed, trial t, const char *isa, int kernel, coverage *seen) {
    t.seed = draw(seed, UINT64_MAX);
    t.mode = (cg_mode)draw(seed, 3);
    t.b = t.shape.gram ? t.a : t.b;
    t.machine = machine_for(isa, draw_tuning(seed, kernel));
    cg_report report;
    expect(run_trial(&t, &report), "wrong result", isa);
    seen->kernels[report.kernel] = seen->threads[report.threads] = true;
    seen->strassen |= report.strassen_levels > 0;
    seen->split |= report.k_splits > 1;
    for (size_t path = 0; path < COUNT(paths); path++)
        seen->paths[path] |= strstr(report.path, paths[path]) != NULL;
}

/* Draws types whose product a kernel with sums of this type can serve. */
static trial draw_types(uint64_t *seed, cg_type sum) {
    static const cg_type singles[] = {CG_F32, CG_F32, CG_F32, CG_F16, CG_BF16};
    static const cg_type narrow[] = {CG_I8, CG_I8, CG_U8, CG_I16, CG_U16, CG_I32, CG_U32};
    static const cg_type wide[] = {CG_I32, CG_U32, CG_I64, CG_I64, CG_U64};
    cg_type type = sum;
    switch (sum) {
    case CG_F32: type = PICK(seed, singles); break;
    case CG_I32: type = PICK(seed, narrow); break;
    case CG_I64: type = PICK(seed, wide); break;
    default: break;
    }
    return (trial){.a = type, .b = type, .out = sum == CG_I32 || sum == CG_I64 ? sum : type};
}

static void walk_kernels(uint64_t *seed, const char *isa, coverage *seen) {
    cg_kernel_info kernel;
    for (int index = 0; cg_describe_kernel(index, &kernel); index++) {
        if (strcmp(kernel.isa, isa) != 0 || !kernel.available || !kernel.general)
            continue;
        for (size_t shape = 0; shape < COUNT(shapes); shape++)
            for (size_t count = 0; count < COUNT(thread_counts); count++) {
                trial t = draw_types(seed, kernel.sum);
                t.shape = shapes[shape];
                t.threads = thread_counts[count];
                run(seed, t, isa, index, seen);
            }
    }
}

/* These kernels read only panels, so most trials pack b for them. Bytes may have either sign. */
static void walk_narrow_kernels(uint64_t *seed, const char *isa, coverage *seen) {
    cg_kernel_info kernel;
    for (int index = 0; cg_describe_kernel(index, &kernel); index++) {
        if (strcmp(kernel.isa, isa) != 0 || !kernel.available || kernel.general ||
            kernel.quantised_bits || kernel.distance)
            continue;
        for (size_t shape = 0; shape < COUNT(shapes); shape++) {
            trial t = {.a = kernel.a_type, .b = kernel.b_type, .out = kernel.sum};
            if (cg_size_of(t.a) == 1 && draw(seed, 2))
                t.b = CG_U8;
            if (cg_is_integer(t.a) && cg_size_of(t.a) > 1)
                t.a = t.b;
            t.shape = shapes[shape];
            t.threads = PICK(seed, thread_counts);
            t.b = cg_real_of(t.b);
            t.packed = !cg_is_complex(t.a) && draw(seed, 4);
            t.panel_cols = kernel.nr, t.row_group = kernel.b_group;
            run(seed, t, isa, index, seen);
        }
        if (kernel.a_type == CG_BF16) {
            const cg_machine machine = machine_for(isa, (cg_tuning){.kernel = index + 1});
            expect(keeps_denormals(&machine, index), "denormals are lost", kernel.name);
        }
    }
}

static int kind_of(cg_type type) {
    return (type != CG_BOOL) + !cg_is_integer(type) + cg_is_complex(type);
}

static bool holds(cg_type out, cg_type input) {
    return kind_of(out) >= kind_of(input) &&
           (!cg_is_integer(out) || cg_size_of(out) >= cg_size_of(input));
}

static void walk_types(uint64_t *seed, const char *isa, coverage *seen) {
    for (cg_type a = CG_BOOL; a < CG_TYPE_COUNT; a++)
        for (cg_type b = CG_BOOL; b < CG_TYPE_COUNT; b++) {
            trial t = {.a = a, .b = b};
            t.shape = PICK(seed, shapes);
            t.threads = PICK(seed, thread_counts);
            t.packed = !draw(seed, 3);
            t.in_reserve = !draw(seed, 6);
            do
                t.out = (cg_type)draw(seed, CG_TYPE_COUNT);
            while (!holds(t.out, a) || !holds(t.out, b));
            run(seed, t, isa, -1, seen);
        }
}

/* Emulation gives the CPU every feature, so each of these kernels that a lesser CPU would choose
 * has to be asked for. */
static void walk_quantised(uint64_t *seed, const char *isa, coverage *seen) {
    cg_kernel_info kernel;
    for (int index = 0; cg_describe_kernel(index, &kernel); index++) {
        if (strcmp(kernel.isa, isa) != 0 || !kernel.available)
            continue;
        const bool expands_first = kernel.sum == CG_F32 && kernel.general;
        for (int i = 0; i < (kernel.quantised_bits ? 60 : 20 * expands_first); i++) {
            const cg_machine machine = machine_for(isa, draw_tuning(seed, index));
            const int bits = kernel.quantised_bits ? kernel.quantised_bits : 4 + i % 2 * 4;
            cg_report report;
            expect(run_quantised_trial(seed, &machine, bits, PICK(seed, thread_counts), &report),
                   "wrong result with quantised weights", kernel.name);
            seen->kernels[report.kernel] = true;
        }
    }
}

/* Products whose workspace is beyond the reserve, so that they are halved. A half type would show a
 * cut of k. */
static void walk_reserve(uint64_t *seed, const char *isa) {
    static const cg_type types[] = {CG_F16, CG_C64, CG_I16};
    for (size_t i = 0; i < COUNT(types); i++) {
        trial t = {draw(seed, UINT64_MAX),
                   {50, 700, 260, 1, false},
                   types[i],
                   types[i],
                   types[i],
                   CG_REPRODUCIBLE,
                   1,
                   .in_reserve = true};
        t.packed = true; /* in panels that no kernel reads, so that all of b is packed again */
        t.panel_cols = 5, t.row_group = 1;
        t.machine =
            machine_for(isa, (cg_tuning){.kc = 2048, .nc = 4096, .padding = 64, .pack_rows = 1});
        cg_report report;
        expect(run_trial(&t, &report), "wrong result in the reserve", isa);
        expect(i || report.workspace > CG_RESERVE_BYTES, "the reserve was never too small", isa);
    }
}

static void walk_distances(uint64_t *seed, const char *isa, coverage *seen) {
    cg_kernel_info kernel;
    for (int index = 0; cg_describe_kernel(index, &kernel); index++) {
        if (strcmp(kernel.isa, isa) != 0 || !kernel.available || !kernel.distance)
            continue;
        for (size_t shape = 0; shape < COUNT(shapes); shape++) {
            const cg_machine machine = machine_for(isa, draw_tuning(seed, index));
            seen->kernels[index] = true;
            expect(run_distance_kernel(seed, &machine, index, shapes[shape],
                                       PICK(seed, thread_counts)),
                   "wrong sums", kernel.name);
        }
    }
    for (int i = 0; i < 6 * CG_DOT; i++) {
        const cg_machine machine = machine_for(isa, draw_tuning(seed, -1));
        expect(run_distances(seed, &machine, (cg_metric)(i % CG_DOT), PICK(seed, thread_counts)),
               "wrong distances", isa);
    }
}

static void check_coverage(const char *isa, const coverage *seen) {
    cg_kernel_info kernel;
    for (int index = 0; cg_describe_kernel(index, &kernel); index++)
        if (strcmp(kernel.isa, isa) == 0 && kernel.available) {
            expect(seen->kernels[index], "a kernel never ran", kernel.name);
            printf("%s ", kernel.name);
        }
    printf("\n");
    for (size_t path = 0; path < COUNT(paths); path++)
        expect(seen->paths[path], "a path never ran", paths[path]);
    for (size_t count = 0; count < COUNT(thread_counts); count++)
        expect(seen->threads[thread_counts[count]], "a thread count never ran", isa);
    expect(seen->strassen && seen->split, "Strassen or a split of k never ran", isa);
}

typedef struct {
    uint64_t seed;
    const char *isa;
    pthread_t thread;
} caller;

static void *call_repeatedly(void *argument) {
    caller *self = argument;
    coverage seen = {.split = false};
    for (size_t shape = 0; shape < COUNT(shapes); shape++) {
        trial t = draw_types(&self->seed, CG_F32);
        t.shape = shapes[shape];
        t.threads = PICK(&self->seed, thread_counts);
        run(&self->seed, t, self->isa, -1, &seen);
    }
    return NULL;
}

static void call_concurrently(const char *isa) {
    caller callers[4];
    for (size_t i = 0; i < COUNT(callers); i++) {
        callers[i] = (caller){.seed = i, .isa = isa};
        if (pthread_create(&callers[i].thread, NULL, call_repeatedly, &callers[i]))
            abort();
    }
    for (size_t i = 0; i < COUNT(callers); i++)
        pthread_join(callers[i].thread, NULL);
}

static bool always(void *context) {
    (void)context;
    return true;
}

/* Operands with zero strides make a product that would never end. */
static void interrupt(const char *isa, ptrdiff_t size, int threads) {
    float one = 1, zero = 0, *out = calloc((size_t)(size * size), sizeof(float));
    cg_matrix ones = {.data = (char *)&one, .type = CG_F32};
    cg_problem problem = {.m = size, .n = size, .k = (ptrdiff_t)1 << 44, .a = ones, .b = ones};
    problem.out = (cg_matrix){.data = (char *)out, .row_stride = 4 * size, .col_stride = 4};
    problem.out.type = problem.sum = problem.scale = CG_F32;
    problem.alpha = ones, problem.beta = &zero;
    cg_watch watch = {.interrupted = always, .caller = cg_this_thread()};
    problem.threads = threads, problem.watch = &watch;
    cg_machine machine = machine_for(isa, (cg_tuning){.kernel = 0});
    expect(cg_gemm(&problem, &machine) == CG_INTERRUPTED, "not interrupted", isa);
    free(out);
}

static void walk_searches(uint64_t seed, const char *isa) {
    enum { SEARCHES = 100 };
    const cg_machine machine = machine_for(isa, (cg_tuning){.thread_work = 1});
    for (int i = 0; i < SEARCHES; i++)
        expect(run_search(&seed, &machine, PICK(&seed, thread_counts)), "a wrong search", isa);
}

static void test_instruction_set(const char *isa, long rounds) {
    coverage seen = {.split = false};
    uint64_t seed = strlen(isa);
    interrupt(isa, 1, 3), interrupt(isa, 100, 1), interrupt(isa, 100, 8);
    for (long round = 0; round < rounds; round++) {
        walk_kernels(&seed, isa, &seen);
        walk_narrow_kernels(&seed, isa, &seen);
        walk_types(&seed, isa, &seen);
        walk_searches(seed, isa);
        walk_quantised(&seed, isa, &seen);
        walk_reserve(&seed, isa);
        walk_distances(&seed, isa, &seen);
    }
    check_coverage(isa, &seen);
    call_concurrently(isa);
}

static void test_the_table_of_microarchitectures(void) {
    const cg_cpu_id zen_5 = {CG_AMD, 0x1a, 2}, unknown = {CG_AMD, 99, 1};
    expect(strcmp(cg_find_microarch(zen_5, 64)->name, "Zen 5") == 0, "no row of its own", "Zen 5");
    expect(cg_find_microarch((cg_cpu_id){CG_INTEL, 99, 1}, 64)->cpu.vendor == CG_INTEL,
           "no row of its vendor", "Intel");
    for (int bytes = 16; bytes <= 128; bytes *= 2) {
        const cg_microarch *row = cg_find_microarch(unknown, bytes);
        const cg_vendor vendor = bytes == 64 ? CG_AMD : CG_OTHER_VENDOR;
        expect(row->cpu.vendor == vendor && !row->cpu.family &&
                   row->threads.float_pace == 1 + (bytes == 64),
               "the wrong row for an unknown CPU", row->name);
    }
}

int main(int argc, char **argv) {
    (void)setvbuf(stdout, NULL, _IOLBF, 0); /* a sanitizer ends the process without a flush */
    expect(argc > 2, "usage", "driver ROUNDS ISA...");
    test_the_table_of_microarchitectures();
    expect(finds_the_usable_cpus(), "the wrong CPUs", "processor groups");
    expect(spreads_workers_over_groups(), "uneven workers", "processor groups");
    expect(software_fma_rounds_once(), "a wrong result", "the software FMA");
    for (int argument = 2; argument < argc; argument++)
        test_instruction_set(argv[argument], strtol(argv[1], NULL, 10));
    printf("core: %d passed, %d failed\n", passed, failed);
    return failed > 0;
}
