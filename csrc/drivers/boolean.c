/* Ends a boolean product early where its first 64 terms make all of it true, which is common: it is
 * where a dense graph's closure ends up. It looks at all of the result before it writes any. */
#include "drivers/drivers.h"
#include "pack/panels.h"

enum {
    FIRST_TERMS = 64,
    FEWEST_TERMS = 24,   /* with fewer, even half-true operands leave some elements false */
    SIDE = 256,          /* of a block of the result: its operands' bits take 4 KiB of stack */
    BLOCKS_A_THREAD = 8, /* tens of microseconds */
};

typedef struct {
    const cg_problem *p;
    const cg_loops *loops;
    ptrdiff_t blocks_across;
    atomic_bool failed;
} attempt;

/* The first terms of `count` rows of a, or columns of b, as two words each. */
typedef struct {
    uint32_t words[2][SIDE];
    ptrdiff_t count;
} first_terms;

/* `from` is count by k. */
static void read_terms(const attempt *t, first_terms *terms, cg_matrix from, ptrdiff_t count) {
    terms->count = count;
    for (ptrdiff_t word = 0; word < 2; word++) {
        char *to = (char *)terms->words[word];
        const ptrdiff_t k = cg_min(t->p->k - 32 * word, 32);
        if (k <= 0)
            memset(to, 0, (size_t)count * 4);
        else if (cg_runs_along_rows(&from, count, k))
            cg_pack_bits(t->loops, to, 4, cg_from(from, 0, 32 * word), count, k, true);
        else
            cg_pack_bits(t->loops, to, 0, cg_transposed(cg_from(from, 0, 32 * word)), k, count,
                         false);
    }
}

static bool all_meet(const cg_loops *loops, const first_terms *few, const first_terms *many) {
    for (ptrdiff_t i = 0; i < few->count; i++)
        if (!loops->all_meet(few->words[0][i], few->words[1][i], many->words[0], many->words[1],
                             many->count))
            return false;
    return true;
}

static void fill_with_true(cg_matrix out, ptrdiff_t rows, ptrdiff_t cols) {
    if (cg_is_dense(&out, rows, cols)) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): out always has data */
        memset(out.data, 1, (size_t)(rows * cols));
        return;
    }
    for (ptrdiff_t i = 0; i < rows; i++) {
        char *row = out.data + i * out.row_stride;
        if (out.col_stride == 1)
            memset(row, 1, (size_t)cols);
        for (ptrdiff_t j = 0; out.col_stride != 1 && j < cols; j++)
            row[j * out.col_stride] = 1;
    }
}

static cg_problem block_at(const attempt *t, ptrdiff_t index) {
    const ptrdiff_t i = index / t->blocks_across * SIDE, j = index % t->blocks_across * SIDE;
    return cg_window(t->p, i, j, cg_min(SIDE, t->p->m - i), cg_min(SIDE, t->p->n - j));
}

static void check_block(void *argument, int thread, ptrdiff_t index) {
    (void)thread;
    attempt *t = argument;
    if (t->failed)
        return;
    const cg_problem block = block_at(t, index);
    first_terms a, b;
    read_terms(t, &a, block.a, block.m);
    read_terms(t, &b, cg_transposed(block.b), block.n);
    if (!all_meet(t->loops, block.m < block.n ? &a : &b, block.m < block.n ? &b : &a))
        t->failed = true;
}

/* Takes a band of whole rows, or columns, as out's memory runs. */
static void fill_band(void *argument, int thread, ptrdiff_t index) {
    (void)thread;
    const cg_problem *p = ((const attempt *)argument)->p;
    const bool by_rows = cg_runs_along_rows(&p->out, p->m, p->n);
    const cg_matrix out = by_rows ? p->out : cg_transposed(p->out);
    const ptrdiff_t top = index * SIDE, rows = cg_min(SIDE, (by_rows ? p->m : p->n) - top);
    fill_with_true(cg_from(out, top, 0), rows, by_rows ? p->n : p->m);
}

static bool corner_is_true(const cg_problem *p) {
    for (ptrdiff_t term = 0; term < cg_min(p->k, FIRST_TERMS); term++)
        if (p->a.data[term * p->a.col_stride] && p->b.data[term * p->b.row_stride])
            return true;
    return false;
}

bool cg_try_all_true(const cg_problem *p, const cg_machine *machine) {
    if (p->out.type != CG_BOOL || p->operation != CG_SUM_OF_PRODUCTS || p->axes ||
        p->k < FEWEST_TERMS || p->b.panel_cols || cg_has_scattered_input(p) ||
        cg_is_scattered(&p->out) || !cg_has_one_alpha(p) || cg_is_empty_sum(p) ||
        !corner_is_true(p))
        return false;
    attempt t = {p, machine->isa->loops, cg_ceil_div(p->n, SIDE), false};
    const ptrdiff_t blocks = cg_ceil_div(p->m, SIDE) * t.blocks_across;
    const ptrdiff_t threads = p->m * p->n / ((ptrdiff_t)SIDE * SIDE * BLOCKS_A_THREAD);
    const cg_team team = {.threads = (int)cg_clamp(threads, 1, p->threads), .watch = p->watch};
    cg_for_each(team, blocks, check_block, &t);
    const ptrdiff_t height = cg_runs_along_rows(&p->out, p->m, p->n) ? p->m : p->n;
    if (!t.failed && !p->watch->cancelled)
        cg_for_each(team, cg_ceil_div(height, SIDE), fill_band, &t);
    return !t.failed;
}
