/* A plain kernel that the planner has never heard of: Winograd's inner product, which has side data
 * for both operands. The driver's trials reach it in mode "fast". */
#include "core/views.h"
#include "kernels/loops.h"
#include "kernels/registry.h"

enum { MR = 4, NR = 8, WORD = sizeof(float) };
extern const cg_isa cg_portable;
extern const cg_loops cg_portable_loops;

static float at(const char *line, ptrdiff_t p, ptrdiff_t stride) {
    float value;
    memcpy(&value, line + p * stride, sizeof value);
    return value;
}

/* Each line's side data is the sum of its pairs' products. */
static void sum_pairs(const cg_packed_run *run) {
    for (ptrdiff_t i = 0; i < run->lines; i++) {
        char *line = run->data + i * run->line_stride;
        float sum = 0;
        for (ptrdiff_t p = 0; p + 1 < run->words; p += 2)
            sum += at(line, p, run->word_stride) * at(line, p + 1, run->word_stride);
        memcpy(line + run->words * run->word_stride, &sum, sizeof sum);
    }
}

static float winograd(const cg_tiles *t, const char *a, const char *b) {
    float sum = t->k % 2 ? at(a, t->k - 1, WORD) * at(b, t->k - 1, t->b_k) : 0;
    for (ptrdiff_t p = 0; p + 1 < t->k; p += 2)
        sum += (at(a, p, WORD) + at(b, p + 1, t->b_k)) * (at(a, p + 1, WORD) + at(b, p, t->b_k));
    return sum - at(a, t->k, WORD) - at(b, t->k, t->b_k);
}

static void winograd_tiles(cg_tiles *t) {
    for (ptrdiff_t strip = 0; strip < t->count; strip++)
        for (ptrdiff_t i = 0; i < t->rows; i++)
            for (ptrdiff_t j = 0; j < t->cols; j++) {
                char *c = t->c + strip * t->c_next + i * t->c_row + j * WORD;
                float total = t->update->beta.f32 * (t->update->overwrite ? 1 : at(c, 0, 0));
                total +=
                    t->update->alpha.f32 * winograd(t, t->a + strip * t->a_next + i * t->a_row,
                                                    t->b + j / NR * t->b_panel + j % NR * WORD);
                memcpy(c, &total, sizeof total);
            }
}

static void to_panels(char *to, ptrdiff_t panel_stride, const char *from, ptrdiff_t from_stride,
                      ptrdiff_t rows, ptrdiff_t cols) {
    for (ptrdiff_t p = 0; p < rows; p++)
        for (ptrdiff_t j = 0; j < cols; j++)
            memcpy(to + j / NR * panel_stride + (p * NR + j % NR) * WORD,
                   from + p * from_stride + j * WORD, WORD);
}

static bool suits_winograd(const cg_kernel *kernel, const cg_needs *needs,
                           const struct cg_microarch *arch) {
    (void)arch;
    return needs->problem->mode == CG_FAST && !needs->problem->b.quantised &&
           cg_serves(kernel, needs);
}

static const cg_kernel winograd_kernel = {
    .variant = "test",
    .isa = &cg_portable,
    .sum = CG_F32,
    .a.type = CG_F32,
    .b.type = CG_F32,
    .b.group = 1,
    .group = 1,
    .word = WORD,
    .panels_only = true,
    .lanes = 4,
    .parts = 1,
    .mr = MR,
    .nr = NR,
    .to_panels = to_panels,
    .loops = &cg_portable_loops,
    .arithmetic = "winograd",
    .uses = CG_FASTER,
    .suits = suits_winograd,
    .a.side_bytes = WORD,
    .a.after_packing = sum_pairs,
    .b.side_bytes = WORD,
    .b.after_packing = sum_pairs,
    .forms[CG_FORM_TILE] = winograd_tiles,
};

const cg_kernel *const cg_test_special_kernels[] = {&winograd_kernel, NULL};
