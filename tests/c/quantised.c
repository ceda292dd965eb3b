/* Makes a quantised matrix and the integers that it stands for, and multiplies by both. */
#include "quantised.h"

#include <stdlib.h>

#include "core/views.h"
#include "pack/packed.h"

static void *zeros(ptrdiff_t count, size_t size) {
    void *memory = calloc((size_t)count, size);
    if (!memory)
        abort();
    return memory;
}

/* Fills the scales or the offsets with -2 to 2, and returns them. */
static float *fill_sides(uint64_t *seed, const cg_machine *machine, const cg_packed *b,
                         bool offsets) {
    cg_packed sides = cg_sides_of(b, offsets);
    float *values = zeros(sides.k * sides.n, sizeof *values);
    if (offsets && !b->quantised.has_offsets)
        return values;
    for (ptrdiff_t i = 0; i < sides.k * sides.n; i++)
        values[i] = (float)draw(seed, 5) - 2;
    cg_fill_packed(machine, &sides, cg_row_major(values, CG_F32, 4 * sides.n), 0, 0, sides.k,
                   sides.n);
    return values;
}

int *make_weights(uint64_t *seed, const cg_machine *machine, cg_packed *b, int bits) {
    cg_quantised *form = &b->quantised;
    form->bits = bits;
    form->zero = draw(seed, 2) ? 1 << (bits - 1) : 0;
    form->group_rows = cg_max((ptrdiff_t)draw(seed, 4) * CG_BLOCK, CG_HALF_BLOCK);
    form->groups = cg_ceil_div(b->k, form->group_rows);
    form->side_type = draw(seed, 2) ? CG_F16 : CG_F32;
    form->has_offsets = draw(seed, 2);
    cg_lay_out_quantised(machine, b);
    cg_place_quantised(b, zeros(b->bytes, 1));
    float *scales = fill_sides(seed, machine, b, false),
          *offsets = fill_sides(seed, machine, b, true);
    cg_bound_quantised(machine, b);
    uint8_t *bytes = zeros(b->k * b->n, 1);
    int *w = zeros(b->k * b->n, sizeof *w);
    for (ptrdiff_t i = 0; i < b->k * b->n; i++) {
        const ptrdiff_t side = i / b->n / form->group_rows * b->n + i % b->n;
        const int q = (int)draw(seed, 1U << bits) - form->zero;
        bytes[i] = (uint8_t)q;
        w[i] = (int)scales[side] * q + (int)offsets[side];
    }
    cg_exchange_integers(b, cg_row_major(bytes, CG_U8, b->n), true, 0, 0, b->k, b->n);
    free(scales), free(offsets), free(bytes);
    return w;
}

bool run_quantised_trial(uint64_t *seed, const cg_machine *machine, int bits, int threads,
                         cg_report *report) {
    const ptrdiff_t m = 1 + (ptrdiff_t)draw(seed, draw(seed, 4) ? 10 : 90);
    const ptrdiff_t n = 1 + (ptrdiff_t)draw(seed, 90), k = 1 + (ptrdiff_t)draw(seed, 140);
    cg_packed b = {.k = k, .n = n};
    int *w = make_weights(seed, machine, &b, bits);
    float *a = zeros(m * k, sizeof *a), *out = zeros(m * n, sizeof *out);
    for (ptrdiff_t i = 0; i < m * k; i++) /* with 127 in each block, rounding changes nothing */
        a[i] = i % k % CG_BLOCK ? (float)draw(seed, 255) - INT8_MAX : INT8_MAX;
    const cg_problem operands = {.m = m,
                                 .n = n,
                                 .k = k,
                                 .a = cg_row_major(a, CG_F32, 4 * k),
                                 .b = b.matrix,
                                 .mode = draw(seed, 2) ? CG_FAST : (cg_mode)draw(seed, 2),
                                 .threads = threads};
    const cg_problem p = cg_plain_sums(&operands, cg_row_major(out, CG_F32, 4 * n), CG_F32);
    bool right = cg_explain(&p, machine, report) == CG_OK && cg_gemm(&p, machine) == CG_OK;
    for (ptrdiff_t i = 0; i < m * n; i++) {
        int sum = 0;
        for (ptrdiff_t term = 0; term < k; term++)
            sum += (int)a[i / n * k + term] * w[term * n + i % n];
        right &= out[i] == (float)sum;
    }
    free(w), free(a), free(out), free(b.matrix.data);
    return right;
}
