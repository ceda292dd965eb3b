/* gemm_batch: groups of products of one shape each, given by lists of pointers.
 *
 * Threads claim shares of the members. Within a share, members that lie evenly spaced become one
 * stack. The shares depend on the shapes alone, so the thread count changes no bit. */
#include "blas/faults.h"
#include "blas/tally.h"
#include "blas/threads.h"
#include "runtime/pool.h"

enum {
    CALL_WORK = 1000,        /* the multiply-adds that a member's set-up is worth */
    SHARE_WORK = 500 * 1000, /* the least that is worth claiming */
    BRIEF_SHARES = 4,        /* fewer are not worth waking a thread for */
    MOST_SHARES = 256,       /* each searches the groups for its start */
    SHORTEST_STACK = 4,      /* fewer tiny members are faster one by one, without a plan */
};

typedef struct {
    const cg_blas_batch *batch;
    ptrdiff_t members, share;
    int threads;
} work;

static int trans_at(const cg_blas_batch *batch, const void *list, int group) {
    return batch->entry.cblas ? ((const int *)list)[group]
                              : cg_trans_of(((const char *)list)[group]);
}

/* All but the pointers. */
static cg_blas_call call_of(const cg_blas_batch *batch, int group) {
    const ptrdiff_t size = cg_size_of(batch->entry.type);
    return (cg_blas_call){.entry = batch->entry,
                          .layout = batch->layout,
                          .trans_a = trans_at(batch, batch->trans_a, group),
                          .trans_b = trans_at(batch, batch->trans_b, group),
                          .m = batch->m[group],
                          .n = batch->n[group],
                          .k = batch->k[group],
                          .alpha = batch->alpha + group * size,
                          .beta = batch->beta + group * size,
                          .lda = batch->lda[group],
                          .ldb = batch->ldb[group],
                          .ldc = batch->ldc[group]};
}

static ptrdiff_t step_at(const void *const *list, ptrdiff_t i) {
    return (ptrdiff_t)((uintptr_t)list[i + 1] - (uintptr_t)list[i]);
}

/* The evenly spaced members from `first` on, or that one alone. */
static cg_blas_strides find_stack(const cg_blas_batch *batch, const cg_blas_call *call,
                                  ptrdiff_t first, ptrdiff_t end) {
    const cg_blas_strides alone = {.count = 1};
    if (end - first < SHORTEST_STACK)
        return alone;
    const void *const *results = (const void *const *)batch->c;
    const ptrdiff_t a = step_at(batch->a, first), b = step_at(batch->b, first),
                    c = step_at(results, first), size = cg_size_of(batch->entry.type);
    ptrdiff_t last = first + 1;
    while (last + 1 < end && step_at(batch->a, last) == a && step_at(batch->b, last) == b &&
           step_at(results, last) == c)
        last++;
    if (last + 1 - first < SHORTEST_STACK || (a | b | c) & (size - 1))
        return alone;
    const cg_blas_strides strides = {last + 1 - first, a / size, b / size, c / size};
    return cg_results_lie_apart(call, &strides) ? strides : alone;
}

static void run_share(void *argument, int thread, ptrdiff_t index) {
    (void)thread;
    const work *w = argument;
    const cg_blas_batch *batch = w->batch;
    ptrdiff_t i = index * w->share, group_end = 0;
    const ptrdiff_t end = cg_min(i + w->share, w->members);
    for (int group = 0; i < end; group++) {
        group_end += batch->sizes[group];
        if (i >= group_end)
            continue;
        cg_blas_call call = call_of(batch, group);
        while (i < cg_min(end, group_end)) {
            const cg_blas_strides strides = find_stack(batch, &call, i, cg_min(end, group_end));
            call.a = batch->a[i];
            call.b = batch->b[i];
            call.c = batch->c[i];
            cg_blas_multiply(&call, &strides, w->threads);
            i += strides.count;
        }
    }
}

static cg_blas_fault check(const cg_blas_batch *batch) {
    if (!cg_is_layout(batch->layout))
        return CG_BAD_LAYOUT;
    for (int group = 0; group < batch->groups; group++) {
        const cg_blas_call call = call_of(batch, group);
        const cg_blas_fault fault = cg_check_gemm(&call);
        if (fault || batch->sizes[group] < 0)
            return fault ? fault : CG_BAD_GROUP_SIZE;
    }
    return batch->groups < 0 ? CG_BAD_COUNT : CG_NO_FAULT;
}

void cg_blas_gemm_batch(const cg_blas_batch *batch) {
    cg_note_call(batch->entry);
    const cg_blas_fault fault = check(batch);
    if (fault) {
        cg_call_xerbla(batch->entry, fault);
        return;
    }
    work w = {batch, 0, 0, 0};
    double worth = 0; /* in shares */
    for (int group = 0; group < batch->groups; group++) {
        const double each = (double)batch->m[group] * batch->n[group] * batch->k[group];
        w.members += batch->sizes[group];
        worth += batch->sizes[group] * (each + CALL_WORK) / SHARE_WORK;
    }
    if (!w.members)
        return;
    w.share = cg_ceil_div(w.members, worth < MOST_SHARES ? (ptrdiff_t)worth + 1 : MOST_SHARES);
    w.threads = cg_blas_threads(worth * SHARE_WORK);
    cg_watch unwatched = {0};
    cg_for_each((cg_team){w.threads, worth < BRIEF_SHARES, &unwatched},
                cg_ceil_div(w.members, w.share), run_share, &w);
}
