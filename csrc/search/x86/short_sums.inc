/* Multiplies bytes without VNNI, in half the instructions that 16-bit pairs take.
 *
 * One instruction multiplies unsigned bytes by signed ones and adds neighbours, and a second adds
 * that to a 16-bit sum. Both would overflow for bytes of any size, so this is no kernel for any
 * product. It is exact for what rounding.c makes, which keeps to the limits of loops.h:
 *
 *   - Words of a hold four signed bytes. Those of b hold four more, plus CG_SHORT_OFFSET each.
 *     The bytes are so small that the sum of two products never saturates.
 *   - The values that share a 16-bit sum, within a run of CG_SHORT_RUN, are so short as a vector
 * that their product fits, by Cauchy and Schwarz. On the way the sum may wrap, and does so when it
 *     starts at what makes up for the offset. After each run it is widened, and added to c.
 *
 * A call starts at a whole run, alpha is 1, and beta is 0 or 1. */
#include "kernels/x86/quads.h"
#include "search/loops.h"

extern const cg_isa ISA;
extern const struct cg_loops LOOPS;

enum {
    SHORT_LANES = VECTOR_BYTES / 4,
    SHORT_NR = MAIN_VECTORS * SHORT_LANES,
    RUN_WORDS = CG_SHORT_RUN / 4,
    SHORT_UNROLL = 4,
    FETCHED_STEPS = 12, /* the hardware is late for panels in L2 */
};

typedef uint32_t run_starts[CG_SHORT_RUNS][MAIN_ROWS];

#ifndef HOLD
#define HOLD(value, slot) (void)0
#endif

/* Both 16-bit sums of a word start at minus the offset times the sum of their bytes of a. */
CG_INLINE uint32_t start_of_run(const char *a, ptrdiff_t words) {
    typedef uint16_t shorts __attribute__((vector_size(16)));
    const ints offsets = 0x01010101U * CG_SHORT_OFFSET + (ints){0};
    ints sums = {0};
    if (words == RUN_WORDS)
        EACH (v, RUN_WORDS / SHORT_LANES)
            sums = add_quad_products(offsets, ((const any_ints *)a)[v], sums);
    else
        for (ptrdiff_t p = 0; p < words; p += SHORT_LANES)
            sums = add_quad_products(
                offsets, load_part(a + 4 * p, 4 * cg_min(words - p, SHORT_LANES)), sums);
    shorts parts[VECTOR_BYTES / 16], total = {0};
    memcpy(parts, &sums, sizeof parts);
    EACH (i, VECTOR_BYTES / 16)
        total -= parts[i];
    total += __builtin_shufflevector(total, total, 4, 5, 6, 7, 0, 1, 2, 3);
    total += __builtin_shufflevector(total, total, 2, 3, 0, 1, 6, 7, 4, 5);
    uint32_t start;
    memcpy(&start, &total, sizeof start);
    return start;
}

/* The rows of a strip: an address can reach three from one pointer. */
typedef struct {
    const char *third[(MAIN_ROWS + 2) / 3];
    ptrdiff_t apart;
} short_rows;

CG_INLINE void move_on(const int rows, short_rows *a, ptrdiff_t words) {
    EACH (i, (rows + 2) / 3)
        NEXT_ROW(a->third[i], 4 * words);
}

CG_INLINE void short_step(const int rows, const int vectors, ints sums[][MAIN_VECTORS],
                          short_rows *a, const char *b, int p) {
    ints words[MAIN_VECTORS];
    __asm__ volatile(""
                     : "+r"(a->apart)); /* or gcc works out each step's offsets, and spills them */
    EACH (v, vectors)
        words[v] = ((const any_ints *)b)[p * MAIN_VECTORS + v];
    EACH (i, rows) {
        const ints word = ((const any_u32 *)(a->third[i / 3] + i % 3 * a->apart))[p] + (ints){0};
        EACH (v, vectors)
            HOLD(sums[i][v], i * MAIN_VECTORS + v);
        EACH (v, vectors)
            sums[i][v] = add_quad_products(words[v], word, sums[i][v]);
    }
}

/* The last vector of c has `last_bytes`. */
CG_INLINE void short_tile(const int rows, const int vectors, const cg_tiles *t, run_starts starts,
                          const char *first_row, const char *b, char *c, ptrdiff_t last_bytes) {
    enum { STEP_BYTES = MAIN_VECTORS * VECTOR_BYTES };
    short_rows a = {.apart = t->a_row};
    EACH (i, (rows + 2) / 3)
        a.third[i] = first_row + 3 * i * a.apart;
    const ptrdiff_t k = t->k, c_row = t->c_row;
    bool overwrite = t->update->overwrite;
    for (ptrdiff_t run = 0; run * RUN_WORDS < k; run++, overwrite = false) {
        ints sums[MAIN_ROWS][MAIN_VECTORS];
        EACH (i, rows)
            EACH (v, vectors)
                sums[i][v] = starts[run][i] + (ints){0};
        ptrdiff_t left = cg_min(k - run * RUN_WORDS, RUN_WORDS);
        for (; left >= SHORT_UNROLL; left -= SHORT_UNROLL, b += SHORT_UNROLL * STEP_BYTES) {
            EACH (p, SHORT_UNROLL) {
                __builtin_prefetch(b + (p + FETCHED_STEPS) * STEP_BYTES, 0, 3);
                short_step(rows, vectors, sums, &a, b, p);
            }
            move_on(rows, &a, SHORT_UNROLL);
        }
        for (; left > 0; left--, b += STEP_BYTES, move_on(rows, &a, 1))
            short_step(rows, vectors, sums, &a, b, 0);
        char *row = c;
        EACH (i, rows) {
            EACH (v, vectors) {
                char *to = row + v * VECTOR_BYTES;
                ints total = join_quad_products(sums[i][v]);
                if (!overwrite)
                    total += last_bytes < VECTOR_BYTES ? load_part(to, last_bytes)
                                                       : (ints) * (any_ints *)to;
                if (last_bytes < VECTOR_BYTES)
                    store_part(to, total, last_bytes);
                else
                    *(any_ints *)to = total;
            }
            NEXT_ROW(row, c_row);
        }
    }
}

CG_INLINE void short_strip(const int rows, const cg_tiles *t, const char *a, char *c) {
    run_starts starts;
    for (int i = 0; i < rows; i++)
        for (ptrdiff_t p = 0; p < t->k; p += RUN_WORDS) {
            const char *run = a + i * t->a_row + 4 * p;
            EACH (line, CG_SHORT_RUN / CG_LINE) /* of the strip after the next */
                __builtin_prefetch(run + 2 * t->a_next + line * CG_LINE, 0, 2);
            starts[p / RUN_WORDS][i] = start_of_run(run, cg_min(t->k - p, RUN_WORDS));
        }
    const char *b = t->b;
    ptrdiff_t cols = t->cols;
    for (; cols >= SHORT_NR; cols -= SHORT_NR, b += t->b_panel, c += 4 * SHORT_NR)
        short_tile(rows, MAIN_VECTORS, t, starts, a, b, c, VECTOR_BYTES);
    for (; cols > 0; cols -= SHORT_LANES, b += VECTOR_BYTES, c += VECTOR_BYTES)
        short_tile(rows, 1, t, starts, a, b, c, 4 * cg_min(cols, SHORT_LANES));
}

static void short_tiles(cg_tiles *t) {
    for (ptrdiff_t strip = 0; strip < t->count; strip++) {
        const char *a = t->a + strip * t->a_next;
        char *c = t->c + strip * t->c_next;
        if (t->rows == MAIN_ROWS)
            short_strip(MAIN_ROWS, t, a, c);
        else
            for (ptrdiff_t i = 0; i < t->rows; i++)
                short_strip(1, t, a + i * t->a_row, c + i * t->c_row);
    }
}

static void short_panels(char *to, ptrdiff_t panel_stride, const char *from, ptrdiff_t from_stride,
                         ptrdiff_t rows, ptrdiff_t cols) {
    for (ptrdiff_t j = 0; j < cols; j += SHORT_NR, to += panel_stride)
        for (ptrdiff_t p = 0; p < rows; p++)
            memcpy(to + 4 * p * SHORT_NR, from + p * from_stride + 4 * j,
                   (size_t)(4 * cg_min(cols - j, SHORT_NR)));
}

/* To the planner and the packer, a word of four bytes is one element. */
static const cg_kernel short_sums = {
    .arithmetic = "short",
    .variant = "search",
    .isa = &ISA,
    .sum = CG_I32,
    .a.type = CG_I32,
    .b = {.type = CG_I32, .group = 1},
    .group = 1,
    .word = 4,
    .panels_only = true,
    .lanes = SHORT_LANES,
    .parts = 1,
    .mr = MAIN_ROWS,
    .nr = SHORT_NR,
    .forms[CG_FORM_TILE] = short_tiles,
    .to_panels = short_panels,
    .loops = &LOOPS,
};
#define SHORT_SUMS (&short_sums)
